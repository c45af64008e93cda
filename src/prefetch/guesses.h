/* The policy's guesses at names that the job has not asked for yet. In order of priority, they are
 * checks that have run out (renewal.h), what its libraries need (libraries.h), what the job used
 * last time (replay.h), what lies further down the tree that it is in (walks.h), and the siblings
 * of what it uses now (siblings.h). This shows those predictors what the job does, and turns their
 * guesses into tasks. */
#pragma once

#include "fetch/spans.h"
#include "prefetch/dirs.h"
#include "prefetch/libraries.h"
#include "prefetch/lookahead.h"
#include "prefetch/renewal.h"
#include "prefetch/replay.h"
#include "prefetch/siblings.h"
#include "prefetch/walks.h"

struct guesses {
    /* These are the policy's. */
    struct index_view index;
    struct tracker *tracker;
    struct lookahead *lookahead;
    struct dir_queue *dirs;
    const bool *is_full, *predicts;

    /* The rest starts as all zeros, but for the result of siblings_new. */
    struct siblings *siblings;
    struct libraries libraries;
    struct history_replay replay;
    struct walk walk;
    struct renewal renewals[NAME_LISTS];
    struct spans ranges; /* of files that have been checked */
    bool is_revisiting;  /* the job had used the last file whose check it found to have run out */
    uint32_t checking;   /* the guesses that are being checked */
    uint32_t opened_lately; /* a bit for each of the last names used: whether it was ever opened */
};

void guesses_free(struct guesses *guesses);

/* The job has opened or looked at a name. */
void guesses_saw_lookup(struct guesses *guesses, struct tracked_file *file, bool is_dir);
void guesses_saw_first_open(struct guesses *guesses, struct tracked_file *file,
                            enum file_state state);

/* The loader has opened a library. */
void guesses_saw_load(struct guesses *guesses, struct tracked_file *file, bool is_miss);

/* A task has ended that may have made the file's copy whole. */
void guesses_saw_fetch(struct guesses *guesses, struct tracked_file *file);

/* Takes in an EVENT_STALE. */
void guesses_saw_stale(struct guesses *guesses, const struct event *event);

/* Takes in an EVENT_LIST, an EVENT_DRAFT or an EVENT_MISSING on this directory. */
void guesses_saw_dir(struct guesses *guesses, struct tracked_file *dir, const struct event *event);

/* Tells siblings.h how a file is being read. */
void guesses_observe(struct guesses *guesses, const struct tracked_file *file, enum dir_event what);

/* Whether there is a task within the budgets. If so, it is in `task`. */
bool guesses_next(struct guesses *guesses, uint32_t max_length, struct task *task);

/* A check of the file has ended, whoever asked for it. With `may_fetch`, it has succeeded. */
void guesses_checked(struct guesses *guesses, struct tracked_file *file, const struct task *task,
                     bool may_fetch);
