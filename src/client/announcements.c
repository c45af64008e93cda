#include "client/announcements.h"

#include "client/channels.h"
#include "client/habits.h"
#include "client/paths.h"
#include "client/pending_fds.h"
#include "client/sqlite.h"
#include "shm/external.h"
#include "shm/processes.h"
#include "shm/proxies.h"
#include <errno.h>

/* The descriptors that may hold a lock which is not SQLite's. High numbers share the cells of low
 * ones. The thread that locks or closes a descriptor stores its cell. */
enum { LOCKER_CELLS = 1024 };
static atomic_bool lockers[LOCKER_CELLS];

static bool is_private(const char *path)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        if (path_is_own(session.write_back, path, (size_t)(end - path)))
            return !write_back_dir_of(session.write_back, path);
    }
    return false;
}

bool path_announces(const char *path, mode_t mode)
{
    return !S_ISCHR(mode) && !is_log_name(path) && !is_private(path) &&
           !path_below(path, "/proc") && !path_below(path, "/sys");
}

/* An eventfd and the like have no path. */
__attribute__((noinline)) static bool file_announces(int fd, const struct attrs *attrs)
{
    char path[SHORT_PATH_MAX];
    int status = attrs->nlink ? path_from_fd(fd, path) : -ENOENT;
    return status == 0 ? path_announces(path, attrs->mode) : status != -ENOENT;
}

void announce_to_proxies(void)
{
    if (has_proxies())
        proxies_recall(session.shm, session.run);
}

void announce_entry(const char *path)
{
    if (has_proxies() && path && !path_below(path, "/dev/shm") && !sqlite_owns_side_file(path))
        announce_to_proxies();
}

void announce_own_lock(int fd, bool takes)
{
    atomic_bool *is_locker = &lockers[(unsigned)fd % LOCKER_CELLS];
    if (takes ? atomic_exchange(is_locker, true) : *is_locker)
        announce_to_proxies();
}

/* A process without the library recalls no proxy before it writes. A data loader's workers pass
 * their batches through files in /dev/shm. */
__attribute__((noinline)) static bool may_lead_outside(int fd)
{
    const unsigned lack_library = 1U << OPAQUE_WITHOUT_LIBRARY | 1U << OPAQUE_SPAWNED;
    char path[SHORT_PATH_MAX];
    struct attrs attrs;
    if (attrs_of_fd(fd, &attrs) < 0)
        return false;
    if (S_ISFIFO(attrs.mode) || S_ISSOCK(attrs.mode))
        return !channel_is_own(fd, &attrs) ||
               run_is_opaque_for(session.shm, session.run, lack_library);
    return attrs.nlink && path_from_fd(fd, path) == 0 && strcmp(path, "/dev/null") != 0 &&
           !path_below(path, "/dev/shm") && !sqlite_is_wal_file(slot_of(fd));
}

int announce_write(int fd)
{
    struct attrs attrs;
    if (has_proxies() && may_lead_outside(fd))
        announce_to_proxies();
    if (!has_pending() || attrs_of_fd(fd, &attrs) < 0 ||
        write_back_is_log(session.write_back, attrs.id))
        return 0;
    if (!S_ISCHR(attrs.mode))
        note_contact();
    if (S_ISFIFO(attrs.mode) || S_ISSOCK(attrs.mode))
        return channel_is_own(fd, &attrs) ? 0 : drain(DRAIN_MESSAGE);
    return S_ISREG(attrs.mode) && file_announces(fd, &attrs) ? drain(DRAIN_OUTSIDE_FILE) : 0;
}

void announce_close(int fd)
{
    announce_own_lock(fd, false);
    if (fd >= 0 && fd < LOCKER_CELLS && lockers[fd] && !is_vfork_child())
        lockers[fd] = false;
    long flags =
        has_pending() || (has_proxies() && !slot_of(fd)) ? SYS(SYS_fcntl, fd, F_GETFL) : -1;
    if (flags >= 0 && fd_has_lock(fd))
        (void)drain(DRAIN_LOCK);
    else if (flags >= 0 && (flags & O_ACCMODE) != O_RDONLY)
        (void)announce_write(fd);
}

int announce_message(void)
{
    announce_to_proxies();
    return drain(DRAIN_MESSAGE);
}

void note_contact(void)
{
    if (has_pending())
        session.write_back->contacts++;
}

void announce_signal(pid_t pid)
{
    note_contact();
    if ((has_pending() || has_proxies()) && !process_is_in_run(session.shm, session.run, pid))
        (void)announce_message();
}

int announce_sync(int fd)
{
    if (!attached() || !session.write_back)
        return 0;

    int status = fd < 0 ? drain_all(DRAIN_SYNC) : pending_fd_revert_for(fd, DRAIN_SYNC);
    return status < 0 || fd < 0 ? status : drain(DRAIN_SYNC);
}

/* A lock for reading tells others nothing, and jobs take many on their inputs. */
int announce_lock(int fd, enum lock_action action, bool is_whole)
{
    if (!attached() || !session.write_back)
        return 0;
    if (is_whole && locks_are_habit() && pending_fd_lock(fd, action == LOCK_EXCLUDES))
        return LOCK_IS_LOCAL;

    int status = pending_fd_revert_for(fd, DRAIN_LOCK);
    pending_fds_catch_up();
    if (action == LOCK_EXCLUDES)
        fd_note_lock(fd);

    return status < 0 || !fd_has_lock(fd) ? status : drain(DRAIN_LOCK);
}
