#include "prefetch/watch.h"

#include "sys/cleanup.h"
#include "sys/proc.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_STEP = 128 * MIB }; /* between two polls; more is a seek */

static void forget(struct watch *watch, uint32_t index)
{
    watch->items[index] = watch->items[--watch->count];
}

void watch_event(struct watch *watch, const struct event *event)
{
    if (event->kind == EVENT_STREAM) {
        uint32_t index =
            watch->count < MAX_WATCHED ? watch->count++ : watch->next_victim++ % MAX_WATCHED;
        watch->items[index] = (struct watched){
            .name = event->name, .pid = (uint32_t)event->offset, .fd = event->length};
    } else if (event->kind == EVENT_READ || event->kind == EVENT_CLOSE) {
        for (uint32_t index = 0; index < watch->count; index++) {
            if (watch->items[index].name == event->name) {
                forget(watch, index);
                break;
            }
        }
    }
}

static int read_offset(const struct watched *watched, uint64_t *offset)
{
    char text[64];
    snprintf(text, sizeof text, "fdinfo/%u", watched->fd);
    AUTO_CLOSE int fd = proc_open((pid_t)watched->pid, text);
    if (fd < 0)
        return fd;
    ssize_t got = read(fd, text, sizeof text - 1);
    text[got > 0 ? got : 0] = '\0';
    if (strncmp(text, "pos:", strlen("pos:")) != 0)
        return -ENODATA;
    *offset = strtoull(text + strlen("pos:"), NULL, 10);
    return 0;
}

size_t watch_poll(struct watch *watch, struct event reads[static MAX_WATCHED])
{
    size_t count = 0;
    for (uint32_t index = watch->count; index-- > 0;) {
        struct watched *watched = &watch->items[index];
        uint64_t offset;
        if (read_offset(watched, &offset) < 0) {
            forget(watch, index);
            continue;
        }
        if (offset == watched->offset)
            continue;
        bool onward = offset > watched->offset && offset - watched->offset <= LONGEST_STEP;
        /* The first step may be a seek, so it does not count. */
        watched->streak =
            onward && watched->advances ? watched->streak + offset - watched->offset : 0;
        watched->advances = onward ? watched->advances + 1 : 0;
        watched->offset = offset;
        if (watched->streak >= LONG_STREAK)
            reads[count++] =
                (struct event){.kind = EVENT_READ,
                               .flags = EVENT_UNSEEN | EVENT_MISS,
                               .name = watched->name,
                               .offset = offset,
                               .streak = (uint32_t)min_u64(watched->streak, UINT32_MAX)};
    }
    return count;
}
