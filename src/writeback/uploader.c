#include "writeback/uploader.h"

#include "job/child.h"
#include "shm/shm.h"
#include "sys/numbers.h"
#include "util/files.h"
#include "writeback/backlog_work.h"
#include "writeback/batch.h"
#include "writeback/conflicts.h"
#include "writeback/destination.h"
#include "writeback/multinode.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SCAN_SHARE = 50,    /* scans take at most one part in this many of a CPU */
    MAX_FAILURES = 7,   /* in a row at the end, with pauses that add up to 16 s */
    MAX_ATTEMPTS = 100, /* at the end, as long as they make progress */
    JUST_AFTER = 60,    /* seconds; see forget_late_removals */
};

enum {
    SCAN_PAUSE = 250 * MILLISECOND,
    FIRST_PAUSE = 250 * MILLISECOND, /* after a failure at the end */
    MAX_PAUSE = 30 * SECOND,
    WARN_AFTER = 10 * SECOND,           /* of trouble while the job runs */
    WRITER_WAIT = 3 * SECOND,           /* for processes that outlive the job */
    REMOVAL_DELAY = 1500 * MILLISECOND, /* longer than a new file takes to be due */
    MIN_ADOPTING = 5 * SECOND,          /* the time for adopt.c is this, */
    ADOPTING_SHARE = 20,                /* and one part in this many of the run's time */
    KILL_WAIT = 30 * SECOND,            /* between Slurm's TERM and its KILL */
    TERM_GRACE = 25 * SECOND,           /* the part of that in which we go on uploading */
    STOP_GRACE = 3 * SECOND,            /* for an uploader to stop before it is killed */
    EXIT_POLL = 50 * MILLISECOND,
};

/* Updates the totals in the status. Returns how many entries are pending, with or without those of
 * --output-last. */
static size_t count_pending(struct upload *upload, bool with_last)
{
    uint64_t files[2] = {0}, bytes[2] = {0};
    size_t pending = 0, same = 0;
    for (size_t i = 1; i < upload->entries.count; i++) {
        const struct spool_entry *entry = upload->entries.list[i];
        bool is_pending = entry_is_pending(entry);
        pending += is_pending && (with_last || !entry->is_last);
        same += S_ISREG(entry->local.mode) && !is_pending && !entry->is_ours;
        if (entry->local.mode && !S_ISDIR(entry->local.mode) && (is_pending || entry->is_ours)) {
            files[is_pending]++;
            bytes[is_pending] += entry->size;
        }
    }
    upload->status->files = files[false];
    upload->status->bytes = bytes[false];
    upload->status->left_files = files[true];
    upload->status->left_bytes = bytes[true];
    upload->status->same_files = same;
    upload_publish_backlog(upload);
    return pending;
}

/* Whether an error lasts until the user does something. */
static bool needs_user(int error)
{
    return error == UPLOAD_CONFLICT || error == UPLOAD_NAMES_LOCAL;
}

static bool has_changed_type(const struct upload *upload, const struct spool_entry *entry)
{
    (void)upload;
    return entry_has_changed_type(entry);
}

/* Nothing at the destination is touched while there is a conflict. Where a file has become a
 * directory or the other way round, the name can be checked only once the old one is gone. */
static int check_destination(struct upload *upload, bool is_final)
{
    int error = conflicts_find(upload, is_final);
    if (error || !any_entry(upload, has_changed_type))
        return error;
    return (error = remove_obstacles(upload)) ? error : conflicts_find(upload, is_final);
}

static bool upload_batch(struct batch *batch)
{
    bool has_uploaded = batch_run(batch);
    int error = has_uploaded ? remove_old_sqlite_journals(batch->upload) : 0;
    batch->error = batch->error ? batch->error : error;
    (void)count_pending(batch->upload, true);
    return has_uploaded;
}

/* Removals wait until what was written before them has arrived, since a new checkpoint must be
 * there before the old one goes. They also wait until nothing more is vanishing, which it might be
 * because the whole scratch directory is being purged. */
