/* The progress and outcome of an upload, which the uploader shares with its parent. */
#pragma once

#include "sys/clock.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { NAMED_CONFLICTS = 10 };

/* What the destination has under one of the job's names. The CONFLICT_ values come last. */
enum occupant {
    OCCUPANT_UNCHECKED,           /* it has not been checked */
    OCCUPANT_NONE,                /* nothing */
    OCCUPANT_KNOWN,               /* a directory, or a file that the run may replace */
    OCCUPANT_SAME,                /* someone else's file with the same bytes */
    CONFLICT_UNSEEN,              /* someone else's file with other bytes */
    CONFLICT_CHANGED,             /* no longer what the run uploaded or copied in */
    CONFLICT_CHANGED_AND_REMOVED, /* the same, and the job has removed its own */
    CONFLICT_AFTER_CRASH,         /* what had arrived before the node crashed */
    CONFLICT_REMOVED,             /* nothing, though the job started from a file there */
    CONFLICT_NEWER,               /* a file that came after an --output-replace run had ended */
    CONFLICT_TYPE,                /* a directory for a file, or a file for a directory */
    CONFLICT_STALE,               /* a file that a plain run would have removed */
};

struct conflict {
    enum occupant kind;
    char path[PATH_MAX]; /* relative to the destination, or absolute for --write-back */
};

/* Errors that no errno describes, which are returned like one. The first is the greatest. */
enum {
    UPLOAD_STOPPED = -1201,       /* the parent has told the uploader to stop */
    UPLOAD_STILL_WRITTEN = -1202, /* a process that has outlived the job has a file open */
    UPLOAD_CONFLICT = -1203,      /* see conflicts.h */
    UPLOAD_STRAY = -1204,         /* the job wrote beside its directory, or replaced it by a file */
    UPLOAD_SPOOL_GONE = -1205,
    UPLOAD_NOT_MOUNTED = -1206,
    UPLOAD_KILLED = -1207, /* the uploader has died */
    UPLOAD_NO_DESTINATION = -1208,
    UPLOAD_INCOMPLETE = -1209,  /* the job failed, so its --output-last files or archive wait */
    UPLOAD_NAMES_LOCAL = -1210, /* see relocate.h */
    UPLOAD_ELSEWHERE = -1211,   /* see multinode.h */
};

struct tally {
    uint64_t files, bytes;
};

/* It lies in anonymous shared memory. All atomic accesses are sequentially consistent. */
struct upload_status {
    /* Only the parent writes these. */
    _Atomic uint32_t job_has_ended; /* a futex */
    _Atomic usec_t stop_at;         /* by time_now, or 0 */

    /* The uploader's threads write these, and the parent may read them at any time. */
    _Atomic uint64_t files, bytes;           /* that have arrived */
    _Atomic uint64_t left_files, left_bytes; /* that have not */
    _Atomic uint64_t same_files;             /* that the destination had already */
    _Atomic uint64_t removed;                /* files that were removed from the destination */
    _Atomic uint64_t kept;                   /* files that stay there though the job removed them */
    _Atomic uint64_t sent_bytes;             /* including retries */
    _Atomic bool has_arrived, has_ended;
    _Atomic bool lingers; /* it has ended for its parent, and stays for a process of the job */

    /* The rest has no lock. The uploader's main thread writes it, except that `first_kept` is
     * written by the thread that raises `kept` from 0. The parent uses it only once the uploader
     * has ended or been killed. */
    int error;
    char failed_path[PATH_MAX], first_kept[PATH_MAX];
    char launcher[16]; /* the program that may have started work on other nodes, or "" */
    bool lacks_dir;    /* the job has removed its directory */
    uint64_t specials, conflicts;
    uint64_t unfinished; /* files of --write-back that a killed job had not closed */
    char first_unfinished[PATH_MAX];
    struct conflict named[NAMED_CONFLICTS]; /* the first few conflicts */
    struct {
        char dir[PATH_MAX];  /* a directory that the job removed and wrote again */
        char file[PATH_MAX]; /* an old file that would stay in it, or "" */
    } stale;
};
