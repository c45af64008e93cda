#include "cli/reporting.h"

#include "job/child.h"
#include "shm/debug_log.h"
#include "shm/marks.h"
#include "sys/segment.h"
#include "util/cleanup.h"
#include "util/quote.h"
#include "view/debug_log.h"
#include "view/message.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STOP_TIMEOUT = 5 * SECOND }; /* the log may be on a mount that hangs */

static void publish(const struct cache_context *node)
{
    const struct engine_plan *plan = &node->plan;
    struct run *run = node->cache.run;
    struct stats *stats = &run->stats;
    AUTO_FREE char *command = quote_words(plan->command);
    if (snprintf(stats->command, STATS_TEXT, "%s", command ? command : "") >= STATS_TEXT)
        memcpy(stats->command + STATS_TEXT - sizeof "...", "...", sizeof "...");
    stats->cache_size = plan->limits.size;
    for (const char *dir = run->config.dirs; *dir; dir += strlen(dir) + 1)
        stats_note_remote_dir(stats, dir, strlen(dir));
    for (size_t i = 0; i < mounts_count(plan->mounts); i++) {
        const struct mount *mount = mounts_at(plan->mounts, i);
        if (mount->kind == MOUNT_REMOTE)
            stats_note_remote_dir(stats, mount->point, strlen(mount->point));
    }
    stats->is_published = true;
}

/* Returns the descriptor or a negative errno. A FIFO that nobody reads is an error, not a wait. */
static int open_log(const char *path, struct attrs *attrs)
{
    AUTO_CLOSE int fd =
        open(path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
    if (fd < 0 || fcntl(fd, F_SETFL, O_APPEND) < 0)
        return -errno;
    int status = attrs_of_fd(fd, attrs);
    if (status < 0)
        return status;
    if (S_ISREG(attrs->mode) && attrs->mode & 0077 && fchmod(fd, 0600) < 0)
        return -errno;
    /* Writes to a standard stream that does not append would land on top of the log's lines. */
    struct attrs other;
    for (int stream = STDOUT_FILENO; S_ISREG(attrs->mode) && stream <= STDERR_FILENO; stream++)
        if (stream != fd && attrs_of_fd(stream, &other) == 0 && same_inode(other.id, attrs->id) &&
            dup3(stream, fd, O_CLOEXEC) < 0)
            return -errno;
    return take_fd(&fd);
}

static int start_log(struct reporting *reporting, const struct cache *cache)
{
    struct attrs attrs = {0};
    void *memory = NULL;
    AUTO_CLOSE int fd = open_log(reporting->log_path, &attrs);
    int segment = fd < 0 ? fd : segment_create(sizeof *debug_log, &memory);
    if (segment < 0)
        return segment;
    struct debug_log *log = memory;
    log->magic = DEBUG_LOG_MAGIC;
    log->token = cache->shm->token;

    pid_t parent = getpid();
    pid_t child = fork();
    if (child < 0)
        return -errno;
    if (child == 0) {
        become_worker_process("hither-log", parent, &fd, 1);
        _exit(-debug_log_write_out(log, fd));
    }
    reporting->log_writer = child;
    debug_log = log;
    cache->run->stats.log_segment = segment;
    cache->run->stats.log_file = attrs.id;
    cache->run->stats.has_log = true;
    /* A job that reads the log must not get an old copy of it. */
    mark_set(cache->shm, cache->run_id, &attrs, MARK_WRITTEN);
    files_kill_written(cache->shm, attrs.id);
    return 0;
}

int reporting_start(struct reporting *reporting, const struct settings *settings,
                    const struct cache_context *node)
{
    reporting->log_path = settings->debug_log;
    int status = reporting->log_path ? start_log(reporting, &node->cache) : 0;
    if (status < 0)
        say("cannot write the debug log %s: %s; give --debug-log a file of your own.",
            show(reporting->log_path).text, strerror(-status));
    else
        publish(node);
    return status;
}

/* Returns 0, or why the child has not written the whole log, as a negative errno. */
static int await_writer(pid_t writer)
{
    int status = 0;
    for (usec_t deadline = time_now() + STOP_TIMEOUT; waitpid(writer, &status, WNOHANG) == 0;) {
        if (!time_until(deadline)) {
            (void)kill(writer, SIGKILL);
            return -ETIMEDOUT;
        }
        (void)usleep(MILLISECOND);
    }
    return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}

void reporting_stop(struct reporting *reporting)
{
    if (!reporting->log_writer)
        return;
    debug_log->is_closing = true;
    debug_log_wake_writer(debug_log);
    int status = await_writer(reporting->log_writer);
    reporting->log_writer = 0;
    if (status < 0 || debug_log->lost)
        say("the debug log %s is incomplete: %s.", show(reporting->log_path).text,
            status < 0 ? strerror(-status) : "it could not be written fast enough");
}
