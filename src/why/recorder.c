#include "why/recorder.h"

#include "node/cpu.h"
#include "node/kernel.h"
#include "sys/numbers.h"
#include "sys/segment.h"
#include "util/cleanup.h"
#include "util/replace.h"
#include "why/record_file.h"
#include "why/sampler.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

/* The time between drafts is a tenth of the run so far, within these bounds. */
static const usec_t least_draft = SECOND, most_draft = 20 * SECOND;

/* If a sleep lasts this much too long, and not for want of a CPU, then this process was suspended,
 * and the job with it. */
static const usec_t oversleep = SECOND / 10;

/* How long recorder_stop waits for the sampling thread. Reading /proc can hang on a process that
 * hangs in the storage. */
static const usec_t stop_timeout = 2 * SECOND;

/* The longest that the storage's bandwidth is measured. */
static const usec_t most_measuring = SECOND;

/* Three threads use a recorder: the caller, the watcher, which samples, and the saver, which writes
 * drafts. */
struct recorder {
    /* Only the caller writes these. What the others read of them is set before they start. */
    const char *file;
    bool saves_drafts;
    struct meter *meter;
    struct scope_rules rules;
    struct sampler *sampler; /* used by the watcher alone */
    pid_t excluded[MAX_EXCLUDED];
    struct rusage children; /* before the job */
    usec_t began, started;  /* before the job's exec, and after */
    pthread_t watcher, saver;
    bool watching, saving;

    _Atomic bool has_job; /* written by the watcher; sequentially consistent */

    pthread_mutex_t lock; /* over the rest of this group */
    pthread_cond_t changed;
    usec_t ended;            /* written by the caller; 0 until then */
    bool watched_to_the_end; /* written by the watcher */
    bool draft_is_new;       /* set by the watcher, and cleared by the saver */
    struct record draft;     /* written by the watcher */

    struct record scratch, outgoing, result; /* private to the watcher, the saver and the caller */
};

