/* Following readers that no wrapper sees (fgets, getline, scanf) by their descriptors' offsets. */
#pragma once

#include "shm/events.h"
#include "shm/table.h"

enum { MAX_WATCHED = 64 };

struct watched {
    handle_t name;
    uint32_t pid, fd;
    uint32_t advances; /* polls in a row at which it had moved forward */
    uint64_t offset, streak;
};

/* Starts as all zeros. Beyond MAX_WATCHED readers, new ones take the others' places in turn. */
struct watch {
    struct watched items[MAX_WATCHED];
    uint32_t count, next_victim;
};

/* Starts watching on EVENT_STREAM, and stops once the file's reads are seen or it is closed. */
void watch_event(struct watch *watch, const struct event *event);

/* Fills `reads` with what the readers have done since the last poll, and returns how many. */
size_t watch_poll(struct watch *watch, struct event reads[static MAX_WATCHED]);
