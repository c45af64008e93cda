#include "prefetch/proxy.h"

#include "fetch/sqlite_lmdb.h"
#include "shm/debug_log.h"
#include "shm/names.h"
#include "sys/cleanup.h"
#include "sys/locks.h"
#include "sys/proc.h"
#include "sys/raw.h"
#include "sys/sqlite_format.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

enum {
    TICK = 10 * MILLISECOND,
    POLL_PAUSE = 100 * MILLISECOND,
    MOST_TRIES = 32, /* for a lock, while the job's own connections come and go */

    /* A proxy takes about as many requests as this many transactions save. */
    USEFUL_LOANS = 8,
    FIRST_PAUSE = 100 * MILLISECOND,
    LONGEST_PAUSE = 8 * SECOND,
};

/* One proxy at work. */
struct holder {
    struct shm *shm;
    struct run *run;
    struct proxy *proxy;
    char path[SHORT_PATH_MAX];
    int database, wal_index; /* the second is -1 with a rollback journal */
    usec_t idle;
};

struct side_path {
    char text[SHORT_PATH_MAX + 16];
};

static struct side_path side_path(const struct holder *holder, enum sqlite_side_file kind)
{
    struct side_path path;
    snprintf(path.text, sizeof path.text, "%s%s", holder->path, sqlite_suffix(kind));
    return path;
}

/* This stands in for sys_close, which would tell a sanitizer that the number is the process's. */
static void close_if_open(int *fd)
{
    if (*fd >= 0)
        (void)SYS(SYS_close, *fd);
    *fd = -1;
}

/* Gives the thread an empty table of descriptors, and so locks of its own. Containers may refuse
 * unshare, and older kernels lack the other way. */
static bool take_own_table(void)
{
    enum { RANGE_UNSHARE = 2, MOST_INHERITED = 4096 };
    if (SYS(NR_CLOSE_RANGE, 0, UINT_MAX, RANGE_UNSHARE) == 0)
        return true;
    if (SYS(SYS_unshare, CLONE_FILES) < 0)
        return false;
    for (int fd = 0; fd < MOST_INHERITED; fd++)
        (void)SYS(SYS_close, fd);
    return true;
}

static bool is_wanted(const struct holder *holder)
{
    return !holder->proxy->is_recalled && !holder->run->finishing;
}

/* Makes an attempt until it succeeds, or is no longer worth it. */
static bool persist(struct holder *holder, bool (*attempt)(struct holder *))
{
    for (int tries = 0; tries < MOST_TRIES && is_wanted(holder); tries++) {
        if (attempt(holder))
            return true;
        (void)futex_wait(&holder->proxy->is_recalled, false, MILLISECOND);
    }
    return false;
}

/* A writer that waits for the readers to end holds the pending byte, and no new one may begin. */
static bool take_shared_lock(struct holder *holder)
{
    usec_t began = shm_now(holder->shm);
    if (lock_set(holder->database, F_RDLCK, SQLITE_PENDING, 1) < 0)
        return false;
    holder->idle = proxy_idle_limit(shm_now(holder->shm) - began);
    bool has_it = lock_set(holder->database, F_RDLCK, SQLITE_SHARED, SQLITE_SHARED_LENGTH) == 0;
    return lock_set(holder->database, F_UNLCK, SQLITE_PENDING, 1) == 0 && has_it;
}

/* A WAL index is valid only while some connection has it in use, so one must be there to join. */
static bool join_wal_index(struct holder *holder)
{
    if (holder->wal_index < 0)
        holder->wal_index = sys_open(side_path(holder, SQLITE_SHM).text, O_RDONLY | O_CLOEXEC);
    return holder->wal_index >= 0 &&
           lock_against(holder->wal_index, F_WRLCK, WAL_IN_USE, 1) == F_RDLCK &&
           lock_set(holder->wal_index, F_RDLCK, WAL_IN_USE, 1) == 0 &&
           lock_set(holder->wal_index, F_RDLCK, WAL_READER, 1) == 0;
}

