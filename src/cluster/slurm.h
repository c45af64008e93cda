/* What the files of the scheduler for Slurm share. Others use it through cluster.h. */
#pragma once

#include "cluster/placement.h"
#include "cluster/sbatch_options.h"

/* The time that the controller has to answer. */
enum { SLURM_QUERY_TIMEOUT = 20 * SECOND, SLURM_SUBMIT_TIMEOUT = 2 * MINUTE };

/* Variables that would filter what a command shows or does. */
extern const char *const slurm_filters[];

/* The scheduler's `submit`. */
int slurm_submit(const struct submission *submission, struct error *error);

/* Adds sbatch's options for a job's needs to `words`. -EINVAL if the user's own contradict them. */
int slurm_add_needs(const struct needs *needs, const struct sbatch_options *given,
                    struct string_list *words, struct error *error);

/* Runs a command line of `sbatch --test-only`. It returns what a queue's `estimate` does. */
int slurm_estimate(const struct args *sbatch, usec_t timeout, struct estimate *out,
                   struct error *error);

/* For a job that names several partitions: those that are up and allow its time limit, which
 * --test-only does not check. The caller frees the list. NULL for any other job, or if none is. */
char *slurm_open_partitions(const struct sbatch_options *given);

/* Submits the tiny job that takes job `id` from `exclusion` back to the user's own, once it has
 * been able to start for `wait`. */
int slurm_submit_release(const char *id, const struct sbatch_options *given, const char *exclusion,
                         usec_t wait, struct error *error);
