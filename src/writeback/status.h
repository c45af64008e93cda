#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* How a upload stands. It lies in memory that the uploader shares with its parent. */

enum { NAMED_CONFLICTS = 10 };

/* What the destination has under a name of the job's. From CONFLICT_UNSEEN on it is in the way. */
enum verdict {
    VERDICT_NONE,                 /* it has not been asked */
    VERDICT_FREE,                 /* nothing */
    VERDICT_KNOWN,                /* a directory, or a file that the run may replace */
    VERDICT_SAME,                 /* another's file with the same bytes */
    CONFLICT_UNSEEN,              /* another's file with other bytes */
    CONFLICT_CHANGED,             /* no longer what the run uploaded or copied in */
    CONFLICT_CHANGED_AND_REMOVED, /* the same, and the job has removed its own */
    CONFLICT_AFTER_CRASH,         /* what had arrived before a crash of the node */
    CONFLICT_REMOVED,             /* nothing, though the job started from a file there */
    CONFLICT_NEWER,               /* a file that came after a run with --output-replace had ended */
    CONFLICT_TYPE,                /* a directory for a file, or a file for a directory */
    CONFLICT_STALE,               /* a file that a plain run would have removed; see mixing.h */
};

struct conflict {
    enum verdict kind;
    char path[PATH_MAX]; /* below the destination */
};

/* Why output has not arrived, beyond what an errno says. UPLOAD_STOPPED is the greatest. */
enum {
    UPLOAD_STOPPED = -1201,
    UPLOAD_STILL_WRITTEN = -1202, /* by a process that has outlived the job */
    UPLOAD_CONFLICT = -1203,      /* see conflicts.h */
    UPLOAD_STRAY = -1204, /* the job wrote beside its directory, or put a file in its place */
    UPLOAD_SPOOL_GONE = -1205,
    UPLOAD_NOT_MOUNTED = -1206,
    UPLOAD_KILLED = -1207,
    UPLOAD_NO_DESTINATION = -1208,
    UPLOAD_INCOMPLETE = -1209,  /* the job failed, so what says 'complete' is held back */
    UPLOAD_NAMES_LOCAL = -1210, /* see relocate.h */
    UPLOAD_ELSEWHERE = -1211,   /* see launches.h */
};

struct upload_status {
    /* The parent's word. */
    _Atomic uint32_t job_has_ended; /* a futex */
    _Atomic double stop_at;         /* by clock_now, or 0 */

    _Atomic uint64_t files, bytes;           /* that the destination has of the job's */
    _Atomic uint64_t left_files, left_bytes; /* that it lacks */
    _Atomic uint64_t same_files;             /* that it had already */
    _Atomic uint64_t removed;                /* files, from the destination */
    _Atomic uint64_t kept; /* files that were there before, and stay though the job removed them */
    _Atomic uint64_t sent_bytes; /* second tries included */

    /* The rest may be read once the uploader has ended. */
    _Atomic bool has_arrived, has_ended;
    int error;
    char failed_path[PATH_MAX], first_kept[PATH_MAX];
    char launcher[16]; /* that may have started work on other nodes; or empty */
    bool lacks_dir;    /* the job has removed its own */
    uint64_t specials, conflicts;
    struct conflict named[NAMED_CONFLICTS];
    struct {
        char dir[PATH_MAX];  /* that the job wrote anew */
        char file[PATH_MAX]; /* an old one that would stay in it; empty if there is none */
    } stale;
};
