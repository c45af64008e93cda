/* Replays a job's calls against the policy, in one directory of a make-believe storage that answers
 * at once. It posts the events that the library would, and keeps count of what is fetched. */
#pragma once

#include "prefetch/policy.h"
#include "shm/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REPLAY_FILES = 2000, REPLAY_REQUEST = MIB };

struct replay_file {
    char path[32];
    bool checked, peeked, touched, is_stale;
    uint8_t *blocks;
    uint64_t present;
    uint64_t next, streak, bytes_read; /* of the job's descriptor */
};

struct replay {
    struct policy *policy;
    struct replay_file files[REPLAY_FILES + 1];
    uint32_t count;
    uint64_t size, room;
    uint64_t fetched, warmed, checks, listings, missed_opens, missed_reads, touches;
};

static inline uint32_t replay_name_for(void *context, const char *path)
{
    (void)context;
    return (uint32_t)strtoul(path + strlen("/data/f"), NULL, 10);
}

static inline const char *replay_path_of(void *context, uint32_t name)
{
    return ((struct replay *)context)->files[name].path;
}

static inline bool replay_whole(const struct replay *replay, uint32_t name)
{
    return replay->files[name].present == blocks_in(replay->size);
}

static inline struct facts replay_facts_of(void *context, uint32_t name)
{
    const struct replay *replay = context;
    if (!replay->files[name].checked)
        return (struct facts){.standing = STANDING_UNCHECKED};
    return (struct facts){replay_whole(replay, name) ? STANDING_WHOLE : STANDING_WANTING,
                          replay->size, replay->files[name].is_stale};
}

/* Files 1 to `count`, of `size` bytes each, and a cache of `room` bytes. */
static inline struct replay *replay_new(uint32_t count, uint64_t size, uint64_t room)
{
    struct replay *replay = calloc(1, sizeof *replay);
    replay->count = count;
    replay->size = size;
    replay->room = room;
    for (uint32_t name = 1; name <= count; name++) {
        snprintf(replay->files[name].path, sizeof replay->files[name].path, "/data/f%u.bin", name);
        replay->files[name].blocks = calloc(blocks_in(size), 1);
    }
    replay->policy =
        policy_new((struct world){replay, replay_name_for, replay_path_of, replay_facts_of},
                   (struct policy_limits){64 * MIB, 1024 * MIB, room});
    return replay;
}

static inline void replay_free(struct replay *replay)
{
    policy_free(replay->policy);
    for (uint32_t name = 1; name <= replay->count; name++)
        free(replay->files[name].blocks);
    free(replay);
}

/* The storage lists its entries in an order of its own: this is the file at `rank`. */
static inline uint32_t replay_listed(const struct replay *replay, uint32_t rank)
{
    return (uint32_t)(((uint64_t)rank * rank * 10 + (uint64_t)rank * 7) % replay->count) + 1;
}

static inline struct listing replay_list(struct replay *replay)
{
    struct listing listing = {calloc(replay->count, 32), replay->count, true};
    char *end = listing.text;
    for (uint32_t rank = 0; rank < replay->count; rank++)
        end += sprintf(end, "f%u.bin", replay_listed(replay, rank)) + 1;
    replay->listings++;
    return listing;
}

static inline enum task_result replay_fetch(struct replay *replay, const struct task *task,
                                            uint64_t end)
{
    struct replay_file *file = &replay->files[task->name];
    enum task_result result = TASK_DONE;
    for (uint64_t block = task->offset / BLOCK_SIZE; block < blocks_in(min_u64(end, replay->size));
         block++) {
        bool fits = replay->fetched + BLOCK_SIZE <= replay->room;
        if (!file->blocks[block] && !fits)
            result = TASK_NO_ROOM;
        if (task->warmth == WARM_ALWAYS || (task->warmth == WARM_IF_FULL && result == TASK_NO_ROOM))
            replay->warmed += BLOCK_SIZE;
        if (!file->blocks[block] && fits) {
            file->blocks[block] = 1;
            file->present++;
            replay->fetched += BLOCK_SIZE;
        }
    }
    return result;
}

