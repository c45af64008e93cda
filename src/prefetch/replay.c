#include "prefetch/replay.h"

#include "prefetch/history.h"

#include <errno.h>
#include <stdlib.h>

enum {
    FIRST_FILES = 128, /* to try before any has proved right */
    FIRST_BYTES = 256 * MIB,
    FILES_PER_HIT = 4,
};

static void take_entry(struct history_replay *replay, struct guess *guess)
{
    const char *entry = replay->text + replay->at;
    size_t length = strlen(entry);
    *guess = (struct guess){.extent = (enum extent)(entry[0] - '0'), .max_size = UINT64_MAX};
    memcpy(guess->path, entry + 1, length);
    replay->at += length + 1;
    if (replay->at == replay->size) {
        free(replay->text);
        replay->text = NULL;
    }
}

void history_replay_start(struct history_replay *replay, char *text, size_t size)
{
    free(replay->text);
    *replay = (struct history_replay){text, size, 0, FIRST_FILES, FIRST_BYTES};
}

bool history_replay_guess(struct history_replay *replay, struct guess *guess)
{
    if (!replay->text || replay->files <= 0 || replay->bytes <= 0)
        return false;
    replay->files--;
    take_entry(replay, guess);
    return true;
}

void history_replay_spend(struct history_replay *replay, uint64_t bytes)
{
    replay->bytes -= (int64_t)bytes;
}

void history_replay_hit(struct history_replay *replay, uint64_t size)
{
    replay->files += FILES_PER_HIT;
    replay->bytes += 2 * (int64_t)max_u64(size, MIB);
}

void history_replay_late_hit(struct history_replay *replay)
{
    replay->files += FILES_PER_HIT;
}

/* Appends an entry to a history, unless the name is dead. Returns whether there was room. */
static bool append_entry(struct index_view index, handle_t name, enum extent extent, char *text,
                         size_t *size)
{
    char entry[1 + SHORT_PATH_MAX] = {(char)('0' + extent)};
    if (index.path_of(index.context, name, entry + 1) < 0)
        return true;
    size_t length = strlen(entry) + 1;
    if (*size + length > HISTORY_MAX_SIZE)
        return false;
    memcpy(text + *size, entry, length);
    *size += length;
    return true;
}

ssize_t history_compose(struct index_view index, const struct tracker *tracker, char **text)
{
    if (!(*text = malloc(HISTORY_MAX_SIZE)))
        return -ENOMEM;
    size_t size = 0;
    bool has_room = true;
    handle_t name;
    for (uint32_t place = tracker_oldest_use(tracker);
         has_room && (name = tracker_name_at(tracker, LIST_OF_USES, place)); place++) {
        struct file_info info = index.info_of(index.context, name);
        if (!info.was_ignored)
            has_room = append_entry(index, name, tracker_extent(tracker, name, info), *text, &size);
    }
    return (ssize_t)size;
}
