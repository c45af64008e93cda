#include "cli/frozen.h"

#include "node/kernel.h"
#include "shm/frozen.h"
#include "sys/path.h"
#include "sys/raw.h"
#include "util/text.h"
#include "view/message.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DRAWN = 64 };

void frozen_say_unchecked(const char *dir, int error)
{
    say("%s is not taken as frozen in this run, as it cannot be checked: %s.", show(dir).text,
        error == -ETIMEDOUT ? "its storage does not answer" : strerror(-error));
}

void frozen_begin(const struct settings *settings, struct cache_context *cache_context)
{
    static struct frozen_verdict verdicts[RUN_FROZEN_DIRS];
    const struct string_list *dirs = &settings->frozen;
    if (!dirs->count)
        return;
    frozen_check(&cache_context->cache, cache_context->plan.mounts, cache_context->plan.rules,
                 dirs->items, dirs->count, verdicts);
    for (size_t i = 0; i < dirs->count; i++) {
        if (*verdicts[i].changed)
            say("%s has changed in spite of --frozen, so all in %s is checked anew.",
                show(verdicts[i].changed).text, show(dirs->items[i]).text);
        else if (verdicts[i].error)
            frozen_say_unchecked(dirs->items[i], verdicts[i].error);
    }
}

/* Draws an even sample of the real paths of the files that this run has had checked. Returns how
 * many it drew. */
static size_t draw_checked(const struct cache *cache, char paths[static DRAWN][SHORT_PATH_MAX])
{
    struct shm *shm = cache->shm;
    size_t count = 0;
    struct entry entry;
    for (uint32_t cursor = 0; table_next(shm, &names_table, &cursor, &entry);) {
        char path[SHORT_PATH_MAX];
        struct file file;
        handle_t name = entry_handle(entry);
        struct binding binding = name_binding(shm, name);
        if (binding.flags & NAME_FROZEN || binding.checked <= cache->run->started ||
            !name_was_used_after(shm, name, 0) || !name_path(shm, cache->run, name, path) ||
            !file_load(shm, binding.file, &file) || !file_path(&file, path))
            continue;
        size_t place = count < DRAWN ? count : hash_mix(0, count) % (count + 1);
        if (place < DRAWN)
            memcpy(paths[place], path, sizeof path);
        count++;
    }
    return min_u64(count, DRAWN);
}

static bool holds_most(const char *dir, char paths[][SHORT_PATH_MAX], size_t count)
{
    size_t held = 0;
    for (size_t i = 0; i < count; i++)
        held += path_below(paths[i], dir) != NULL;
    return held >= count - count / 4;
}

bool frozen_suggest(const struct cache *cache, char out[static SHORT_PATH_MAX])
{
    char paths[DRAWN][SHORT_PATH_MAX];
    size_t count = draw_checked(cache, paths);
    *out = '\0';
    for (size_t i = 0; i < count; i++) {
        char dir[SHORT_PATH_MAX];
        memcpy(dir, paths[i], sizeof dir);
        for (char *slash; (slash = strrchr(dir, '/')) && slash > dir + strlen(out);) {
            *slash = '\0';
            if (holds_most(dir, paths, count))
                memcpy(out, dir, sizeof dir);
        }
    }
    return *out;
}

/* The place need not exist yet. Its files are not known one by one, so it counts as a directory. */
void frozen_note_output(const struct cache *cache, const char *place)
{
    char start[PATH_MAX], real[PATH_MAX], path[2 * PATH_MAX];
    if (!cache->run || !cache->run->frozen.count)
        return;
    snprintf(start, sizeof start, "%s", place);
    for (char *slash; !realpath(*start ? start : "/", real) && (slash = strrchr(start, '/'));)
        *slash = '\0';
    snprintf(path, sizeof path, "%s%s", real, place + strlen(start));
    struct frozen_change change =
        frozen_change_of(cache->run, path, &(struct attrs){.mode = S_IFDIR});
    frozen_forget(cache->shm, cache->run, &change);
}

void frozen_note_writer(const struct cache *cache, int fd, const struct attrs *attrs)
{
    char path[PATH_MAX] = "";
    (void)kernel_link(path, sizeof path, "%s", fd_link(fd).text);
    struct frozen_change change = frozen_change_of(cache->run, *path ? path : NULL, attrs);
    frozen_forget(cache->shm, cache->run, &change);
}
