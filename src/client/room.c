#include "client/room.h"

#include "client/maps.h"
#include "client/revert.h"
#include "shm/debug_log.h"
#include "shm/mappers.h"
#include "shm/room.h"
#include "shm/runs.h"
#include "sys/cleanup.h"
#include "sys/dir.h"
#include "sys/raw.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/statfs.h>

enum { SPARE = 16 * MIB, REMOVAL_TIMEOUT = 2 * SECOND };

/* The value of `evictions_in_use` when this process last reverted its evicted copies. Any thread
 * writes it. */
static _Atomic uint32_t evictions_seen;

void room_release_evicted(void)
{
    if (!has_joined() || evictions_seen == session.shm->quota.evictions_in_use || is_vfork_child())
        return;
    evictions_seen = session.shm->quota.evictions_in_use;
    for (int fd = 0; fd < fd_table_end; fd++)
        if (fd_table[fd].kind == SLOT_COPY &&
            file_is_dead(slot_held_file(&fd_table[fd], &(struct file){0})))
            (void)revert_to_origin(fd);
    maps_refresh();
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
           (device_kind_of(&file) != DEVICE_REMOTE && SYS(SYS_fstatfs, fd, &theirs) == 0 &&
            SYS(SYS_statfs, session.shm->copies, &ours) == 0 && ours.f_blocks == theirs.f_blocks);
}

/* Past a limit on the size of files, the next write would raise a signal. */
bool room_may_have_run_out(int fd)
{
    return (is_on_cache_disk(fd) || pending_fd_ino(fd)) && sys_file_size_limit() == RLIM_INFINITY;
}

/* Returns the bytes that it freed. A copy that a tree has a link to would free none, and stays. */
static uint64_t remove_copy(int dir, unsigned number, const char *name)
{
    struct key key;
    struct attrs attrs;
    if (!key_parse_entry(number, name, &key) ||
        attrs_get(dir, name, AT_SYMLINK_NOFOLLOW, &attrs) < 0 || attrs.nlink > 1 ||
        SYS(SYS_unlinkat, dir, name, 0) < 0)
        return 0;
    mappers_evict(session.shm, key, true);
    if (debug_log_is_on()) {
        char path[SHORT_PATH_MAX];
        struct file file;
        bool is_known =
            file_next_of_key(session.shm, key, &(uint32_t){0}, &file) && file_path(&file, path);
        debug_log_add("evict", ACTION_EVICT, REASON_CACHE_FULL, is_known ? path : name, 0);
    }
    return max_u64(attrs.blocks * 512, 1);
}

/* Removes copies from one subdirectory until `bytes` are free, and returns how many are. */
static uint64_t remove_from_subdir(int copies, unsigned number, uint64_t bytes)
{
    char subdir[KEY_DIR_TEXT + 1];
    key_dir_format(number, subdir);
    AUTO_CLOSE int fd = (int)SYS(SYS_openat, copies, subdir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct dir_reader dir = {.fd = fd};
    uint64_t freed = 0;
    for (const char *name; freed < bytes && (name = dir_reader_next(&dir));)
        freed += remove_copy(fd, number, name);
    if (freed)
        (void)SYS(SYS_unlinkat, copies, subdir, AT_REMOVEDIR);
    return freed;
}

/* Takes the copies as they come, and says whether any went. The helper corrects the count, as it
 * does for any copy that others delete. */
static bool remove_copies(uint64_t bytes)
{
    AUTO_CLOSE int copies = sys_open(session.shm->copies, O_PATH | O_DIRECTORY | O_CLOEXEC);
    uint64_t freed = 0;
    for (unsigned number = 0; copies >= 0 && number < KEY_DIRS && freed < bytes; number++)
        freed += remove_from_subdir(copies, number, bytes - freed);
    if (freed) {
        session.shm->quota.evictions_in_use++;
        session.shm->quota.count_is_high = true;
    }
    return freed > 0;
}

/* A copy that a helper is removing or writing to may have no name, and still hold its blocks. */
static void await_helpers(void)
{
    usec_t deadline = now() + REMOVAL_TIMEOUT;
    for (uint32_t slot = 0; slot < session.shm->slots_used; slot++) {
        const struct run *run = &session.shm->runs[slot];
        while (run->id && (run->helper.removing || run->helper.reserved) && now() < deadline &&
               run_has_helper(run, now()))
            sleep_briefly();
    }
}

/* No room is made for what the whole disk could not hold. */
static bool could_fit(int fd, uint64_t bytes)
{
    struct statfs disk = {0};
    return SYS(SYS_fstatfs, fd, &disk) == 0 &&
           bytes / max_u64((uint64_t)disk.f_bsize, 1) < disk.f_blocks;
}

bool room_make(int fd, int status, uint64_t bytes, unsigned *tries)
{
    if ((status != -ENOSPC && status != -EDQUOT) || !is_on_cache_disk(fd) || !could_fit(fd, bytes))
        return false;
    room_ask(session.shm, bytes + SPARE);
    bool removed = remove_copies(bytes + SPARE);
    if (!removed && (*tries)++ > 0)
        return false;
    if (!removed)
        await_helpers();
    room_release_evicted();
    return true;
}
