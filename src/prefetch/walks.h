/* The predictor of a job that walks a tree, as find, du and os.walk do.
 *
 * It is given the entries of each directory that the job or a guess has listed. Once the job has
 * gone down into a few, it guesses the entries depth first: the listing of each directory, and of
 * each file as much as the job has needed of the others. Only guesses that are used earn more. */
#pragma once

#include "prefetch/predictor.h"

enum { WALK_DIRS = 256, WALK_BYTES = 4 * MIB };

/* Starts as all zeros. */
struct walk {
    struct walked_dir {
        handle_t name;
        uint64_t hash;            /* of its path */
        struct dir_entries found; /* freed once all are guessed */
        size_t at;
    } dirs[WALK_DIRS]; /* the one that the job will come to first is the last */
    uint32_t count;
    size_t bytes;
    uint32_t descents;           /* the job's listings of directories whose parents it had listed */
    uint32_t files_used, opened; /* since the job began to walk */
    uint64_t guesses, hits;
};

/* Takes over the entries of a directory, which the job itself has listed unless `is_guess`. */
void walk_add(struct walk *walk, struct index_view index, handle_t dir, struct dir_entries entries,
              bool is_guess);

/* The job has come to a directory that was guessed. */
void walk_reached(struct walk *walk, handle_t dir);

/* The job has used a file for the first time, or has opened one for the first time. */
void walk_saw_use(struct walk *walk);
void walk_saw_open(struct walk *walk);

/* The job has used one of its guesses. */
void walk_hit(struct walk *walk);

/* Whether there is a guess within the budget. If so, it is in `guess`. */
bool walk_guess(struct walk *walk, struct index_view index, struct guess *guess);

void walk_free(struct walk *walk);
