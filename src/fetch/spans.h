/* Spans: byte ranges that are yet to be fetched, and a queue that hands them out piece by piece. */
#pragma once

#include "fetch/tasks.h"

struct span {
    handle_t name;
    enum page_cache_use page_cache;
    uint64_t next, end;
};

enum { MAX_SPANS = 1 << 14 };

/* A ring, oldest first. It starts as all zeros, and only the part that is in use takes memory. */
struct spans {
    size_t first, count;
    struct span items[MAX_SPANS];
};

/* Queues a span, widened to whole blocks. One that is empty or finds the queue full is dropped. */
void spans_add(struct spans *spans, struct span span);

/* Whether any of a span is left. If so, it cuts a TASK_RANGE off its front. */
bool span_take(struct span *span, uint32_t max_length, struct task *task);

/* The same for the oldest span of the queue. */
bool spans_take(struct spans *spans, uint32_t max_length, struct task *task);

/* Drops a file's spans whose use of the page cache is at most `up_to`. */
void spans_drop(struct spans *spans, handle_t name, enum page_cache_use up_to);

/* The bytes that are left of the span that spans_take would take from; 0 if there is none. */
uint64_t spans_first_left(struct spans *spans);
