/* Events: what the job's processes report to their helper, through a ring in the run's slot. They
 * are only hints, so one that is lost costs speed alone. */
#pragma once

#include "shm/shm.h"

enum event_kind {
    EVENT_OPEN = 1, /* `offset` is the file's size */
    EVENT_STAT,
    EVENT_READ,
    EVENT_CLOSE, /* `offset` is how many bytes were read */
    EVENT_MAP, /* the job waits for the whole file, or with EVENT_UNSEEN has mapped the original */
    EVENT_STREAM,   /* stdio reads it through descriptor `length` of process `offset` */
    EVENT_QUERY,    /* a database transaction could not be a local one */
    EVENT_WAITED,   /* a scattered read of a file that cannot be cached has had to wait */
    EVENT_STALE,    /* it has to renew a check that has run out */
    EVENT_LIST,     /* it lists the directory, and with EVENT_MISS waits for a look in the cache */
    EVENT_DRAFT,    /* it has put a draft of `length` bytes at `offset` (drafts.h) */
    EVENT_NO_DRAFT, /* it will not make the draft that its EVENT_OPEN announced */
    EVENT_MISSING,  /* it has looked in the directory for a name that is not there */
};

enum event_flag {
    EVENT_MISS = 1,        /* it had to go to the storage */
    EVENT_UNSEEN = 2,      /* it is read from the original whatever the cache holds */
    EVENT_AFTER_INPUT = 4, /* the run has had external input since the last EVENT_STALE */
    EVENT_OF_DIR = 8,      /* an EVENT_STAT or EVENT_DRAFT that is about a directory */
    EVENT_TO_FREEZE = 16,  /* one in a frozen directory, where a check serves all later runs */
    EVENT_WILL_DRAFT = 32, /* an EVENT_OPEN: the file need not be fetched if the job reads it all */
    EVENT_AWAITED = 64,    /* an EVENT_OPEN: the job waits until the name has no checker */
    EVENT_BY_LOADER = 128, /* an EVENT_OPEN of a shared library */
    EVENT_RESIDENT = 256,  /* an EVENT_CLOSE of a file that the client held in memory */
};

/* The library waits for the helper, and the helper fetches at once, when a read is this large or
 * follows this much reading in a row. Anything less is quicker read from the original. */
enum { LARGE_READ = 256 * KIB, LONG_STREAK = 64 * KIB };

struct event {
    enum event_kind kind;
    uint32_t flags;
    handle_t name;
    uint64_t offset;
    uint32_t length;
    uint32_t streak; /* bytes read in a row up to the end of this read, less the first read's */
};

/* Queues an event, unless the queue is full. The helper is woken at once if it is `urgent`. */
bool event_post(struct run *run, const struct event *event, bool urgent);

/* Takes the next event, if there is one. A process may be killed while it fills a cell, and such a
 * cell is skipped after a few tries. `*stalls` counts those for the helper, and starts at 0. */
bool event_take(struct run *run, struct event *event, uint32_t *stalls);

/* Puts the helper to sleep until there is an event, or the time is up. */
void event_wait(struct run *run, usec_t timeout);

/* Ends that sleep. */
void event_wake(struct run *run);
