/* Replays a job's calls against the policy, on a make-believe storage that answers at once. It
 * posts the events that the library would, and keeps count of what is fetched. Files are numbered
 * from 1, and a file's number is the slot of its name. */
#pragma once

#include "fetch/listing.h"
#include "prefetch/policy.h"
#include "shm/blocks.h"
#include "shm/names.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REPLAY_FILES = 2000, REPLAY_REQUEST = MIB, REPLAY_GENERATION = 1 << 21 };

struct replay_file {
    uint32_t generation; /* the upper bits of its name */
    bool checked, peeked, is_stale;
    uint64_t present;
    uint64_t next, streak, bytes_read; /* of the job's descriptor */
};

struct replay {
    struct policy *policy;
    struct replay_file *files;
    uint8_t *blocks;
    uint32_t count, per_dir;
    int padding; /* blanks at the end of each name */
    uint64_t size, room;
    uint64_t fetched, warmed, checks, listings, listed, missed_opens, missed_reads, renewals, hints;
};

static inline uint32_t replay_name(const struct replay *replay, uint32_t number)
{
    return replay->files[number].generation | number;
}

static inline bool replay_is_dead(const struct replay *replay, uint32_t name)
{
    return name != replay_name(replay, handle_slot(name));
}

static inline uint8_t *replay_blocks(const struct replay *replay, uint32_t number)
{
    return replay->blocks + number * blocks_in(replay->size);
}

/* The index gives the slot to a file that it knows nothing of. The old name is dead. */
static inline void replay_reuse(struct replay *replay, uint32_t number)
{
    uint32_t generation = replay->files[number].generation + REPLAY_GENERATION;
    replay->files[number] = (struct replay_file){.generation = generation};
    memset(replay_blocks(replay, number), 0, blocks_in(replay->size));
}

static inline uint32_t replay_name_for(void *context, const char *path)
{
    return replay_name(context, (uint32_t)strtoul(strrchr(path, '/') + strlen("/f"), NULL, 10));
}

static inline int replay_path_of(void *context, uint32_t name, char path[static SHORT_PATH_MAX])
{
    const struct replay *replay = context;
    if (replay_is_dead(replay, name))
        return -ESTALE;
    snprintf(path, SHORT_PATH_MAX, "/data/%u/f%u.bin%*s", (handle_slot(name) - 1) / replay->per_dir,
             handle_slot(name), replay->padding, "");
    return 0;
}

static inline bool replay_whole(const struct replay *replay, uint32_t number)
{
    return replay->files[number].present == blocks_in(replay->size);
}

static inline struct file_info replay_info_of(void *context, uint32_t name)
{
    const struct replay *replay = context;
    const struct replay_file *file = &replay->files[handle_slot(name)];
    if (replay_is_dead(replay, name))
        return (struct file_info){.state = STATE_IGNORED};
    if (!file->checked)
        return (struct file_info){.state = STATE_UNCHECKED};
    return (struct file_info){replay_whole(replay, handle_slot(name)) ? STATE_WHOLE
                                                                      : STATE_INCOMPLETE,
                              replay->size, .needs_renewal = file->is_stale};
}

static inline bool replay_has_range(void *context, uint32_t name, uint64_t offset, uint64_t length)
{
    const uint8_t *blocks = replay_blocks(context, handle_slot(name));
    uint64_t end = blocks_in(min_u64(offset + length, ((const struct replay *)context)->size));
    for (uint64_t block = offset / BLOCK_SIZE; block < end; block++)
        if (!blocks[block])
            return false;
    return true;
}

/* `count` files of `size` bytes each in one directory, and a cache of `room` bytes. */
static inline struct replay *replay_new(uint32_t count, uint64_t size, uint64_t room)
{
    struct replay *replay = calloc(1, sizeof *replay);
    replay->count = replay->per_dir = count;
    replay->size = size;
    replay->room = room;
    replay->files = calloc(count + 1, sizeof *replay->files);
    replay->blocks = calloc(count + 1, blocks_in(size) + 1);
    replay->policy =
        policy_new((struct index_view){replay, replay_name_for, replay_path_of, replay_info_of,
                                       replay_has_range},
                   (struct policy_limits){64 * MIB, 1024 * MIB, room, 16 * MIB, 4 * MIB, true});
    return replay;
}

static inline void replay_free(struct replay *replay)
{
    policy_free(replay->policy);
    free(replay->files);
    free(replay->blocks);
    free(replay);
}

/* The storage lists a directory in an order of its own: this is the file at `rank` of the first.
 * `per_dir` must have no prime factors but 2 and 5. */
static inline uint32_t replay_listed(const struct replay *replay, uint32_t rank)
{
    return (uint32_t)(((uint64_t)rank * rank * 10 + (uint64_t)rank * 7) % replay->per_dir) + 1;
}

