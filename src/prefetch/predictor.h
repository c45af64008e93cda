/* What the policy and its predictors have in common.
 *
 * A predictor is a module that is shown some of what the job does, and proposes tasks or guesses.
 * Each has a file of its own, does no I/O, reads no clock, keeps its memory within a fixed bound,
 * and limits its own waste. policy.c feeds them, and asks them in order of priority. */
#pragma once

#include "fetch/tasks.h"
#include "sys/path.h"

enum file_state {
    STATE_UNCHECKED,
    STATE_IGNORED,     /* local or skipped, or the handle is dead */
    STATE_UNCACHEABLE, /* written by the job, say: it can be read ahead, but not kept */
    STATE_ATTRS_ONLY,  /* it has been checked, but not opened */
    STATE_INCOMPLETE,
    STATE_WHOLE,
};

struct file_info {
    enum file_state state;
    uint64_t size;      /* 0 if not known */
    bool needs_renewal; /* its check has run out, or is about to */
    bool was_ignored;   /* at its last check, even if that no longer counts */
};

/* The policy's view of the shared index. A name is a handle, which may die at any time. */
struct index_view {
    void *context;
    /* The name of a path, which is added if need be; 0 if there is no room. */
    handle_t (*name_for)(void *context, const char *path);
    /* Copies a name's path. Returns 0, or -ESTALE if the handle is dead. */
    int (*path_of)(void *context, handle_t name, char path[static SHORT_PATH_MAX]);
    struct file_info (*info_of)(void *context, handle_t name);
};

/* How much of a file is wanted. History files hold these numbers. */
enum extent {
    EXTENT_ATTRS,
    EXTENT_HEAD, /* the first block */
    EXTENT_WHOLE,
    EXTENT_PEEK, /* far less than a block, and so into the page cache */
    EXTENT_LOOK, /* a directory; this and the next are for metadata.h */
    EXTENT_CODE,
    EXTENT_LAST = EXTENT_CODE,
};

/* A file that the job has not asked for yet. */
struct guess {
    char path[SHORT_PATH_MAX];
    enum extent extent;
    uint64_t max_size; /* a larger file is not like the others, and only its head is wanted */
    bool soon;         /* the job is about to get there, so even the page cache would keep it */
};