static int scan_and_upload(struct upload *upload, usec_t *next_scan)
{
    usec_t began = time_now();
    int error = upload_scan(upload);
    *next_scan = time_now() + SCAN_PAUSE + SCAN_SHARE * (time_now() - began);
    if (error == UPLOAD_SPOOL_GONE)
        return error;
    spool_note_alive(upload->spool);
    (void)count_pending(upload, true);
    struct batch batch = {upload, .error = check_destination(upload, false)};
    bool has_more = !batch.error;
    while (has_more && time_now() < *next_scan && !upload->status->job_has_ended)
        has_more = upload_batch(&batch);
    if (!error && !batch.error && !has_more && !batch.is_held_up &&
        began > upload->entries.vanished_at + REMOVAL_DELAY)
        error = remove_deleted(upload, !count_pending(upload, false));
    if (!has_more) /* an idle uploader must neither keep a share busy nor hold a stale handle */
        close_open(&upload->dest);
    return batch.error && (!batch.arrivals || needs_user(batch.error)) ? batch.error : error;
}

/* Fails if output may lie on other nodes, since it is then not known to be complete. */
static int check_launches(struct upload *upload)
{
    return *upload->status->launcher && !upload->is_forced
               ? upload_fail(upload, UPLOAD_ELSEWHERE, upload->spool->local, "")
               : 0;
}

/* The uploader's loop until the job ends. The longer trouble lasts, the less often it tries. */
static void upload_during_job(struct upload *upload, void (*warn)(const struct upload_status *))
{
    struct upload_status *status = upload->status;
    usec_t next = time_now() + SCAN_PAUSE, troubled_since = 0;
    int warned = 0;
    while (!status->job_has_ended) {
        usec_t now = time_now();
        if (now < next) {
            (void)futex_wait(&status->job_has_ended, 0, next - now);
            continue;
        }
        if (!*status->launcher && launches_check(upload)) {
            status->error = 0;
            (void)check_launches(upload);
            warn(status);
        }
        if (upload->spool->config.is_zip || upload->spool->config.is_shared) {
            next = now + MAX_PAUSE;
            continue;
        }
        uint64_t arrived = status->files;
        status->error = 0;
        if (!scan_and_upload(upload, &next)) {
            troubled_since = status->files == arrived && status->left_files ? troubled_since : 0;
            continue;
        }
        troubled_since = troubled_since ? troubled_since : now;
        next += min_u64((now - troubled_since) / 4, MAX_PAUSE);
        if ((needs_user(status->error) || now > troubled_since + WARN_AFTER) &&
            status->error != warned) {
            warned = status->error;
            warn(status);
        }
    }
}

/* Finds the changes that no timestamp shows; see file_digest. */
static void compare_digests(struct upload *upload)
{
    for (size_t i = 1; upload->in_memory && i < upload->entries.count; i++) {
        struct spool_entry *entry = upload->entries.list[i];
        if (S_ISREG(entry->local.mode) && !entry_is_pending(entry) && entry->digest &&
            file_digest(upload->local, entry->path) != entry->digest)
            entry->sent.fingerprint = 0;
    }
}

/* A file that left the local directory long after the run had ended was taken by a cleaner of old
 * files, or lost in a crash. The job did not remove it, so the destination keeps it. */
static void forget_late_removals(struct upload *upload)
{
    struct stat dir;
    for (size_t i = 1; i < upload->entries.count; i++) {
        struct spool_entry *entry = upload->entries.list[i];
        const struct spool_entry *above = entry->parent;
        while (!above->local.mode)
            above = above->parent;
        if (!entry->local.mode &&
            (upload->spool->has_rebooted ||
             fstatat(upload->local, above->path, &dir, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) < 0 ||
             dir.st_ctime > upload->spool->last_alive + JUST_AFTER))
            entry_forget(entry);
    }
}

