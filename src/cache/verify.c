#include "cache/verify.h"

#include "cache/trees.h"
#include "util/cleanup.h"
#include "util/files.h"

#include <fcntl.h>

static enum integrity check_version(const struct catalog_entry *item)
{
    struct attrs now;
    int error = attrs_fresh(item->path, true, true, &now);
    if (error)
        return error == -ENOENT || error == -ENOTDIR ? INTEGRITY_OUTDATED : INTEGRITY_UNREADABLE;
    return now.size == item->size && same_file_time(now.mtime, item->mtime) &&
                   same_file_time(now.ctime, item->ctime)
               ? INTEGRITY_SOUND
               : INTEGRITY_OUTDATED;
}

/* Both are read past the page cache, since it is the disk and the server that are in doubt. */
static enum integrity compare(const struct cache *cache, const struct catalog_entry *item)
{
    AUTO_CLOSE int copy = openat(cache->copies, copy_name(item->key).text,
                                 O_RDONLY | O_NOATIME | O_NOFOLLOW | O_CLOEXEC);
    if (copy < 0)
        return INTEGRITY_PARTIAL;
    AUTO_CLOSE int original = open(item->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (original < 0)
        return INTEGRITY_UNREADABLE;
    AUTO_FREE char *buffers = malloc((size_t)2 * MIB);
    enum integrity result = buffers ? INTEGRITY_SOUND : INTEGRITY_UNREADABLE;
    (void)posix_fadvise(copy, 0, 0, POSIX_FADV_DONTNEED);
    (void)posix_fadvise(original, 0, 0, POSIX_FADV_DONTNEED);
    for (uint64_t offset = 0; result == INTEGRITY_SOUND && offset < item->size; offset += MIB) {
        size_t piece = min_u64(MIB, item->size - offset);
        if (read_fully(original, buffers, piece) != (ssize_t)piece)
            result = INTEGRITY_UNREADABLE;
        else if (read_fully(copy, buffers + MIB, piece) != (ssize_t)piece ||
                 memcmp(buffers, buffers + MIB, piece) != 0)
            result = INTEGRITY_DAMAGED;
    }
    bool changed_meanwhile = result != INTEGRITY_SOUND && check_version(item) == INTEGRITY_OUTDATED;
    return changed_meanwhile ? INTEGRITY_OUTDATED : result;
}

enum integrity cache_verify(struct cache *cache, struct quota *quota,
                            const struct catalog_entry *item)
{
    enum integrity result = check_version(item);
    if (result == INTEGRITY_SOUND)
        result = item->is_whole ? compare(cache, item) : INTEGRITY_PARTIAL;
    if (result == INTEGRITY_OUTDATED || result == INTEGRITY_DAMAGED)
        (void)quota_remove(quota, item->key, NULL);
    return result;
}

struct clearing {
    const struct cache *cache;
    struct quota *quota;
    uint64_t files, bytes;
};

static int clear_copy(void *context, struct key key, const struct stat *st)
{
    struct clearing *clearing = context;
    if (trees_hold(clearing->cache, key))
        return 0;
    int error = quota_remove(clearing->quota, key, NULL);
    if (error)
        return error;
    clearing->files++;
    clearing->bytes += min_u64((uint64_t)st->st_size, (uint64_t)st->st_blocks * 512);
    return 0;
}

int cache_clear_all(struct cache *cache, struct quota *quota, uint64_t *files, uint64_t *bytes)
{
    struct clearing clearing = {.cache = cache, .quota = quota};
    int error = cache_walk(cache, clear_copy, &clearing, &(uint64_t){0});
    *files += clearing.files;
    *bytes += clearing.bytes;
    return error;
}
