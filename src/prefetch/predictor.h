/* What the policy and its predictors have in common.
 *
 * A predictor is a module that is shown some of what the job does. It proposes tasks for the fetch
 * engine, or guesses at files that the job will want. Each has a source file of its own, does no
 * I/O, reads no clock, keeps its memory within a fixed bound, and limits how much it fetches in
 * vain. policy.c passes them the job's events, and asks for their proposals in order of
 * priority. */
#pragma once

#include "fetch/tasks.h"
#include "sys/path.h"

/* What is known of the file that a name leads to. */
enum file_state {
    STATE_UNCHECKED,   /* it has no check that this run can use */
    STATE_IGNORED,     /* it is local or skipped, or the name's handle is dead */
    STATE_UNCACHEABLE, /* it can be read ahead but not cached, as when the job writes it */
    STATE_ATTRS_ONLY,  /* it has been checked, but not opened */
    STATE_INCOMPLETE,  /* the cache lacks some or all of it */
    STATE_WHOLE,       /* it has a whole copy */
};

struct file_info {
    enum file_state state;
    uint64_t size;      /* 0 if not known */
    bool needs_renewal; /* its check has run out, or is about to */
    bool is_dir;
    bool has_copy;      /* whole or not */
    bool is_read_ahead; /* its file system has FS_READS_AHEAD */
    bool was_ignored;   /* its last check found it local or skipped, however old that is */
};

/* The functions through which the policy reads the shared index, so that a test can stand in for
 * it. A name is a handle, which dies when the index forgets it. That can happen at any time. */
struct index_view {
    void *context;
    /* The name of a path, which is added if need be; 0 if there is no room. */
    handle_t (*name_for)(void *context, const char *path);
    /* Copies a name's path. Returns 0, or -ESTALE if the handle is dead. */
    int (*path_of)(void *context, handle_t name, char path[static SHORT_PATH_MAX]);
    struct file_info (*info_of)(void *context, handle_t name);
    /* Whether a partial copy has all of a range. */
    bool (*has_range)(void *context, handle_t name, uint64_t offset, uint64_t length);
};

/* How much of a file is wanted. History files store these numbers, so they must not change. */
enum extent {
    EXTENT_ATTRS, /* only the attributes */
    EXTENT_HEAD,  /* the first block */
    EXTENT_WHOLE,
    EXTENT_PEEK,    /* a start far shorter than a block, which goes to the page cache */
    EXTENT_LISTING, /* of a directory */
    EXTENT_LAST = EXTENT_LISTING,
};

/* A file that the job has not asked for yet. */
struct guess {
    char path[SHORT_PATH_MAX];
    enum extent extent;
    uint64_t max_size; /* of a file larger than this, only the first block is wanted */
    bool soon;         /* it is needed so soon that the page cache will do if the cache is full */
};