/* A program may write OUT.log beside OUT. We may neither upload that nor throw it away. */
static int find_strays(struct upload *upload)
{
    const char *above = upload->spool->files, *own = basename(upload->spool->local);
    AUTO_CLOSEDIR DIR *dir = NULL;
    (void)open_dir(AT_FDCWD, above, &dir);
    for (const struct dirent *dirent; dir && dir_next(dir, &dirent) > 0;)
        if (strcmp(dirent->d_name, own) != 0 || upload->local < 0)
            return upload_fail(upload, UPLOAD_STRAY, above, dirent->d_name);
    return 0;
}

/* Records why something is still pending although nothing failed. */
static int explain_rest(struct upload *upload)
{
    const struct spool *spool = upload->spool;
    const struct spool_entry *changing = NULL;
    if (upload_is_stopped(upload))
        return upload_fail(upload, UPLOAD_STOPPED, spool->config.destination, "");
    for (size_t i = 1; i < upload->entries.count; i++) {
        const struct spool_entry *entry = upload->entries.list[i];
        if (entry_is_pending(entry) && (!changing || changing->is_last))
            changing = entry;
    }
    return upload_fail(upload, UPLOAD_STILL_WRITTEN, spool->local, changing ? changing->path : "");
}

static int upload_all(struct batch *batch)
{
    while (!upload_is_stopped(batch->upload) && upload_batch(batch))
        continue;
    batch_abandon(batch->upload);
    return batch->error;
}

/* Fails if a file is still open for writing. A directory on the share is not checked: shares give
 * no leases, and NFS refuses them just as if there were a writer. */
static int find_writer(struct upload *upload)
{
    for (size_t i = 1; !upload->spool->config.is_shared && i < upload->entries.count; i++) {
        const struct spool_entry *entry = upload->entries.list[i];
        if (S_ISREG(entry->local.mode) && file_has_writer(upload->local, entry->path) > 0)
            return upload_fail(upload, UPLOAD_STILL_WRITTEN, upload->spool->local, entry->path);
    }
    return 0;
}

/* Once all seems to have arrived, a second look must find nothing new. */
static int check_complete(struct upload *upload, bool with_last)
{
    int error = upload_scan(upload);
    return error ? error : count_pending(upload, with_last) ? explain_rest(upload) : 0;
}

/* The files of --output-last say that the output is complete, so they are held back if the job
 * failed. */
static int hold_last(struct upload *upload)
{
    const struct spool *spool = upload->spool;
    if (!spool->config.last_needs_success || upload->is_forced || spool_job_succeeded(spool))
        return 0;
    for (size_t i = upload->entries.count - 1; i > 0; i--)
        if (upload->entries.list[i]->is_last && entry_is_pending(upload->entries.list[i]))
            return upload_fail(upload, UPLOAD_INCOMPLETE, spool->config.destination,
                               upload->entries.list[i]->path);
    return 0;
}

static int deliver_dir(struct upload *upload, bool waits_for_writers)
{
    for (size_t i = 1; i < upload->entries.count; i++)
        upload->entries.list[i]->retry_at = 0;
    struct batch batch = {upload, .is_final = true,
                          .takes_open_files =
                              !waits_for_writers || upload->spool->config.is_shared};
    int error = check_destination(upload, true);
    if (error || (error = upload_all(&batch)) || (error = check_complete(upload, false)) ||
        (error = find_writer(upload)) || (error = check_launches(upload)) ||
        (error = remove_deleted(upload, true)) || (error = hold_last(upload)))
        return error;
    batch.takes_last = true;
    if (count_pending(upload, true) &&
        ((error = upload_all(&batch)) || (error = check_complete(upload, true))))
        return error;
    return (error = remove_leftover_temps(upload)) ? error : set_dir_attrs(upload);
}

static int deliver_archive(struct upload *upload, bool waits_for_writers)
{
    const struct spool_config *config = &upload->spool->config;
    int error = check_launches(upload);
    if (error || upload->entries.count == 1 || (error = conflicts_find(upload, true)))
        return error;
    if (!upload->is_forced && config->archive_before && !spool_job_succeeded(upload->spool))
        return upload_fail(upload, UPLOAD_INCOMPLETE, config->destination, "");
    if ((error = hold_last(upload)))
        return error;
    int writer = find_writer(upload);
    if (writer && waits_for_writers)
        return writer;
    upload->status->error = 0;
    error = upload_as_zip(upload);
    return error ? error : find_writer(upload);
}

