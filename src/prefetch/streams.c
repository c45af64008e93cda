#include "prefetch/streams.h"

#include "shm/blocks.h"

enum {
    GROWTH = 8,          /* the window is this many times what has been read in a row */
    LOOK_BACK = 4 * MIB, /* threads that share a reader's work arrive a little out of order */
};

static struct stream *find(struct streams *streams, const struct event *read,
                           enum page_cache_use page_cache)
{
    for (struct stream *stream = streams->items; stream < streams->items + MAX_STREAMS; stream++)
        if (stream->ahead.name == read->name && stream->ahead.page_cache == page_cache &&
            read->offset + LOOK_BACK >= stream->position &&
            read->offset <= max_u64(stream->ahead.end, stream->position) + LOOK_BACK)
            return stream;
    return NULL;
}

static struct stream *least_recent(struct streams *streams)
{
    struct stream *oldest = streams->items;
    for (struct stream *stream = oldest; stream < streams->items + MAX_STREAMS; stream++)
        if (stream->touched < oldest->touched)
            oldest = stream;
    return oldest;
}

bool streams_read(struct streams *streams, const struct event *read, uint64_t size,
                  uint64_t max_window)
{
    enum page_cache_use page_cache = read->flags & EVENT_UNSEEN ? WARM_ALWAYS : WARM_IF_FULL;
    uint64_t end = read->offset + read->length;
    struct stream *stream = find(streams, read, page_cache);
    bool covered = stream && end <= stream->ahead.next;
    if (read->streak < LONG_STREAK)
        return covered;
    if (!stream) {
        stream = least_recent(streams);
        *stream = (struct stream){.ahead = {.name = read->name, .page_cache = page_cache}};
    }
    stream->touched = ++streams->clock;
    stream->position = end;
    stream->ahead.next = max_u64(stream->ahead.next, end - end % BLOCK_SIZE);
    uint64_t window = min_u64((uint64_t)read->streak * GROWTH, max_window);
    /* In whole steps, so that requests stay large. */
    uint64_t step = window >= 2 * MIB ? MIB : BLOCK_SIZE;
    uint64_t lead = end + window - min_u64(end + window, stream->ahead.next);
    uint64_t wanted = end + window >= size ? size : stream->ahead.next + lead / step * step;
    stream->ahead.end = max_u64(stream->ahead.end, wanted);
    return covered;
}

static uint64_t lead_of(const struct stream *stream)
{
    return stream->ahead.next - min_u64(stream->ahead.next, stream->position);
}

bool streams_take(struct streams *streams, uint32_t max_length, struct task *task)
{
    struct stream *closest = NULL;
    for (struct stream *stream = streams->items; stream < streams->items + MAX_STREAMS; stream++)
        if (stream->ahead.next < stream->ahead.end &&
            (!closest || lead_of(stream) < lead_of(closest)))
            closest = stream;
    return closest && span_take(&closest->ahead, max_length, task);
}

void streams_pause(struct streams *streams, handle_t name, enum page_cache_use page_cache)
{
    for (struct stream *stream = streams->items; stream < streams->items + MAX_STREAMS; stream++)
        if (stream->ahead.name == name && stream->ahead.page_cache <= page_cache)
            stream->ahead.end = min_u64(stream->ahead.end, stream->ahead.next);
}
