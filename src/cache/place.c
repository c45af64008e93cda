#include "cache/place.h"

#include "node/scratch.h"

#include <errno.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { MIN_CAPACITY = 1 << 12, BOARD_SHARE = 12, CACHE_SHARE = 10 };

static const uint64_t max_reserve = UINT64_C(20000000000);

uint32_t place_board_capacity(uint64_t memory)
{
    struct rlimit addresses;
    if (getrlimit(RLIMIT_AS, &addresses) == 0)
        memory = min_u64(memory, addresses.rlim_cur);
    uint32_t capacity = BOARD_MAX_FILES;
    while (capacity > MIN_CAPACITY && board_size(capacity) > memory / BOARD_SHARE)
        capacity /= 2;
    return capacity;
}

int place_open_default(const struct mounts *mounts, uint32_t capacity, struct cache *out)
{
    static struct scratch found[SCRATCH_MAX];
    int first_error = -ENOENT;
    for (size_t i = 0, count = scratch_find(mounts, found); i < count; i++) {
        char folder[PATH_MAX + 32];
        snprintf(folder, sizeof folder, "%.*s/hither-%u", PATH_MAX, found[i].path,
                 (unsigned)geteuid());
        int status = cache_open(folder, capacity, out);
        if (status == 0)
            return 0;
        if (i == 0)
            first_error = status;
    }
    return first_error;
}

bool place_in_memory(const struct cache *cache, const struct mounts *mounts)
{
    const struct mount *mount = mounts_find(mounts, cache->folder);
    return mount && mount->kind == MOUNT_MEMORY;
}

struct cache_limits place_default_limits(const struct cache *cache, bool in_memory, uint64_t memory)
{
    struct statvfs disk;
    uint64_t total =
        fstatvfs(cache->copies, &disk) == 0 ? (uint64_t)disk.f_blocks * disk.f_frsize : 0;
    return (struct cache_limits){
        .size = in_memory ? memory / CACHE_SHARE : QUOTA_HALF_OF_ROOM,
        .reserve = min_u64(total / 10, max_reserve),
    };
}
