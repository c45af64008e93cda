#include "probe/names.h"

#include "probe/readers.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each leaves an entry in the kernel's cache of names. */
enum { MOST_LOOKUPS = 500 };

struct lookups {
    int dir;
    uint64_t state, count;
};

static double look_up(void *context)
{
    struct lookups *lookups = context;
    char name[40];
    struct stat st;
    snprintf(name, sizeof name, ".hither-%016" PRIx64, trial_random(&lookups->state));
    double began = clock_now();
    bool missing = fstatat(lookups->dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT;
    return missing && lookups->count++ < MOST_LOOKUPS ? clock_now() - began : -1;
}

void measure_lookups(struct trial *trial, const char *dir, double seconds)
{
    struct lookups lookups = {open(dir, O_PATH | O_CLOEXEC), trial_seed(), 0};
    if (lookups.dir < 0)
        return;
    (void)trial_time(trial, FIG_LOOKUP, seconds, look_up, &lookups);
    close(lookups.dir);
}

struct opens {
    const struct file_search *file_search;
    size_t turn;
};

static double open_one(void *context)
{
    struct opens *opens = context;
    const struct file_search *file_search = opens->file_search;
    const char *path = file_search->large_count
                           ? file_search->large[opens->turn++ % file_search->large_count].path
                           : file_search->small.items[0];
    double began = clock_now();
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    double took = clock_now() - began;
    return fd < 0 || close(fd) < 0 ? -1 : took;
}

void measure_opens(struct trial *trial, const struct file_search *file_search, double seconds)
{
    if (file_search->large_count || file_search->small.count)
        (void)trial_time(trial, FIG_OPEN, seconds, open_one, &(struct opens){file_search, 0});
}

struct locks {
    int fd;
    bool is_own, held;
};

static double lock_once(void *context)
{
    struct locks *locks = context;
    struct flock range = {.l_type = locks->held ? F_UNLCK : F_RDLCK, .l_len = 1};
    locks->held = locks->is_own && !locks->held;
    double began = clock_now();
    return fcntl(locks->fd, locks->is_own ? F_SETLK : F_GETLK, &range) < 0 ? -1
                                                                           : clock_now() - began;
}

void measure_locks(struct trial *trial, const char *file, bool is_own, double seconds)
{
    struct locks locks = {open_to_read(file, &(bool){false}), is_own, false};
    if (locks.fd < 0)
        return;
    errno = 0;
    if (!(trial_time(trial, FIG_LOCK, seconds, lock_once, &locks) > 0) &&
        (errno == ENOLCK || errno == ENOSYS || errno == EOPNOTSUPP))
        path_result_note(&trial->result, "Locks do not work here, which SQLite and HDF5 need.");
    close(locks.fd);
}
