/* The predictor of sequential reading: a window in front of each reader, which grows with what that
 * has read. */
#pragma once

#include "fetch/spans.h"
#include "shm/events.h"

/* A further reader takes the place of the one that has been still the longest. */
enum { MAX_STREAMS = 128 };

struct stream {
    struct span ahead; /* the part of the window that has not been handed out */
    uint64_t position; /* of the reader */
    uint64_t touched;  /* on `clock` */
};

/* Starts as all zeros. */
struct streams {
    struct stream items[MAX_STREAMS];
    uint64_t clock;
};

/* Receives a read of a file of `size` bytes. Returns whether it lies within an earlier window. */
bool streams_read(struct streams *streams, const struct event *read, uint64_t size,
                  uint64_t max_window);

/* Whether any window has a piece left. `task` is then for the reader that is closest to catching
 * up. */
bool streams_take(struct streams *streams, uint32_t max_length, struct task *task);

/* Stops reading ahead in a file, for readers whose use of the page cache is at most `page_cache`,
 * until they read on. */
void streams_pause(struct streams *streams, handle_t name, enum page_cache_use page_cache);
