#include "cache/place.h"

#include "node/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    MIN_CAPACITY = 1 << 12,
    SHM_SHARE = 12,   /* the shared index may take one part in this many of the job's memory */
    CACHE_SHARE = 10, /* and so may a cache in RAM */
};

static const uint64_t max_reserve = UINT64_C(20000000000);

/* The slots for runs take address space, but hardly any memory, since few are ever used. */
uint32_t place_shm_capacity(uint64_t memory)
{
    struct rlimit addresses = {RLIM_INFINITY, RLIM_INFINITY};
    (void)getrlimit(RLIMIT_AS, &addresses);
    uint32_t capacity = SHM_MAX_FILES;
    while (capacity > MIN_CAPACITY &&
           (shm_size(capacity) - sizeof(struct shm) > memory / SHM_SHARE ||
            shm_size(capacity) > addresses.rlim_cur / SHM_SHARE))
        capacity /= 2;
    return capacity;
}

static void list_dirs(const struct mounts *mounts, struct string_list *dirs)
{
    static struct scratch found[SCRATCH_MAX];
    for (size_t i = 0, count = scratch_find(mounts, found); i < count; i++)
        (void)string_list_addf(dirs, "%s/hither-%u", found[i].path, (unsigned)geteuid());
}

void place_list_defaults(struct string_list *dirs)
{
    struct mounts *mounts;
    if (mounts_read(NULL, &mounts) < 0)
        return;
    list_dirs(mounts, dirs);
    mounts_free(mounts);
}

int place_open_default(const struct mounts *mounts, uint32_t capacity, struct cache *out)
{
    struct string_list dirs = {0};
    int error = -ENOENT;
    list_dirs(mounts, &dirs);
    for (size_t i = 0; i < dirs.count && error; i++) {
        int status = cache_open(dirs.items[i], capacity, out);
        if (status == 0 || i == 0)
            error = status;
    }
    string_list_clear(&dirs);
    return error;
}

int place_beside_cache(const char *dir, const char *name, char out[static PATH_MAX])
{
    struct string_list dirs = {0};
    char real[PATH_MAX];
    int fd = -ENOENT;
    *out = '\0';
    if (dir)
        (void)string_list_add(&dirs, dir);
    else
        place_list_defaults(&dirs);
    for (size_t i = 0; i < dirs.count && fd < 0; i++)
        fd = cache_open_part(dirs.items[i], name, real);
    string_list_clear(&dirs);
    if (fd < 0)
        return fd;
    close(fd);
    return snprintf(out, PATH_MAX, "%s/%s", real, name) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

struct cache_limits place_default_limits(const struct space *space, uint64_t memory)
{
    return (struct cache_limits){
        .size = space->in_memory ? memory / CACHE_SHARE : QUOTA_HALF_OF_ROOM,
        .reserve = min_u64(space->total / 10, max_reserve),
        .space = space,
    };
}

/* Cuts `path` back to the nearest directory that exists, and opens that. */
static int open_nearest(char *path, char real[static PATH_MAX])
{
    while (!realpath(path, real)) {
        char *slash = strrchr(path, '/');
        if (!slash || !slash[1])
            return -ENOENT;
        slash[slash == path] = '\0';
    }
    return open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

uint64_t place_expected_room(const char *dir, uint64_t size, uint64_t reserve, uint64_t memory)
{
    AUTO_MOUNTS struct mounts *mounts = NULL;
    AUTO(string_list_clear) struct string_list dirs = {0};
    char real[PATH_MAX];
    struct space space;
    if (mounts_read(NULL, &mounts) < 0)
        return 0;
    if (dir)
        (void)string_list_add(&dirs, dir);
    else
        list_dirs(mounts, &dirs);
    AUTO_CLOSE int fd = dirs.count ? open_nearest(dirs.items[0], real) : -1;
    if (fd < 0)
        return 0;
    space_find(mounts, real, fd, &space);
    struct cache_limits limits = place_default_limits(&space, memory);
    uint64_t free_bytes = min_u64(space_shown(fd), space_hidden(&space, fd, 0));
    if (size == UINT64_MAX && !dir && scratch_limit_is_unknown(&space.scratch_limit))
        return 0;
    if (size == UINT64_MAX)
        size = limits.size == QUOTA_HALF_OF_ROOM ? free_bytes / 2 : limits.size;
    return min_u64(size, free_bytes -
                             min_u64(free_bytes, reserve == UINT64_MAX ? limits.reserve : reserve));
}
