/* A queue of byte ranges that are yet to be fetched, handed out piece by piece. */
#pragma once

#include "prefetch/policy.h"

struct span {
    uint32_t name;
    enum warmth warmth;
    uint64_t next, end;
};

struct spans {
    struct span *items;
    size_t first, count, capacity;
};

/* Widens the span to whole blocks. An empty one is dropped, and so is one that finds no room. */
void spans_add(struct spans *spans, struct span span);

/* Cuts a task off the front of a span, and says whether there was any of it left. */
bool span_take(struct span *span, uint32_t max_length, struct task *task);

/* The same for the oldest span of the queue. */
bool spans_take(struct spans *spans, uint32_t max_length, struct task *task);

/* Drops a file's spans that are no warmer than `warmth`. */
void spans_drop(struct spans *spans, uint32_t name, enum warmth warmth);

void spans_free(struct spans *spans);