static bool wal_is_empty(const struct holder *holder)
{
    struct attrs attrs;
    return attrs_fresh(side_path(holder, SQLITE_WAL).text, false, true, &attrs) == 0 && !attrs.size;
}

static bool finds_no_writer(struct holder *holder)
{
    usec_t began = shm_begin_check(holder->shm);
    if (holder->wal_index >= 0 ? !wal_is_empty(holder)
                               : lock_against(holder->database, F_RDLCK, SQLITE_PENDING,
                                              SQLITE_SHARED - SQLITE_PENDING) != F_UNLCK)
        return false;
    holder->proxy->polled = began;
    return true;
}

static bool is_database(const struct holder *holder, const struct attrs *attrs)
{
    return hash_inode(attrs->id) == holder->proxy->database;
}

/* It is opened for writing if it may be, since only then can the side files be removed. */
static bool open_database(struct holder *holder)
{
    struct attrs attrs;
    if (!name_path(holder->shm, holder->run, holder->proxy->name, holder->path) ||
        attrs_get(AT_FDCWD, holder->path, STATX_CACHED, &attrs) < 0 || !is_database(holder, &attrs))
        return false;
    holder->database = sys_open(holder->path, O_RDWR | O_CLOEXEC);
    if (holder->database < 0)
        holder->database = sys_open(holder->path, O_RDONLY | O_CLOEXEC);
    return attrs_of_fd(holder->database, &attrs) == 0 && is_database(holder, &attrs);
}

/* A database with a rollback journal must be at rest, since there a reader keeps writers out. */
static bool take_locks(struct holder *holder)
{
    struct sqlite_header header;
    struct attrs attrs, wal_index = {0};
    if (!open_database(holder) || !persist(holder, take_shared_lock) ||
        !sqlite_read_header(holder->database, &header) ||
        (header.is_wal &&
         (!persist(holder, join_wal_index) || attrs_of_fd(holder->wal_index, &wal_index) < 0)))
        return false;
    holder->proxy->since = shm_now(holder->shm);
    if (attrs_get(holder->database, "", AT_EMPTY_PATH | STATX_FORCE, &attrs) < 0 ||
        (!header.is_wal &&
         (!attrs_at_rest(&attrs) || sqlite_side_files_of(holder->path) == SIDE_FILES_IN_USE)))
        return false;
    holder->proxy->version = proxy_version_of(&attrs);
    holder->proxy->wal_index = header.is_wal ? hash_inode(wal_index.id) : 0;
    return finds_no_writer(holder);
}

/* A process holds no lock once all its threads have ended, even if nobody has reaped it. */
static bool has_ended(int pid)
{
    enum { LINKS_WITH_ONE_THREAD = 3 };
    char text[128] = "";
    struct attrs tasks;
    AUTO(close_if_open) int stat = proc_open(pid, "stat");
    AUTO(close_if_open) int dir = proc_open(pid, "task");
    if (stat < 0 || SYS(SYS_read, stat, text, sizeof text - 1) < 0)
        return SYS(SYS_kill, pid, 0) == -ESRCH;
    const char *state = strrchr(text, ')');
    return state && strncmp(state, ") Z", 3) == 0 && attrs_get(dir, ".", 0, &tasks) == 0 &&
           tasks.nlink <= LINKS_WITH_ONE_THREAD;
}

static enum proxy_phase still_needed(struct proxy *proxy)
{
    for (size_t i = 0; i < PROXY_BORROWERS; i++) {
        uint32_t entry = proxy->borrowers[i];
        if (entry && has_ended(borrower_id(entry)))
            (void)atomic_compare_exchange_strong(&proxy->borrowers[i], &entry, 0);
    }
    return proxy_needed(proxy);
}

static void lend(struct holder *holder)
{
    struct proxy *proxy = holder->proxy;
    proxy->last_use = shm_now(holder->shm);
    proxy->is_open = true;
    debug_log_add("proxy", ACTION_START, REASON_NONE, holder->path, 0);
    while (is_wanted(holder) && shm_now(holder->shm) < proxy->last_use + holder->idle &&
           (shm_now(holder->shm) < proxy->polled + POLL_PAUSE || finds_no_writer(holder)))
        (void)futex_wait(&proxy->is_recalled, false, TICK);
    proxy->is_open = false;
}

