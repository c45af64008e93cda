/* Why something was not served from the cache. This is the one list that the summary, `hither
 * status` and the debug log draw on; docs/status.md repeats it, and a test keeps the two equal. */
#pragma once

#include <stdbool.h>

enum reason {
    REASON_NONE, /* it was served */

    /* The state of the file. */
    REASON_FIRST_READ,
    REASON_EARLY_READ,
    REASON_IN_MEMORY,
    REASON_FIRST_LOOKUP,
    REASON_CHANGED,
    REASON_CHANGED_LATELY,
    REASON_WRITTEN,
    REASON_LOCKED,
    REASON_LIVE_DATABASE,
    REASON_LMDB_LOCK,
    REASON_SKIPPED,

    /* Checks of a cached file against its original. */
    REASON_OUTSIDE_INPUT,
    REASON_CHECK_DUE,

    /* The state of the cache. */
    REASON_TOO_LARGE,
    REASON_CACHE_FULL,
    REASON_CACHE_SLOW,
    REASON_CACHE_FAILED,
    REASON_INDEX_FULL,
    REASON_NO_HELPER,

    /* How the program asks. */
    REASON_WRITABLE_MAP,
    REASON_PARTIAL_MAP,
    REASON_SLOW_MAP,
    REASON_STREAM,
    REASON_FLAGS,
    REASON_DATABASE_OPEN,
    REASON_DIRECT_IO,
    REASON_LONG_PATH,
    REASON_LOW_DESCRIPTOR,
    REASON_HIGH_DESCRIPTOR,
    REASON_OTHER_RIGHTS,
    REASON_BYPASSED,
    REASON_CHILD,
    REASON_NEEDS_ORIGINAL,

    /* What the cache never holds. */
    REASON_DIRECTORY,
    REASON_LISTING,
    REASON_MISSING,
    REASON_FAILED,
    REASON_NO_CONTENT,
    REASON_XATTR,
    REASON_LOADED_CODE,

    REASON_COUNT,
};

struct reason_text {
    const char *name;   /* stable, for logs and JSON */
    const char *phrase; /* completes "the job waited for ..." */
    const char *help;   /* a clause that says what would help; NULL if nothing would */
};

/* The words for a reason. */
const struct reason_text *reason_text(enum reason reason);

/* Whether the reads that follow such a refusal pass no wrapper, or pass uncounted, so that a run's
 * figures leave them out. */
static inline bool reason_hides_reads(enum reason reason)
{
    return reason == REASON_LOADED_CODE || reason == REASON_OTHER_RIGHTS ||
           reason == REASON_DIRECT_IO || reason == REASON_HIGH_DESCRIPTOR ||
           reason == REASON_BYPASSED || reason == REASON_LMDB_LOCK ||
           reason == REASON_WRITABLE_MAP || reason == REASON_PARTIAL_MAP ||
           reason == REASON_SLOW_MAP;
}
