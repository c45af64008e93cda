#include "preload/room.h"

#include "board/mappers.h"
#include "board/room.h"
#include "board/runs.h"
#include "board/sys.h"
#include "preload/goback.h"
#include "preload/maps.h"

#include <dirent.h>
#include <errno.h>
#include <sys/resource.h>
#include <sys/statfs.h>

enum { SPARE = 16 * MIB, REMOVAL_PATIENCE = 2 * SECOND };

static _Atomic uint32_t heeded; /* the board's `evictions_in_use` when we last let go */

static void let_go_of_evicted(void)
{
    heeded = session.board->evictions_in_use;
    for (int fd = 0; fd < table_end; fd++)
        if (table[fd].kind == SLOT_COPY && file_at(session.board, table[fd].file)->dead)
            (void)go_back(fd);
    maps_refresh();
}

void room_heed(void)
{
    if (session.state >= SESSION_ESTRANGED && heeded != session.board->evictions_in_use &&
        !is_guest())
        let_go_of_evicted();
}

/* Overlays and subvolumes give one disk many device numbers, so its size counts too. */
static bool is_on_cache_disk(int fd)
{
    struct attrs file, cache;
    struct statfs ours = {0}, theirs = {0};
    if (!attached() || attrs_of_fd(fd, &file) < 0 || !S_ISREG(file.mode) ||
        attrs_get(AT_FDCWD, session.board->copies, STATX_CACHED, &cache) < 0)
        return false;
    return file.id.dev == cache.id.dev ||
           (run_device_kind(session.run, file.id.dev) != DEVICE_REMOTE &&
            SYS(SYS_fstatfs, fd, &theirs) == 0 &&
            SYS(SYS_statfs, session.board->copies, &ours) == 0 && ours.f_blocks == theirs.f_blocks);
}

/* Past a limit on the size of files, the next write would raise a signal. */
bool room_may_have_run_out(int fd)
{
    struct rlimit limit = {0};
    return is_on_cache_disk(fd) && SYS(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) == 0 &&
           limit.rlim_cur == RLIM_INFINITY;
}

/* Returns the bytes that it took. One that a tree has a link to would free none. */
static uint64_t remove_copy(int folder, const char *name)
{
    struct key key;
    struct attrs attrs;
    if (!key_parse(name, &key) || attrs_get(folder, name, AT_SYMLINK_NOFOLLOW, &attrs) < 0 ||
        attrs.nlink > 1 || SYS(SYS_unlinkat, folder, name, 0) < 0)
        return 0;
    mappers_evict(session.board, key, true);
    return max_u64(attrs.blocks * 512, 1);
}

/* In the folder's order. The helper corrects the count, as for any copy that others delete. */
static bool remove_copies(uint64_t bytes)
{
    _Alignas(struct dirent64) char entries[1024] = {0};
    int folder = sys_open(session.board->copies, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    uint64_t freed = 0;
    for (long got;
         freed < bytes && (got = SYS(SYS_getdents64, folder, entries, sizeof entries)) > 0;)
        for (long at = 0; freed < bytes && at < got;
             at += ((const struct dirent64 *)(const void *)(entries + at))->d_reclen)
            freed += remove_copy(folder, entries + at + offsetof(struct dirent64, d_name));
    sys_close(folder);
    if (freed) {
        session.board->evictions_in_use++;
        session.board->count_is_high = true;
    }
    return freed > 0;
}

/* A copy that a helper is removing, or writing to, has lost its name before its blocks. */
static void await_helpers(void)
{
    uint64_t deadline = now() + REMOVAL_PATIENCE;
    for (uint32_t slot = 0; slot < session.board->slots_used; slot++) {
        const struct run *run = &session.board->runs[slot];
        while (run->ticket && (run->removing || run->reserved) && now() < deadline &&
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
    room_ask(session.board, bytes + SPARE);
    bool removed = remove_copies(bytes + SPARE);
    if (!removed && (*tries)++ > 0)
        return false;
    if (!removed)
        await_helpers();
    room_heed();
    return true;
}
