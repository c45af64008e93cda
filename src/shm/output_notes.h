/* What the preloaded library notes in the spool of a job with --output (see writeback/spool.h). The
 * notes are files, so that `hither recover` has them too. Any process of the job writes them,
 * without a lock, and the uploader only reads them. */
#pragma once

#include <stdint.h>

#define OUTPUT_VARIABLE "HITHER_OUTPUT"
#define SPOOL_FORMAT "output-v1"

enum { SPOOL_ID = 12 };

/* An array of close_note, indexed by inode number modulo its size. It gives the order of files
 * whose ctimes are equal. */
#define CLOSES_FILE "closes"
enum { CLOSE_NOTES = 1 << 18 };

struct close_note {
    uint64_t ino;
    uint64_t time; /* by shm_now: of its last close after writing, or else its open or naming */
};

/* A record for each launcher that the job has started: the working directory, the launcher's name
 * and its arguments, each with a NUL, and one more NUL. Empty arguments are left out, and so are
 * all if they are too long. */
#define LAUNCHES_FILE "launches"
enum { LAUNCH_RECORD_MAX = 2048 };