static int attempt(struct upload *upload, enum uploader_mode mode, bool waits_for_writers)
{
    upload->status->error = 0;
    close_open(&upload->dest);
    int scan_error = upload_scan(upload);
    if (scan_error == UPLOAD_SPOOL_GONE)
        return scan_error;
    compare_digests(upload);
    (void)count_pending(upload, true);
    if (mode >= UPLOADER_RECOVER && !scan_error)
        forget_late_removals(upload);
    int error = mode == UPLOADER_RUN ? 0 : reconcile_destination(upload);
    if (error)
        return error;
    (void)count_pending(upload, true);
    if (upload->has_leftover_temps) /* those of large files under way are about to go too */
        batch_abandon(upload);
    if ((error = remove_leftover_temps(upload)))
        return error;
    if (upload->spool->config.is_zip)
        error = scan_error ? scan_error : deliver_archive(upload, waits_for_writers);
    else
        error = deliver_dir(upload, waits_for_writers);
    return error ? error : find_strays(upload);
}

/* Whether trying again soon might end otherwise. */
static bool is_transient(int error)
{
    return error > UPLOAD_STOPPED && !error_concerns_name(error);
}

/* Uploads all that is left, with retries. Returns 0 once it has arrived, or the recorded error. */
static int upload_rest(struct upload *upload, enum uploader_mode mode)
{
    usec_t began = time_now();
    unsigned failures = 0;
    if (mode < UPLOADER_RECOVER)
        spool_note_alive(upload->spool);
    upload->has_leftover_temps |= mode != UPLOADER_RUN;
    upload->replaces_all &= mode < UPLOADER_RECOVER;
    upload->is_forced = mode == UPLOADER_FORCE;
    if (mode == UPLOADER_DISCARD) {
        (void)upload_scan(upload);
        (void)count_pending(upload, true);
        (void)remove_leftover_temps(upload);
        upload->status->error = 0;
        (void)find_strays(upload);
        return 0;
    }
    if (!launches_check(upload))
        launches_forget(upload->spool);
    for (unsigned attempts = 1;; attempts++) {
        uint64_t arrived = upload->status->files;
        bool waits_for_writers = time_now() < began + WRITER_WAIT;
        int error = attempt(upload, mode, waits_for_writers);
        if (!error)
            return upload->status->error = 0;
        failures = upload->status->files > arrived ? 1 : failures + 1;
        bool waits = error == UPLOAD_STILL_WRITTEN && waits_for_writers;
        bool gives_up = !waits && (!is_transient(error) || failures >= MAX_FAILURES);
        if (gives_up || attempts == MAX_ATTEMPTS)
            return upload->status->error;
        usec_t pause = waits ? FIRST_PAUSE : (usec_t)FIRST_PAUSE << (failures - 1);
        if (upload_sleep(upload, time_now() + pause) < 0)
            return upload->status->error;
        failures = waits ? 0 : failures;
    }
}

void spool_count(struct spool *spool, struct upload_status *status)
{
    struct upload upload;
    if (spool->config.write_back.count) {
        backlog_count(spool, status);
        return;
    }
    if (upload_begin(&upload, spool, status) == 0) {
        (void)upload_scan(&upload);
        (void)count_pending(&upload, true);
        (void)find_strays(&upload);
    }
    upload_end(&upload);
}

/* The spool is retired first, so that a kill cannot leave one that lacks some of its files. */
int uploader_retire_spool(const struct uploader *uploader)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", uploader->spool->path);
    uploader->status->has_arrived = true;
    int error = spool_retire(uploader->spool);
    if (!error)
        spool_unregister(uploader->state, path);
    return error;
}