static inline void replay_list(struct replay *replay, const struct task *task)
{
    uint32_t before = (handle_slot(task->name) - 1) / replay->per_dir * replay->per_dir;
    bool wants_more = true;
    for (uint32_t rank = 0; wants_more && rank < replay->per_dir; rank++, replay->listed++) {
        char entry[NAME_MAX + 1];
        snprintf(entry, sizeof entry, "f%u.bin%*s", before + replay_listed(replay, rank),
                 replay->padding, "");
        wants_more = listing_add(task->listing, entry);
    }
    listing_finish(task->listing);
    replay->listings++;
}

static inline enum task_result replay_fetch(struct replay *replay, const struct task *task,
                                            uint64_t end)
{
    struct replay_file *file = &replay->files[handle_slot(task->name)];
    uint8_t *blocks = replay_blocks(replay, handle_slot(task->name));
    enum task_result result = TASK_DONE;
    for (uint64_t block = task->offset / BLOCK_SIZE; block < blocks_in(min_u64(end, replay->size));
         block++) {
        bool fits = replay->fetched + BLOCK_SIZE <= replay->room;
        if (!blocks[block] && !fits)
            result = TASK_NO_ROOM;
        if (task->page_cache == WARM_ALWAYS ||
            (task->page_cache == WARM_IF_FULL && result == TASK_NO_ROOM))
            replay->warmed += BLOCK_SIZE;
        if (!blocks[block] && fits) {
            blocks[block] = 1;
            file->present++;
            replay->fetched += BLOCK_SIZE;
        }
    }
    return result;
}

static inline void replay_do(struct replay *replay, const struct task *task)
{
    struct replay_file *file = &replay->files[handle_slot(task->name)];
    if (task->kind == TASK_LIST) {
        replay_list(replay, task);
        policy_done(replay->policy, task, TASK_DONE);
    } else if (replay_is_dead(replay, task->name)) {
        policy_done(replay->policy, task, TASK_FUTILE);
    } else if (task->kind == TASK_RANGE) {
        policy_done(replay->policy, task, replay_fetch(replay, task, task->offset + task->length));
    } else if (task->kind == TASK_HINT) {
        replay->hints++;
        replay->checks += !file->checked;
        file->checked = true;
        file->peeked |= task->access.head > 0;
        replay->warmed += min_u64(access_bytes(&task->access), replay->size);
        policy_done(replay->policy, task, TASK_DONE);
    } else if (task->kind == TASK_RENEW) {
        replay->renewals++;
        file->is_stale = false;
        policy_done(replay->policy, task, TASK_DONE);
    } else {
        file->peeked |= task->peeks;
        replay->warmed += task->peeks ? PEEK_SIZE : 0;
        replay->checks++;
        file->checked = true;
        bool takes = replay->size <= SMALL_FILE && !task->attrs_only;
        policy_done(replay->policy, task, replay_fetch(replay, task, takes ? replay->size : 0));
    }
}

/* The event has a file's number in place of its name. */
static inline void replay_post(struct replay *replay, struct event event)
{
    struct task task;
    event.name = replay_name(replay, event.name);
    policy_event(replay->policy, &event);
    while (policy_next(replay->policy, URGENCY_GUESS, REPLAY_REQUEST, &task))
        replay_do(replay, &task);
}

static inline void replay_open(struct replay *replay, uint32_t number)
{
    bool hit = replay->files[number].checked && replay_whole(replay, number);
    replay->missed_opens += !hit;
    replay->files[number].next = UINT64_MAX;
    replay->files[number].bytes_read = 0;
    replay_post(replay,
                (struct event){EVENT_OPEN, hit ? 0 : EVENT_MISS, number, replay->size, 0, 0});
}

static inline void replay_read(struct replay *replay, uint32_t number, uint64_t offset,
                               uint32_t length, uint32_t flags)
{
    struct replay_file *file = &replay->files[number];
    file->streak = offset == file->next ? file->streak + length : 0;
    file->next = offset + length;
    file->bytes_read += length;
    for (uint64_t block = offset / BLOCK_SIZE; block < blocks_in(offset + length); block++)
        flags |= replay_blocks(replay, number)[block] && !(flags & EVENT_UNSEEN) ? 0 : EVENT_MISS;
    replay->missed_reads += flags & EVENT_MISS && !(file->peeked && offset + length <= PEEK_SIZE);
    if (flags || !replay_whole(replay, number))
        replay_post(replay, (struct event){EVENT_READ, flags, number, offset, length,
                                           (uint32_t)file->streak});
}

static inline void replay_close(struct replay *replay, uint32_t number)
{
    replay_post(replay,
                (struct event){EVENT_CLOSE, 0, number, replay->files[number].bytes_read, 0, 0});
}

/* All checks run out, or are ended by input from outside. */
static inline void replay_end_checks(struct replay *replay)
{
    for (uint32_t number = 1; number <= replay->count; number++)
        replay->files[number].is_stale = true;
}

/* Opens a file, and returns whether the job had to renew its check first. */
static inline bool replay_reopen(struct replay *replay, uint32_t number, uint32_t flags)
{
    bool waits = replay->files[number].is_stale;
    if (waits)
        replay_post(replay, (struct event){.kind = EVENT_STALE, .flags = flags, .name = number});
    replay->files[number].is_stale = false;
    replay_open(replay, number);
    return waits;
}
