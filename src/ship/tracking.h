/* How a shipment stands. It lies in memory that the courier shares with its parent. */
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { NAMED_CLASHES = 10 };

/* Why output has not arrived, beyond what an errno says. SHIP_STOPPED is the greatest. */
enum {
    SHIP_STOPPED = -1201,
    SHIP_STILL_WRITTEN = -1202, /* by a process that has outlived the job */
    SHIP_CLASHES = -1203,       /* newer files are in the way */
    SHIP_STRAY = -1204,         /* the job wrote beside its folder, or put a file in its place */
    SHIP_OUTBOX_GONE = -1205,
    SHIP_NOT_MOUNTED = -1206,
    SHIP_COURIER_DIED = -1207,
    SHIP_NO_DESTINATION = -1208,
    SHIP_INCOMPLETE = -1209, /* the job failed, and an earlier archive is in the way */
};

struct tracking {
    /* The parent's word. */
    _Atomic uint32_t job_has_ended; /* a futex */
    _Atomic double stop_at;         /* by clock_now, or 0 */

    _Atomic uint64_t files, bytes;           /* that the destination has of the job's */
    _Atomic uint64_t left_files, left_bytes; /* that it lacks */
    _Atomic uint64_t removed;                /* files, from the destination */
    _Atomic uint64_t spared; /* files that were copied in, and stay though the job removed them */
    _Atomic uint64_t sent_bytes; /* second tries included */

    /* The rest may be read once the courier has ended. */
    _Atomic bool has_arrived, has_ended;
    int error;
    char culprit[PATH_MAX], first_spared[PATH_MAX];
    bool lacks_folder; /* the job has removed its own */
    uint64_t specials, clashes;
    char clash_names[NAMED_CLASHES][PATH_MAX];
};