static void complete(const struct uploader *uploader, struct upload *upload, usec_t began)
{
    struct spool *spool = uploader->spool;
    if (uploader_retire_spool(uploader) < 0)
        return;
    if (uploader->plan && !spool->config.is_zip)
        adopt_uploaded(upload, uploader->plan,
                       MIN_ADOPTING + (time_now() - began) / ADOPTING_SHARE);
    spool_remove(spool);
}

static void work(const struct uploader *uploader, enum uploader_mode mode)
{
    struct upload upload;
    usec_t began = time_now();
    if (!uploader->spool->config.is_zip) /* even if this is `hither recover` */
        umask(uploader->spool->config.umask);
    int error = upload_begin(&upload, uploader->spool, uploader->status);
    upload.adopts = uploader->plan;
    upload.stats = uploader->stats;
    if (!error && mode == UPLOADER_RUN)
        upload_during_job(&upload, uploader->warn);
    if (error)
        (void)upload_fail(&upload, error, uploader->spool->path, "");
    else if (upload_rest(&upload, mode) == 0)
        complete(uploader, &upload, began);
    batch_abandon(&upload);
    upload_end(&upload);
}

int uploader_start(struct uploader *uploader, enum uploader_mode mode)
{
    if (!uploader->status) {
        void *shared = mmap(NULL, sizeof *uploader->status, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (shared == MAP_FAILED)
            return -errno;
        uploader->status = shared;
    }
    pid_t parent = getpid();
    if ((uploader->pid = fork()) != 0)
        return uploader->pid < 0 ? -errno : 0;
    const struct cache *cache = uploader->plan ? uploader->plan->cache : NULL;
    const int kept[] = {uploader->is_silent ? -1 : STDERR_FILENO, uploader->spool->fd,
                        cache ? cache->root : -1, cache ? cache->copies : -1,
                        uploader->write_back ? uploader->socket : -1};
    (uploader->write_back ? become_essential_process : become_worker_process)(
        "hither-upload", parent, kept, sizeof kept / sizeof *kept);
    (uploader->spool->config.write_back.count ? backlog_work : work)(uploader, mode);
    uploader->status->has_ended = true;
    _exit(0);
}

void uploader_job_ended(struct uploader *uploader)
{
    uploader->status->job_has_ended = true;
    futex_wake(&uploader->status->job_has_ended);
    if (uploader->write_back)
        write_back_wake(uploader->write_back);
}

void uploader_stop_by(struct uploader *uploader, usec_t time)
{
    if (!uploader->status->stop_at || time < uploader->status->stop_at)
        uploader->status->stop_at = time;
}

void uploader_heed_term(struct uploader *uploader, usec_t terminated_at)
{
    usec_t now = time_now();
    if (terminated_at && now < terminated_at + KILL_WAIT)
        uploader_stop_by(uploader, max_u64(terminated_at + TERM_GRACE, now + SECOND));
}

/* Records `error` on behalf of an uploader that could not say how it went. */
static void give_up(struct uploader *uploader, int error)
{
    struct upload_status *status = uploader->status;
    if (status->has_arrived || status->has_ended)
        return;
    status->error = error;
    snprintf(status->failed_path, PATH_MAX, "%s", uploader->spool->config.destination);
}

bool uploader_has_ended(struct uploader *uploader)
{
    struct timespec wait = usec_to_timespec(EXIT_POLL);
    usec_t stop_at = uploader->status->stop_at;
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    if (uploader->pid <= 0 || uploader->status->lingers ||
        waitpid(uploader->pid, NULL, WNOHANG) != 0) {
        give_up(uploader, UPLOAD_KILLED);
    } else if (stop_at && time_now() > stop_at + STOP_GRACE) {
        kill(uploader->pid, SIGKILL); /* it may hang in the share, so it is not waited for */
        give_up(uploader, UPLOAD_STOPPED);
    } else {
        (void)sigtimedwait(&child, NULL, &wait);
        return false;
    }
    uploader->pid = 0;
    return true;
}

void uploader_free(struct uploader *uploader)
{
    if (uploader->status)
        munmap(uploader->status, sizeof *uploader->status);
    uploader->status = NULL;
}
