/* What a job with --write-back asks its uploader, which keeps the table of pending changes. Each
 * request is a connection to a Unix socket, with one message each way.
 *
 * The uploader answers from its table and the local disk alone, and so never keeps a request
 * waiting. Where it needs to know what the storage has, the library looks and asks again. */
#pragma once

#include "shm/write_back.h"

enum request_verb {
    ASK_LOOK,   /* stat, access or readlink */
    ASK_REACH,  /* any other call that only needs the path to be on the storage */
    ASK_LIST,   /* the same, and its entries too */
    ASK_CHANGE, /* a change that is never deferred */
    ASK_OPEN,
    ASK_MKDIR,
    ASK_RENAME,
    ASK_UNLINK,
    ASK_SET_ATTRS,
    ASK_ORIGINAL, /* a descriptor on the storage, for an open file that has been recalled */
    ASK_ROOM,     /* only brings `room` up to date */
};

/* What the storage has at a path. */
enum finding {
    FOUND_UNKNOWN, /* it has not been asked, and the path may hold links */
    FOUND_ENTRY,
    FOUND_PARENT, /* only the directory above */
    FOUND_LESS,
};

/* A path of a call. */
struct target {
    char path[SHORT_PATH_MAX]; /* absolute, or "" if the call has no such path */
    bool must_be_dir;          /* it was spelled with a last slash */
    enum finding finding;
    struct attrs attrs, parent; /* where they were found */
    bool may_add;               /* the job may add entries to the directory above, or remove them */
    bool may_replace;           /* a new file in the entry's place would pass for the old one */
};

enum { SET_MODE = 1, SET_OWNER = 2, SET_TIMES = 4 };

/* What chmod, chown or utimensat is to do. */
struct new_attrs {
    unsigned which;
    uint32_t mode, uid, gid;
    struct timespec times[2];
};

struct request {
    uint64_t token;
    uint64_t began; /* the clock before the storage was asked */
    enum request_verb verb;
    pid_t pid, tid;
    bool knows_of_failure; /* the process has been given the error that stands */
    bool changes;          /* the call may change something */
    bool is_copying;       /* it comes from a program that only copies or unpacks files */
    bool may_defer;        /* nothing that the library knows of speaks against it */
    int flags;             /* of open, renameat2 or F_GETFL */
    uint32_t mode, umask;
    struct new_attrs set;
    uint64_t local_ino; /* of the open file that the call is about, or 0 */
    int64_t offset;     /* of its descriptor */
    struct target targets[2];
};

enum answer {
    ANSWER_DONE,    /* the call has been made, and `status` is its result */
    ANSWER_PASS,    /* the storage can take it as it is */
    ANSWER_DIRECT,  /* the storage can take it after a drain */
    ANSWER_RESOLVE, /* ask again, with what the storage has now */
    ANSWER_WAIT,    /* ask again after a drain */
};

/* A descriptor comes with the reply to an open or an ASK_ORIGINAL that is done. */
struct reply {
    enum answer answer;
    int status;
    uint32_t open_file; /* the descriptor's entry */
    /* One more than the path cells whose `calls` the uploader has raised, or 0. The library lowers
     * them once its call has ended. */
    uint32_t cells[2];
    /* Those of a pending path. For a directory on the storage, only `mtime` and `nlink` are set, to
     * when a pending entry last changed and to how many of those are directories. */
    struct attrs attrs;
};
