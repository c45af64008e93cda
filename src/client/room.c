#include "client/room.h"

#include "client/maps.h"
#include "client/revert.h"
#include "shm/mappers.h"
#include "shm/room.h"
#include "shm/runs.h"
#include "sys/raw.h"

#include <dirent.h>
#include <errno.h>
#include <sys/resource.h>
#include <sys/statfs.h>

enum { SPARE = 16 * MIB, REMOVAL_PATIENCE = 2 * SECOND };

static _Atomic uint32_t heeded; /* the shared index's `evictions_in_use` when we last let go */

static void let_go_of_evicted(void)
{
    heeded = session.shm->evictions_in_use;
    for (int fd = 0; fd < fd_table_end; fd++)
        if (fd_table[fd].kind == SLOT_COPY && file_at(session.shm, fd_table[fd].file)->dead)
            (void)revert_to_origin(fd);
    maps_refresh();
}

void room_heed(void)
{
    if (session.state >= SESSION_UNSERVED && heeded != session.shm->evictions_in_use &&
        !is_vfork_child())
        let_go_of_evicted();
}

/* Overlays and subvolumes give one disk many device numbers, so its size counts too. */
static bool is_on_cache_disk(int fd)
{
    struct attrs file, cache;
    struct statfs ours = {0}, theirs = {0};
    if (!attached() || attrs_of_fd(fd, &file) < 0 || !S_ISREG(file.mode) ||
        attrs_get(AT_FDCWD, session.shm->copies, STATX_CACHED, &cache) < 0)
        return false;
    return file.id.dev == cache.id.dev ||
           (run_device_kind(session.run, file.id.dev) != DEVICE_REMOTE &&
            SYS(SYS_fstatfs, fd, &theirs) == 0 &&
            SYS(SYS_statfs, session.shm->copies, &ours) == 0 && ours.f_blocks == theirs.f_blocks);
}

/* Past a limit on the size of files, the next write would raise a signal. */
bool room_may_have_run_out(int fd)
{
    struct rlimit limit = {0};
    return is_on_cache_disk(fd) && SYS(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) == 0 &&
           limit.rlim_cur == RLIM_INFINITY;
}

/* Returns the bytes that it took. One that a tree has a link to would free none. */
static uint64_t remove_copy(int dir, const char *name)
{
    struct key key;
    struct attrs attrs;
    if (!key_parse(name, &key) || attrs_get(dir, name, AT_SYMLINK_NOFOLLOW, &attrs) < 0 ||
        attrs.nlink > 1 || SYS(SYS_unlinkat, dir, name, 0) < 0)
        return 0;
    mappers_evict(session.shm, key, true);
    return max_u64(attrs.blocks * 512, 1);
}

/* In the directory's order. The helper corrects the count, as for any copy that others delete. */
static bool remove_copies(uint64_t bytes)
{
    _Alignas(struct dirent64) char entries[1024] = {0};
    int dir = sys_open(session.shm->copies, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return false;
    uint64_t freed = 0;
    for (long got; freed < bytes && (got = SYS(SYS_getdents64, dir, entries, sizeof entries)) > 0;)
        for (long at = 0; freed < bytes && at < got;
             at += ((const struct dirent64 *)(const void *)(entries + at))->d_reclen)
            freed += remove_copy(dir, entries + at + offsetof(struct dirent64, d_name));
    sys_close(dir);
    if (freed) {
        session.shm->evictions_in_use++;
        session.shm->count_is_high = true;
    }
    return freed > 0;
}

/* A copy that a helper is removing, or writing to, has lost its name before its blocks. */
static void await_helpers(void)
{
    uint64_t deadline = now() + REMOVAL_PATIENCE;
    for (uint32_t slot = 0; slot < session.shm->slots_used; slot++) {
        const struct run *run = &session.shm->runs[slot];
        while (run->run_id && (run->removing || run->reserved) && now() < deadline &&
               run_has_helper(run, now()))
            nap();
    }
}

/* No room is made for what the whole disk could not hold. */
static bool could_fit(int fd, uint64_t bytes)
{
    struct statfs disk = {0};
    return SYS(SYS_fstatfs, fd, &disk) == 0 &&
           bytes / max_u64((uint64_t)disk.f_bsize, 1) < disk.f_blocks;
}

bool room_make(int fd, int error, uint64_t bytes, unsigned *tries)
{
    if ((error != ENOSPC && error != EDQUOT) || !is_on_cache_disk(fd) || !could_fit(fd, bytes))
        return false;
    room_ask(session.shm, bytes + SPARE);
    bool removed = remove_copies(bytes + SPARE);
    if (!removed && (*tries)++ > 0)
        return false;
    if (!removed)
        await_helpers();
    room_heed();
    return true;
}
