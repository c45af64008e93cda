#include "fetch/spans.h"

#include "shm/blocks.h"

static struct span *span_at(struct spans *spans, size_t index)
{
    return &spans->items[(spans->first + index) % MAX_SPANS];
}

void spans_add(struct spans *spans, struct span span)
{
    if (span.next >= span.end || spans->count == MAX_SPANS)
        return;
    span.next -= span.next % BLOCK_SIZE;
    *span_at(spans, spans->count++) = span;
}

bool span_take(struct span *span, uint32_t max_length, struct task *task)
{
    if (span->next >= span->end)
        return false;
    uint64_t length = min_u64(max_length, blocks_in(span->end - span->next) * BLOCK_SIZE);
    *task = (struct task){.kind = TASK_RANGE,
                          .name = span->name,
                          .page_cache = span->page_cache,
                          .offset = span->next,
                          .length = (uint32_t)length};
    span->next += length;
    return true;
}

uint64_t spans_first_left(struct spans *spans)
{
    for (; spans->count; spans->first++, spans->count--) {
        const struct span *span = span_at(spans, 0);
        if (span->next < span->end)
            return span->end - span->next;
    }
    spans->first = 0;
    return 0;
}

bool spans_take(struct spans *spans, uint32_t max_length, struct task *task)
{
    return spans_first_left(spans) && span_take(span_at(spans, 0), max_length, task);
}

void spans_drop(struct spans *spans, handle_t name, enum page_cache_use up_to)
{
    for (size_t i = 0; i < spans->count; i++) {
        struct span *span = span_at(spans, i);
        if (span->name == name && span->page_cache <= up_to)
            span->end = 0;
    }
}
