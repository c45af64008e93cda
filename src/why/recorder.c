#include "why/recorder.h"

#include "node/kernel.h"
#include "sys/segment.h"
#include "util/clock.h"
#include "util/replace.h"
#include "why/record_file.h"
#include "why/sampler.h"
#include "why/surroundings.h"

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
#include <unistd.h>

/* Seconds between drafts: a tenth of the run so far, within these bounds. */
static const double least_draft = 1, most_draft = 20;

/* A sleep that lasts this many seconds too long, and not for want of a CPU, means that the job was
 * suspended with us. */
static const double oversleep = 0.1;

/* Reading /proc can hang with a process that hangs in the storage. */
static const double patience = 2;

struct recorder {
    const char *file;
    bool saves_drafts;
    struct meter *meter;
    struct sampler *sampler;
    pid_t strangers[TREE_STRANGERS];
    struct rusage children; /* before the job */
    double began, started;  /* before the job's exec, and after */
    pthread_t watcher, saver;
    bool watching, saving;
    _Atomic bool has_job;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    double ended; /* 0 until then */
    bool watched_to_the_end, draft_is_new;
    struct record draft;

    struct record scratch, outgoing, result; /* the watcher's, the saver's and the caller's */
};

static void describe(struct record *record, enum record_mode mode, const char *command)
{
    static const char *const names[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"};
    record->mode = mode;
    record->sped_up = mode == MODE_SPED_UP;
    record->exit_status = -1;
    record->started = clock_seconds(CLOCK_REALTIME);
    if (snprintf(record->command, RECORD_COMMAND, "%s", command) >= RECORD_COMMAND)
        snprintf(record->command + RECORD_COMMAND - sizeof "...", sizeof "...", "...");
    for (size_t i = 0; i < sizeof names / sizeof *names && mode != MODE_ATTACHED; i++) {
        const char *id = getenv(names[i]);
        if (id && !*record->job_id)
            snprintf(record->job_id, RECORD_NAME, "%s", id);
    }
    surroundings_describe(record);
}

/* What is written to, rather than replaced, must get only one record. */
static bool takes_drafts(const char *file)
{
    struct stat st;
    return !is_open_file(file) && (stat(file, &st) < 0 || S_ISREG(st.st_mode));
}

/* An old record stays until the job has started. */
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
    struct recorder *recorder = calloc(1, sizeof *recorder);
    if (!recorder)
        return -ENOMEM;
    recorder->file = file;
    recorder->saves_drafts = file && takes_drafts(file);
    describe(&recorder->draft, mode, command);
    int error = recorder->saves_drafts ? try_file(recorder) : 0;
    if (error) {
        free(recorder);
        return error;
    }
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&recorder->changed, &attributes);
    pthread_mutex_init(&recorder->lock, NULL);
    if (mode != MODE_ATTACHED)
        (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
    (void)getrusage(RUSAGE_CHILDREN, &recorder->children);
    recorder->began = clock_now();
    recorder->has_job = true;
    *out = recorder;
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
    recorder->meter->token = (uint64_t)(clock_seconds(CLOCK_REALTIME) * 1e6) ^ (uint64_t)getpid();
    snprintf(address, sizeof address, "%x.%" PRIx64, (unsigned)segment, recorder->meter->token);
    return setenv(METER_VARIABLE, address, 1) < 0 ? -errno : 0;
}

/* With the lock held. False once the time has come. */
static bool wait_until(struct recorder *recorder, double deadline)
{
    struct timespec until = clock_timespec(deadline);
    return pthread_cond_timedwait(&recorder->changed, &recorder->lock, &until) == 0;
}

/* Returns when the job ended, or 0 if it has not by the deadline. */
static double pause_until(struct recorder *recorder, double deadline)
{
    pthread_mutex_lock(&recorder->lock);
    while (recorder->ended <= 0 && wait_until(recorder, deadline))
        continue;
    double ended = recorder->ended;
    pthread_mutex_unlock(&recorder->lock);
    return ended;
}

static void publish(struct recorder *recorder, bool is_last)
{
    sampler_report(recorder->sampler, &recorder->scratch);
    pthread_mutex_lock(&recorder->lock);
    record_copy(&recorder->draft, &recorder->scratch);
    recorder->draft_is_new = true;
    recorder->watched_to_the_end = is_last;
    pthread_cond_broadcast(&recorder->changed);
    pthread_mutex_unlock(&recorder->lock);
}

/* The time, less what this thread has spent on a CPU or waiting for one. */
static double idle_clock(void)
{
    char text[96];
    (void)kernel_read(text, sizeof text, "/proc/self/task/%ld/schedstat", syscall(SYS_gettid));
    return clock_now() - clock_seconds(CLOCK_THREAD_CPUTIME_ID) -
           strtod(text + strcspn(text, " "), NULL) / 1e9;
}

