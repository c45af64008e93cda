#include "client/maps.h"

#include "client/external.h"
#include "client/mapped_files.h"
#include "client/remap.h"
#include "client/revert.h"
#include "client/signals.h"
#include "shm/mappers.h"
#include "sys/raw.h"

#include <errno.h>

/* A process with more mapped files than this checks at most one of them a millisecond. */
enum { FEW = 8 };

enum { HALT_SLICE = 20 * MILLISECOND, HALT_TIMEOUT = 300 * MILLISECOND };

static atomic_bool any_mapped;

/* Any thread writes these, sequentially consistent; `writes_seen` only under the origin lock. */
static struct mapper *_Atomic mapper; /* this process's entry, if it takes the signal */
static _Atomic uint32_t writes_seen;  /* the shared index's count, as of the last refresh */
static _Atomic usec_t client_agreed;  /* when the last check of all mapped files began */

static _Atomic long
    halted_by; /* the thread for which the others wait, under the origin lock, or 0 */

static _Thread_local _Atomic unsigned signals_taken;

static void register_mapper(uint64_t files)
{
    if (signal_borrow())
        mapper = mapper_add(session.run, session.pid, files, writes_seen);
}

/* The flag goes first. A writer kills the record and then looks for the flag, and the caller looks
 * at the record afterwards, so one sees the other. */
bool maps_note(const struct file *file, int fd, bool may_map)
{
    uint64_t bit = mapper_bit(file);
    if (!mapped_add(file, fd, may_map))
        return false;
    if (!atomic_exchange(&any_mapped, true) && !is_vfork_child())
        register_mapper(bit);
    struct mapper *entry = mapper;
    if (entry)
        entry->files |= bit;
    (void)file_set_flags(file, FILE_MAPPED);
    return true;
}

bool maps_exist(void)
{
    return any_mapped;
}

static bool is_mapped_at(uint32_t place, handle_t id, struct file *out)
{
    uint32_t found = place;
    return mapped_find(NULL, &found, out) && found == place && out->id == id;
}

/* The file is removed under the origin lock, so whoever takes that later and finds it gone also
 * finds the work done. Returns 0, or -EMFILE if the work must wait for a spare descriptor. */
__attribute__((noinline)) static int revert(uint32_t place, handle_t id)
{
    char path[SHORT_PATH_MAX];
    struct file file;
    AUTO_RELEASE bool taken = origin_lock();
    if (!is_mapped_at(place, id, &file))
        return 0;
    (void)mapped_path(place, path);
    revert_inode(file.attrs.id);
    if (remap_file(&file, path) == -EMFILE)
        return -EMFILE;
    if (is_mapped_at(place, id, &file))
        mapped_remove(place);
    return 0;
}

/* Reverts the versions that are shorter than `size`: of the inode, or of all if that is NULL. */
static void revert_below(const struct inode_id *id, uint64_t size)
{
    struct file file;
    for (uint32_t place = 0; mapped_find(id, &place, &file); place++)
        if (file.attrs.size < size)
            (void)revert(place, file.id);
}

void maps_revert(struct inode_id id)
{
    revert_below(&id, UINT64_MAX);
}

void maps_revert_shorter(const struct attrs *seen)
{
    revert_below(&seen->id, seen->size);
}

/* Whether this process has a map of an outdated version of the inode. */
static bool maps_are_behind(struct inode_id id)
{
    struct file file;
    for (uint32_t place = 0; mapped_find(&id, &place, &file); place++)
        if (file_is_dead(&file))
            return true;
    return false;
}

void maps_catch_up(int fd, struct inode_id id)
{
    struct attrs seen;
    if (maps_are_behind(id) && attrs_get(fd, "", AT_EMPTY_PATH, &seen) == 0)
        maps_revert_shorter(&seen);
}

void maps_revert_all(void)
{
    revert_below(NULL, UINT64_MAX);
}

static bool is_check_due(void)
{
    usec_t last = client_agreed;
    uint32_t count = mapped_count();
    if (count > FEW && now() < last + (usec_t)count * MILLISECOND)
        return false;
    return last <= last_external_input() ||
           !check_counts(session.shm, session.run, last,
                         max_u64(session.run->config.recheck, SECOND));
}

/* Compares each mapped file with the client's attributes, to find writers outside of any run. */
__attribute__((noinline)) static void check_mapped_files(void)
{
    usec_t began = shm_begin_check(session.shm);
    struct file file;
    for (uint32_t place = 0; mapped_find(NULL, &place, &file); place++) {
        char path[SHORT_PATH_MAX];
        struct attrs seen;
        usec_t checked = file_checked(&file);
        entry_touch(file.entry, 2); /* no wrapper sees a map being used */
        if (max_u64(checked, client_agreed) > last_external_input() &&
            check_counts(session.shm, session.run, checked, session.run->config.recheck))
            continue;
        if (attrs_of_client(AT_FDCWD, mapped_path(place, path), AT_SYMLINK_NOFOLLOW, &seen) == 0 &&
            same_inode(seen.id, file.attrs.id))
            (void)file_agrees(&file, &seen);
    }
    atomic_raise(&client_agreed, began);
}

static void revert_written(void)
{
    if (writes_seen == session.shm->writes)
        return;
    AUTO_RELEASE bool taken = origin_lock();
    uint32_t writes = session.shm->writes;
    bool are_done = true;
    struct file file;
    for (uint32_t place = 0; mapped_find(NULL, &place, &file); place++)
        if (file_flags(&file) & (FILE_WRITTEN | FILE_EVICTED))
            are_done &= revert(place, file.id) == 0;
    if (are_done)
        writes_seen = writes;
    struct mapper *entry = mapper;
    if (entry && entry->pid == session.pid)
        entry->writes_seen = writes;
}

/* Two passes in a row rule out a thread that was made, or woke up, during the first. */
bool maps_halt_other_threads(void)
{
    if (is_only_thread())
        return true;
    if (!mapper || is_vfork_child())
        return false;
    halted_by = SYS(SYS_gettid);
    int passes = 0;
    for (usec_t deadline = now() + HALT_TIMEOUT; passes < 2 && now() < deadline; sleep_briefly())
        passes = mappers_signal_other_threads() ? passes + 1 : 0;
    return passes == 2;
}

void maps_resume_other_threads(void)
{
    halted_by = 0;
}

/* It sleeps in the way that mappers_signal_other_threads looks for. */
static void wait_while_halted(void)
{
    struct timespec slice = usec_to_timespec(HALT_SLICE);
    for (long by; (by = halted_by) && by != SYS(SYS_gettid) && !is_vfork_child();)
        (void)SYS(SYS_nanosleep, &slice, NULL);
}

void maps_refresh(void)
{
    if (!any_mapped)
        return;
    wait_while_halted();
    if (mapped_count() && is_check_due())
        check_mapped_files();
    revert_written();
}

void maps_on_signal(int number)
{
    (void)number;
    signals_taken++;
    wait_while_halted();
    if (attached() && !is_vfork_child())
        revert_written();
}

unsigned maps_signals_taken(void)
{
    return signals_taken;
}

void maps_give_up_signal(void)
{
    if (any_mapped && !is_vfork_child() && atomic_exchange(&mapper, NULL))
        mapper_remove(session.run, session.pid);
}

void maps_forked(void)
{
    halted_by = 0;
    const struct mapper *parent = atomic_exchange(&mapper, NULL);
    if (parent && mapped_count()) {
        register_mapper(parent->pid == SYS(SYS_getppid) ? parent->files : UINT64_MAX);
        revert_written();
    } else if (!mapped_count()) {
        any_mapped = false;
    }
}