static void describe(struct record *record, enum record_mode mode, const char *command)
{
    static const char *const names[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"};
    record->mode = mode;
    record->sped_up = mode == MODE_SPED_UP;
    record->exit_status = -1;
    record->started = usec_to_seconds(clock_read(CLOCK_REALTIME));
    if (snprintf(record->command, RECORD_COMMAND, "%s", command) >= RECORD_COMMAND)
        snprintf(record->command + RECORD_COMMAND - sizeof "...", sizeof "...", "...");
    for (size_t i = 0; i < sizeof names / sizeof *names && mode != MODE_ATTACHED; i++) {
        const char *id = getenv(names[i]);
        if (id && !*record->job_id)
            snprintf(record->job_id, RECORD_NAME, "%s", id);
    }
    struct utsname node;
    if (uname(&node) == 0) {
        snprintf(record->host, sizeof record->host, "%s", node.nodename);
        snprintf(record->kernel, sizeof record->kernel, "%s", node.release);
    }
    cpu_model(record->cpu.model, sizeof record->cpu.model);
    record->cpu.has_avx2 = cpu_has_avx2();
    record->cpu.present = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    record->memory.limit = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

/* A pipe or an open descriptor is appended to rather than replaced, so it must get only the final
 * record. */
static bool takes_drafts(const char *file)
{
    struct stat st;
    return !is_open_file(file) && (stat(file, &st) < 0 || S_ISREG(st.st_mode));
}

/* Checks that the file can be written. An old record in it stays until the job has started. */
static int try_file(const struct recorder *recorder)
{
    char dir[PATH_MAX];
    if (!realpath(recorder->file, dir))
        return record_save(&recorder->draft, recorder->file);
    return access(dirname(dir), W_OK) < 0 ? -errno : 0;
}

int recorder_create(enum record_mode mode, const char *command, const char *file,
                    struct recorder **out)
{
    AUTO_FREE struct recorder *recorder = calloc(1, sizeof *recorder);
    if (!recorder)
        return -ENOMEM;
    recorder->file = file;
    recorder->saves_drafts = file && takes_drafts(file);
    describe(&recorder->draft, mode, command);
    int error = recorder->saves_drafts ? try_file(recorder) : 0;
    if (error)
        return error;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&recorder->changed, &attributes);
    pthread_mutex_init(&recorder->lock, NULL);
    if (mode != MODE_ATTACHED)
        (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
    (void)getrusage(RUSAGE_CHILDREN, &recorder->children);
    recorder->began = time_now();
    recorder->has_job = true;
    *out = TAKE(recorder);
    return 0;
}

int recorder_add_meter(struct recorder *recorder)
{
    void *memory;
    int segment = segment_create(sizeof *recorder->meter, &memory);
    if (segment < 0)
        return segment;
    char address[64];
    recorder->meter = memory;
    recorder->meter->magic = METER_MAGIC;
    recorder->meter->token = clock_read(CLOCK_REALTIME) ^ (uint64_t)getpid();
    struct stat input;
    if (fstat(STDIN_FILENO, &input) == 0)
        recorder->meter->outside_input = input.st_ino;
    snprintf(address, sizeof address, "%x.%" PRIx64, (unsigned)segment, recorder->meter->token);
    return setenv(METER_VARIABLE, address, 1) < 0 ? -errno : 0;
}

void recorder_set_run(struct recorder *recorder, struct scope_rules rules,
                      struct record_outlook outlook)
{
    recorder->draft.outlook = outlook;
    recorder->rules = rules;
}

/* Waits for a change, with the lock held. Says whether the deadline is still ahead. */
static bool wait_until(struct recorder *recorder, usec_t deadline)
{
    struct timespec until = usec_to_timespec(deadline);
    return pthread_cond_timedwait(&recorder->changed, &recorder->lock, &until) == 0;
}

/* Returns when the job ended, or 0 if it has not by the deadline. */
static usec_t pause_until(struct recorder *recorder, usec_t deadline)
{
    LOCK_SCOPE(&recorder->lock);
    while (!recorder->ended && wait_until(recorder, deadline))
        continue;
    return recorder->ended;
}

static void publish(struct recorder *recorder, bool is_last)
{
    sampler_report(recorder->sampler, &recorder->scratch);
    LOCK_SCOPE(&recorder->lock);
    record_copy(&recorder->draft, &recorder->scratch);
    recorder->draft_is_new = true;
    recorder->watched_to_the_end = is_last;
    pthread_cond_broadcast(&recorder->changed);
}

/* The time, less what this thread has spent on a CPU or waiting for one. */
static usec_t idle_clock(void)
{
    char text[96];
    (void)kernel_read(text, sizeof text, "/proc/self/task/%ld/schedstat", syscall(SYS_gettid));
    return time_now() - clock_read(CLOCK_THREAD_CPUTIME_ID) -
           strtoull(text + strcspn(text, " "), NULL, 10) / 1000;
}

static void *watch(void *argument)
{
    struct recorder *recorder = argument;
    usec_t draft_at = recorder->began + least_draft;
    usec_t due = recorder->started; /* when this sample should be taken, on the idle clock */
    usec_t ended = 0;
    while (!ended) {
        usec_t idle = idle_clock();
        usec_t pause = sampler_sample(recorder->sampler, idle > due + oversleep ? idle - due : 0);
        recorder->has_job = pause != FOREVER;
        if (pause == FOREVER)
            pause = least_draft;
        due = idle + pause;
        usec_t now = time_now();
        if (now >= draft_at) {
            publish(recorder, false);
            draft_at =
                now + max_u64(least_draft, min_u64(most_draft, (now - recorder->began) / 10));
        }
        ended = pause_until(recorder, now + pause);
    }
    sampler_close(recorder->sampler, ended);
    publish(recorder, true);
    return NULL;
}

/* Saving has its own thread, since the file is often on the very storage that is slow. Errors are
 * ignored here, and reported by the final save. */
static void *save_drafts(void *argument)
{
    struct recorder *recorder = argument;
    pthread_mutex_lock(&recorder->lock);
    while (!recorder->ended) {
        if (!recorder->draft_is_new) {
            pthread_cond_wait(&recorder->changed, &recorder->lock);
            continue;
        }
        recorder->draft_is_new = false;
        record_copy(&recorder->outgoing, &recorder->draft);
        pthread_mutex_unlock(&recorder->lock);
        (void)record_save_draft(&recorder->outgoing, recorder->file);
        pthread_mutex_lock(&recorder->lock);
    }
    pthread_mutex_unlock(&recorder->lock);
    return NULL;
}

void recorder_start(struct recorder *recorder, pid_t job, const pid_t excluded[MAX_EXCLUDED])
{
    struct thread_set set = {.root = job,
                             .reaper = recorder->draft.mode == MODE_ATTACHED ? 0 : getpid()};
    for (size_t i = 0; excluded && i < MAX_EXCLUDED; i++)
        recorder->excluded[i] = set.excluded[i] = excluded[i];
    recorder->started = time_now();
    recorder->sampler =
        sampler_create(&set, recorder->meter, recorder->rules, &recorder->draft, recorder->began);

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    recorder->watching =
        recorder->sampler && pthread_create(&recorder->watcher, NULL, watch, recorder) == 0;
    recorder->saving = recorder->saves_drafts &&
                       pthread_create(&recorder->saver, NULL, save_drafts, recorder) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static double seconds_between(struct timeval before, struct timeval after)
{
    return (double)(after.tv_sec - before.tv_sec) + (double)(after.tv_usec - before.tv_usec) / 1e6;
}

/* The kernel's own sums also include the processes that came and went between two samples. */
static void add_usage(const struct rusage *before, struct record *record)
{
    struct rusage after;
    if (getrusage(RUSAGE_CHILDREN, &after) < 0)
        return;
    record->cpu.user = fmax(record->cpu.user, seconds_between(before->ru_utime, after.ru_utime));
    record->cpu.system =
        fmax(record->cpu.system, seconds_between(before->ru_stime, after.ru_stime));
    record->work.major_faults =
        max_u64(record->work.major_faults, (uint64_t)(after.ru_majflt - before->ru_majflt));
}

/* What hither and its helper used of the CPUs was not other people's load. */
static void discount_own_use(const struct recorder *recorder, struct record *record)
{
    double own = usec_to_seconds(clock_read(CLOCK_PROCESS_CPUTIME_ID));
    struct task_stat stat;
    for (size_t i = 0; i < MAX_EXCLUDED; i++)
        if (recorder->excluded[i] > 0 && kernel_task_stat(recorder->excluded[i], 0, &stat) == 0)
            own += stat.user + stat.system;
    if (record->cpu.used > 0)
        record->cpu.used = fmax(1e-6, record->cpu.used - own);
}

struct record *recorder_stop(struct recorder *recorder, int exit_status)
{
    struct record *record = &recorder->result;
    usec_t ended = time_now();
    pthread_mutex_lock(&recorder->lock);
    recorder->ended = ended;
    pthread_cond_broadcast(&recorder->changed);
    while (recorder->watching && !recorder->watched_to_the_end &&
           wait_until(recorder, ended + stop_timeout))
        continue;
    record_copy(record, &recorder->draft);
    bool joinable = recorder->watched_to_the_end;
    pthread_mutex_unlock(&recorder->lock);
    if (joinable) {
        pthread_join(recorder->watcher, NULL);
        recorder->watching = false;
    }
    double unseen =
        joinable ? 0 : fmax(0, usec_to_seconds(ended - recorder->began) - record->elapsed);
    record->seconds[ACT_HIDDEN] += unseen;
    record->elapsed += unseen;
    record->finished = true;
    record->exit_status = exit_status;
    add_usage(&recorder->children, record);
    discount_own_use(recorder, record);
    return record;
}

struct record *recorder_attach(struct recorder *recorder, pid_t job, usec_t duration)
{
    struct timespec slice = usec_to_timespec(20 * MILLISECOND);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    recorder_start(recorder, job, NULL);
    usec_t deadline = time_now() + min_u64(duration, FOREVER);
    while (time_until(deadline) && recorder->has_job && sigtimedwait(&signals, NULL, &slice) < 0)
        continue;
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    return recorder_stop(recorder, -1);
}

static bool has_waited_for_data(const struct record *record)
{
    double weights[ACT_COUNT] = {0};
    double seconds = 0;
    for (enum activity kind = 0; kind <= ACT_FAULT; kind++) {
        weights[kind] = kind == ACT_FAULT || part_of(kind) == PART_READS;
        seconds += weights[kind] * record->seconds[kind];
    }
    return seconds * dirs_remote_share(record, weights) > record->elapsed / 50 &&
           storage_seconds(record->seconds) > fmax(0.1, record->elapsed / 10);
}

void recorder_add_outlook(struct recorder *recorder, uint64_t cache_room)
{
    struct record *record = &recorder->result;
    record->outlook.is_known = true;
    record->outlook.cache_room = cache_room;
    if (!recorder->sampler || recorder->watching || record->sped_up || !has_waited_for_data(record))
        return;
    AUTO(string_list_clear) struct string_list files = {0};
    sampler_list_large_files(recorder->sampler, &files);
    usec_t time = min_u64(most_measuring, usec_from_seconds(record->elapsed / 100));
    record->outlook.storage = bandwidth_measure(&files, time);
}

static void stop_saver(struct recorder *recorder)
{
    if (recorder->saving)
        pthread_join(recorder->saver, NULL);
    recorder->saving = false;
}

int recorder_save(struct recorder *recorder)
{
    stop_saver(recorder);
    return recorder->file ? record_save(&recorder->result, recorder->file) : 0;
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder || recorder->watching) /* a watcher that hangs may yet wake and use it */
        return;
    stop_saver(recorder);
    if (recorder->sampler)
        sampler_free(recorder->sampler);
    if (recorder->meter)
        segment_detach(recorder->meter);
    free(recorder);
}