static void *watch(void *argument)
{
    struct recorder *recorder = argument;
    double draft_at = recorder->began + least_draft;
    double ended = 0;
    double idle_at = recorder->started;
    for (double pause = 0; ended <= 0;) {
        double idle = idle_clock();
        double late = idle - idle_at - pause;
        idle_at = idle;
        pause = sampler_look(recorder->sampler, late > oversleep ? late : 0);
        recorder->has_job = pause >= 0;
        pause = pause < 0 ? least_draft : pause;
        double now = clock_now();
        if (now >= draft_at) {
            publish(recorder, false);
            draft_at = now + fmax(least_draft, fmin(most_draft, (now - recorder->began) / 10));
        }
        ended = pause_until(recorder, now + pause);
    }
    sampler_close(recorder->sampler, ended);
    publish(recorder, true);
    return NULL;
}

/* A thread of its own, since the file is often on the very storage that is slow. */
static void *save_drafts(void *argument)
{
    struct recorder *recorder = argument;
    pthread_mutex_lock(&recorder->lock);
    while (recorder->ended <= 0) {
        if (!recorder->draft_is_new) {
            pthread_cond_wait(&recorder->changed, &recorder->lock);
            continue;
        }
        recorder->draft_is_new = false;
        record_copy(&recorder->outgoing, &recorder->draft);
        pthread_mutex_unlock(&recorder->lock);
        (void)record_save_draft(&recorder->outgoing, recorder->file); /* the last save will tell */
        pthread_mutex_lock(&recorder->lock);
    }
    pthread_mutex_unlock(&recorder->lock);
    return NULL;
}

void recorder_start(struct recorder *recorder, pid_t job, const pid_t strangers[TREE_STRANGERS])
{
    struct sampler_plan plan = {{.root = job}, recorder->meter, &recorder->draft, recorder->began};
    if (recorder->draft.mode != MODE_ATTACHED)
        plan.tree.reaper = getpid();
    for (size_t i = 0; strangers && i < TREE_STRANGERS; i++)
        recorder->strangers[i] = plan.tree.strangers[i] = strangers[i];
    recorder->started = clock_now();
    recorder->sampler = sampler_create(&plan);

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

bool recorder_has_job(const struct recorder *recorder)
{
    return recorder->has_job;
}

static double seconds_between(struct timeval before, struct timeval after)
{
    return (double)(after.tv_sec - before.tv_sec) + (double)(after.tv_usec - before.tv_usec) / 1e6;
}

/* The kernel's own sums also hold the processes that came and went between two looks. */
static void add_usage(const struct rusage *before, struct record *record)
{
    struct rusage after;
    if (getrusage(RUSAGE_CHILDREN, &after) < 0)
        return;
    record->cpu.user = fmax(record->cpu.user, seconds_between(before->ru_utime, after.ru_utime));
    record->cpu.system =
        fmax(record->cpu.system, seconds_between(before->ru_stime, after.ru_stime));
    if ((uint64_t)(after.ru_majflt - before->ru_majflt) > record->work.major_faults)
        record->work.major_faults = (uint64_t)(after.ru_majflt - before->ru_majflt);
}

/* What hither and its helper used of the CPUs was not other people's load. */
static void discount_own_use(const struct recorder *recorder, struct record *record)
{
    double own = clock_seconds(CLOCK_PROCESS_CPUTIME_ID);
    struct task_stat stat;
    for (size_t i = 0; i < TREE_STRANGERS; i++)
        if (recorder->strangers[i] > 0 && kernel_task_stat(recorder->strangers[i], 0, &stat) == 0)
            own += stat.user + stat.system;
    if (record->cpu.used > 0)
        record->cpu.used = fmax(1e-6, record->cpu.used - own);
}

const struct record *recorder_stop(struct recorder *recorder, int exit_status)
{
    struct record *record = &recorder->result;
    double ended = clock_now();
    pthread_mutex_lock(&recorder->lock);
    recorder->ended = ended;
    pthread_cond_broadcast(&recorder->changed);
    while (recorder->watching && !recorder->watched_to_the_end &&
           wait_until(recorder, ended + patience))
        continue;
    record_copy(record, &recorder->draft);
    bool joinable = recorder->watched_to_the_end;
    pthread_mutex_unlock(&recorder->lock);
    if (joinable) {
        pthread_join(recorder->watcher, NULL);
        recorder->watching = false;
    }
    double unseen = joinable ? 0 : fmax(0, ended - recorder->began - record->elapsed);
    record->seconds[ACT_HIDDEN] += unseen;
    record->elapsed += unseen;
    record->finished = true;
    record->exit_status = exit_status;
    add_usage(&recorder->children, record);
    discount_own_use(recorder, record);
    return record;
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
    if (!recorder || recorder->watching) /* a watcher that hangs may yet wake */
        return;
    stop_saver(recorder);
    if (recorder->sampler)
        sampler_free(recorder->sampler);
    if (recorder->meter)
        segment_detach(recorder->meter);
    free(recorder);
}