static void await_borrowers(struct holder *holder, enum proxy_phase phase)
{
    while (still_needed(holder->proxy) >= phase)
        (void)futex_wait(&holder->proxy->is_recalled, true, TICK);
}

static bool names_file(const char *path, uint64_t inode)
{
    struct attrs attrs;
    return attrs_fresh(path, true, false, &attrs) == 0 && hash_inode(attrs.id) == inode;
}

/* Does what SQLite's last connection does with an empty log. One that holds commits needs a
 * checkpoint, and is left for the next connection. */
static void remove_side_files(struct holder *holder)
{
    if (lock_set(holder->database, F_WRLCK, SQLITE_PENDING,
                 SQLITE_SHARED + SQLITE_SHARED_LENGTH - SQLITE_PENDING) == 0 &&
        wal_is_empty(holder) && names_file(holder->path, holder->proxy->database) &&
        unlink(side_path(holder, SQLITE_SHM).text) == 0)
        (void)unlink(side_path(holder, SQLITE_WAL).text);
}

static void let_go(struct holder *holder)
{
    holder->proxy->is_recalled = true;
    await_borrowers(holder, PROXY_READING);
    if (holder->wal_index >= 0 && still_needed(holder->proxy) != PROXY_FREE) {
        (void)lock_set(holder->wal_index, F_UNLCK, WAL_READER, 1);
        proxy_set_phase(holder->run, holder->proxy, PROXY_CONNECTED);
        await_borrowers(holder, PROXY_CONNECTED);
    }
    close_if_open(&holder->wal_index);
    if (holder->proxy->must_tidy && holder->database >= 0)
        remove_side_files(holder);
    close_if_open(&holder->database);
}

static void *run_proxy(void *context)
{
    struct proxy_thread *thread = context;
    struct holder holder = {thread->all->shm, thread->all->run,
                            &thread->all->run->proxies[thread - thread->all->items], .database = -1,
                            .wal_index = -1};
    struct proxy *proxy = holder.proxy;
    pthread_mutex_lock(&proxy->life);
    proxy->helper = (int)shm_own_pid(holder.shm);
    proxy->thread = (int)SYS(SYS_gettid);
    if (atomic_compare_exchange_strong(&proxy->phase, &(uint32_t){PROXY_WANTED}, PROXY_READING)) {
        if (proxy->helper && take_own_table() && take_locks(&holder))
            lend(&holder);
        let_go(&holder);
        thread->pause = proxy->loans >= USEFUL_LOANS
                            ? 0
                            : min_u64(LONGEST_PAUSE, max_u64(FIRST_PAUSE, 2 * thread->pause));
        proxy->not_before = shm_now(holder.shm) + thread->pause;
        proxy_set_phase(holder.run, proxy, PROXY_FREE);
    }
    pthread_mutex_unlock(&proxy->life);
    thread->is_running = false;
    return NULL;
}

static bool make_mutex(pthread_mutex_t *mutex)
{
    pthread_mutexattr_t robust;
    return pthread_mutexattr_init(&robust) == 0 &&
           pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST) == 0 &&
           pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED) == 0 &&
           pthread_mutex_init(mutex, &robust) == 0;
}

void proxy_threads_tick(struct proxy_threads *threads)
{
    for (uint32_t busy = threads->run->busy_proxies; busy; busy &= busy - 1) {
        struct proxy *proxy = &threads->run->proxies[__builtin_ctz(busy)];
        struct proxy_thread *thread = &threads->items[__builtin_ctz(busy)];
        if (proxy->phase != PROXY_WANTED || thread->is_running ||
            !(thread->has_mutex = thread->has_mutex || make_mutex(&proxy->life)))
            continue;
        pthread_t started;
        thread->all = threads;
        thread->is_running = true;
        if (pthread_create(&started, NULL, run_proxy, thread) == 0)
            pthread_detach(started);
        else
            thread->is_running = false;
    }
}
