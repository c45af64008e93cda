/* Read-ahead: a window in front of each sequential reader, which grows with what it has read. */
#pragma once

#include "prefetch/spans.h"

enum { MAX_STREAMS = 128 };

struct stream {
    struct span ahead;
    uint64_t position; /* of the reader */
    uint64_t touched;
};

struct streams {
    struct stream items[MAX_STREAMS];
    uint64_t clock;
};

/* Takes in a read of a file of `size` bytes. Returns whether it lies within an earlier window. */
bool streams_read(struct streams *streams, const struct event *read, uint64_t size,
                  uint64_t max_window);

/* The next piece for the reader that has the least in hand. */
bool streams_take(struct streams *streams, uint32_t max_length, struct task *task);

/* Stops reading ahead in a file, for readers no warmer than `warmth`, until they read on. */
void streams_pause(struct streams *streams, uint32_t name, enum warmth warmth);
