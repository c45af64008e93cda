#include "prefetch/replay.h"

#include "prefetch/history.h"

#include <errno.h>
#include <stdlib.h>

enum {
    GUESS_PRICE = 5,
    FIRST_CREDIT = 128 * GUESS_PRICE, /* to try before any has proved right */
    FIRST_BYTES = 256 * MIB,
    HIT_CREDIT = GUESS_PRICE + 1,
    /* For a file that the job has reached first. It is faster than the guesses, or shuffles. */
    OVERTAKEN_CREDIT = 16 * GUESS_PRICE,
    BORROWED_CREDIT = 2 * GUESS_PRICE,
};

static size_t next_entry(const struct history_replay *replay, size_t at)
{
    return at + strlen(replay->text + at) + 1;
}

/* The cell of the entry with this path, or else the free one that it would get. */
static uint32_t *cell_of(const struct history_replay *replay, const char *path)
{
    for (uint64_t hash = hash_text(path, strlen(path));; hash++) {
        uint32_t *cell = &replay->cells[hash % replay->cell_count];
        if (!*cell || strcmp(replay->text + *cell, path) == 0)
            return cell;
    }
}

void history_replay_start(struct history_replay *replay, char *text, size_t size, bool is_borrowed)
{
    free(replay->text);
    free(replay->cells);
    *replay = (struct history_replay){.text = text,
                                      .size = size,
                                      .is_borrowed = is_borrowed,
                                      .credit = is_borrowed ? 0 : FIRST_CREDIT,
                                      .bytes = is_borrowed ? 0 : FIRST_BYTES};
    size_t count = 0;
    for (size_t at = 0; at < size; at = next_entry(replay, at))
        count++;
    replay->cell_count = count + count / 2 + 1;
    replay->cells = count ? calloc(replay->cell_count, sizeof *replay->cells) : NULL;
    for (size_t at = 0; replay->cells && at < size; at = next_entry(replay, at))
        *cell_of(replay, text + at + 1) = (uint32_t)at + 1;
}

bool history_replay_saw_use(struct history_replay *replay, const char *path, uint64_t size)
{
    uint32_t cell = replay->cells ? *cell_of(replay, path) : 0;
    if (!cell)
        return false;
    bool is_overtaken = cell > replay->at;
    replay->credit += !is_overtaken         ? HIT_CREDIT
                      : replay->is_borrowed ? BORROWED_CREDIT
                                            : OVERTAKEN_CREDIT;
    replay->bytes += 2 * (int64_t)max_u64(size, MIB);
    if (is_overtaken && replay->is_borrowed)
        replay->at = next_entry(replay, cell - 1);
    return true;
}

bool history_replay_guess(struct history_replay *replay, struct guess *guess)
{
    if (replay->at == replay->size || replay->credit < GUESS_PRICE || replay->bytes <= 0)
        return false;
    const char *entry = replay->text + replay->at;
    *guess = (struct guess){.extent = (enum extent)(entry[0] - '0'), .max_size = UINT64_MAX};
    memcpy(guess->path, entry + 1, strlen(entry));
    replay->at = next_entry(replay, replay->at);
    replay->credit -= GUESS_PRICE;
    return true;
}

void history_replay_spend(struct history_replay *replay, uint64_t bytes)
{
    replay->bytes -= (int64_t)bytes;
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
