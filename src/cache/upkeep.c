#include "cache/upkeep.h"

#include "cache/trees.h"
#include "util/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static enum verdict check_version(const struct listed *item)
{
    struct attrs now;
    int error = attrs_fresh(item->path, true, true, &now);
    if (error)
        return error == -ENOENT || error == -ENOTDIR ? VERDICT_OUTDATED : VERDICT_UNREADABLE;
    return now.size == item->size && same_stamp(now.mtime, item->mtime) &&
                   same_stamp(now.ctime, item->ctime)
               ? VERDICT_SOUND
               : VERDICT_OUTDATED;
}

/* Both are read anew, since it is the disk and the server that are in doubt. */
static enum verdict compare(int copy, int original, uint64_t size)
{
    char *buffers = malloc((size_t)2 * MIB);
    enum verdict verdict = buffers ? VERDICT_SOUND : VERDICT_UNREADABLE;
    (void)posix_fadvise(copy, 0, 0, POSIX_FADV_DONTNEED);
    (void)posix_fadvise(original, 0, 0, POSIX_FADV_DONTNEED);
    for (uint64_t offset = 0; verdict == VERDICT_SOUND && offset < size; offset += MIB) {
        size_t piece = min_u64(MIB, size - offset);
        if (read_fully(original, buffers, piece) != (ssize_t)piece)
            verdict = VERDICT_UNREADABLE;
        else if (read_fully(copy, buffers + MIB, piece) != (ssize_t)piece ||
                 memcmp(buffers, buffers + MIB, piece) != 0)
            verdict = VERDICT_DAMAGED;
    }
    free(buffers);
    return verdict;
}

enum verdict upkeep_verify(struct cache *cache, struct quota *quota, const struct listed *item)
{
    char name[KEY_TEXT + 1];
    key_format(item->key, name);
    enum verdict verdict = check_version(item);
    int copy = verdict != VERDICT_SOUND || !item->is_whole
                   ? -1
                   : openat(cache->copies, name, O_RDONLY | O_NOATIME | O_NOFOLLOW | O_CLOEXEC);
    int original = copy < 0 ? -1 : open(item->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (verdict == VERDICT_SOUND)
        verdict = copy < 0       ? VERDICT_PARTIAL
                  : original < 0 ? VERDICT_UNREADABLE
                                 : compare(copy, original, item->size);
    if (original >= 0 && verdict != VERDICT_SOUND && check_version(item) == VERDICT_OUTDATED)
        verdict = VERDICT_OUTDATED; /* it changed meanwhile */
    close_open(&copy);
    close_open(&original);
    if (verdict == VERDICT_OUTDATED || verdict == VERDICT_DAMAGED)
        (void)quota_remove(quota, item->key, NULL);
    return verdict;
}

int upkeep_clear_all(struct cache *cache, struct quota *quota, uint64_t *files, uint64_t *bytes)
{
    int error = 0;
    DIR *dir = opendir(cache->shm->copies);
    if (!dir)
        return -errno;
    for (const struct dirent *entry; !error && (entry = readdir(dir));) {
        struct key key;
        struct stat st;
        if (!key_parse(entry->d_name, &key) || entry->d_name[KEY_TEXT] || trees_hold(cache, key) ||
            fstatat(cache->copies, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        error = quota_remove(quota, key, NULL);
        *files += !error;
        *bytes += error ? 0 : min_u64((uint64_t)st.st_size, (uint64_t)st.st_blocks * 512);
    }
    closedir(dir);
    return error;
}
