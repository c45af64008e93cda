#include "prefetch/spans.h"

#include "shm/files.h"
#include "util/array.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SPANS = 1 << 14 };

void spans_add(struct spans *spans, struct span span)
{
    if (span.next >= span.end || spans->count == MAX_SPANS)
        return;
    if (spans->first > spans->count) {
        memmove(spans->items, spans->items + spans->first, spans->count * sizeof span);
        spans->first = 0;
    }
    span.next -= span.next % BLOCK_SIZE;
    if (ARRAY_RESERVE(spans->items, spans->capacity, spans->first + spans->count + 1))
        spans->items[spans->first + spans->count++] = span;
}

bool span_take(struct span *span, uint32_t max_length, struct task *task)
{
    if (span->next >= span->end)
        return false;
    uint64_t length = min_u64(max_length, blocks_in(span->end - span->next) * BLOCK_SIZE);
    *task = (struct task){.kind = TASK_RANGE,
                          .name = span->name,
                          .warmth = span->warmth,
                          .offset = span->next,
                          .length = (uint32_t)length};
    span->next += length;
    return true;
}

bool spans_take(struct spans *spans, uint32_t max_length, struct task *task)
{
    for (; spans->count; spans->first++, spans->count--)
        if (span_take(&spans->items[spans->first], max_length, task))
            return true;
    return false;
}

void spans_drop(struct spans *spans, uint32_t name, enum warmth warmth)
{
    for (size_t i = spans->first; i < spans->first + spans->count; i++)
        if (spans->items[i].name == name && spans->items[i].warmth <= warmth)
            spans->items[i].end = 0;
}

void spans_free(struct spans *spans)
{
    free(spans->items);
}