static inline void replay_do(struct replay *replay, const struct task *task)
{
    if (task->kind == TASK_LIST) {
        policy_listed(replay->policy, task, replay_list(replay));
    } else if (task->kind == TASK_RANGE) {
        policy_done(replay->policy, task, replay_fetch(replay, task, task->offset + task->length));
    } else if (task->kind == TASK_TOUCH || task->kind == TASK_RENEW) {
        replay->touches++;
        replay->files[task->name].touched = true;
        replay->files[task->name].is_stale = false;
        replay->warmed += min_u64(task->length, replay->size);
        policy_done(replay->policy, task, TASK_DONE);
    } else {
        replay->files[task->name].peeked |= task->peeks;
        replay->warmed += task->peeks ? PEEK_SIZE : 0;
        replay->checks++;
        replay->files[task->name].checked = true;
        bool takes = replay->size <= SMALL_FILE && !task->attrs_only;
        policy_done(replay->policy, task, replay_fetch(replay, task, takes ? replay->size : 0));
    }
}

static inline void replay_post(struct replay *replay, struct event event)
{
    struct task task;
    policy_event(replay->policy, &event);
    while (policy_next(replay->policy, ANYTHING, REPLAY_REQUEST, &task))
        replay_do(replay, &task);
}

static inline void replay_open(struct replay *replay, uint32_t name)
{
    bool hit = replay->files[name].checked && replay_whole(replay, name);
    replay->missed_opens += !hit;
    replay->files[name].next = UINT64_MAX;
    replay->files[name].bytes_read = 0;
    replay_post(replay, (struct event){EVENT_OPEN, hit ? 0 : EVENT_MISS, name, replay->size, 0, 0});
}

static inline void replay_read(struct replay *replay, uint32_t name, uint64_t offset,
                               uint32_t length, uint32_t flags)
{
    struct replay_file *file = &replay->files[name];
    file->streak = offset == file->next ? file->streak + length : 0;
    file->next = offset + length;
    file->bytes_read += length;
    for (uint64_t block = offset / BLOCK_SIZE; block < blocks_in(offset + length); block++)
        flags |= file->blocks[block] && !(flags & EVENT_UNSEEN) ? 0 : EVENT_MISS;
    replay->missed_reads += flags & EVENT_MISS && !(file->peeked && offset + length <= PEEK_SIZE);
    if (flags || !replay_whole(replay, name))
        replay_post(replay, (struct event){EVENT_READ, flags, name, offset, length,
                                           (uint32_t)file->streak});
}

static inline void replay_close(struct replay *replay, uint32_t name)
{
    replay_post(replay, (struct event){EVENT_CLOSE, 0, name, replay->files[name].bytes_read, 0, 0});
}

/* All checks run out, or are ended by news. */
static inline void replay_end_checks(struct replay *replay)
{
    for (uint32_t name = 1; name <= replay->count; name++)
        replay->files[name].is_stale = true;
}

/* Opens a file, and returns whether the job had to renew its check first. */
static inline bool replay_reopen(struct replay *replay, uint32_t name, uint32_t flags)
{
    bool waits = replay->files[name].is_stale;
    replay->files[name].is_stale = false;
    if (waits)
        replay_post(replay, (struct event){.kind = EVENT_STALE, .flags = flags, .name = name});
    replay_open(replay, name);
    return waits;
}

/* An EVENT_LOOK, unless the helper has just seen to the name. Returns which. */
static inline bool replay_waits(struct replay *replay, uint32_t name)
{
    bool waits = !replay->files[name].touched;
    replay->files[name].touched = false;
    if (waits)
        replay_post(replay, (struct event){.kind = EVENT_LOOK, .name = name});
    return waits;
}
