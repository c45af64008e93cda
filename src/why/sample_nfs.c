#include "why/sample_nfs.h"

#include "util/cleanup.h"
#include "util/text.h"

#include <math.h>

/* The pause between updates is this many times what one costs, since a node may have thousands of
 * mounts. */
enum { COST_FACTOR = 500 };

/* A mean round trip is taken over this many requests or more. */
enum { LEAST_REQUESTS = 50 };

static bool read_stats(pid_t pid, const char *point, struct nfs_stats *out)
{
    char path[64] = "/proc/self/mountstats";
    if (pid)
        snprintf(path, sizeof path, "/proc/%d/mountstats", pid);
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    return file && nfs_stats_parse(file, point, out);
}

/* Empties `window` into the best round trip, once it has enough requests. */
static void note_round_trip(struct nfs_mount *mount, struct nfs_times *window)
{
    if (window->requests < LEAST_REQUESTS)
        return;
    double mean = window->server / (double)window->requests;
    if (mount->best_round_trip <= 0 || mean < mount->best_round_trip)
        mount->best_round_trip = mean;
    *window = (struct nfs_times){0};
}

void nfs_watch_add(struct nfs_watch *watch, const struct thread *thread, struct record *record)
{
    const struct location *location = &thread->location;
    size_t count = record->nfs_count;
    if (!starts_with(location->type, "nfs") || count == RECORD_NFS_MOUNTS ||
        strcmp(watch->unreadable, location->mount) == 0)
        return;
    for (size_t i = 0; i < count; i++)
        if (strcmp(record->nfs[i].mount, location->mount) == 0)
            return;
    bool is_read = read_stats(thread->pid, location->mount, &watch->before[count]) ||
                   read_stats(0, location->mount, &watch->before[count]);
    memcpy(is_read ? record->nfs[count].mount : watch->unreadable, location->mount, RECORD_PATH);
    if (!is_read)
        return;
    /* The mount's life so far shows what the server can do, even if it is busy all through the job.
     */
    struct nfs_times earlier = watch->before[count].small;
    note_round_trip(&record->nfs[record->nfs_count++], &earlier);
}

/* The client counts the time before a request's last transmission as time in its queue. Where
 * requests were sent again, that is put down to the transmissions that got no answer. */
static struct nfs_times add_growth(struct nfs_mount *mount, const struct nfs_times *before,
                                   const struct nfs_times *now)
{
    if (now->requests < before->requests) /* it was mounted anew */
        return (struct nfs_times){0};
    struct nfs_times grown = {
        now->requests - before->requests,
        now->resent > before->resent ? now->resent - before->resent : 0,
        fmax(0, now->queue - before->queue),
        fmax(0, now->server - before->server),
    };
    nfs_times_add(&mount->all, &grown);
    if (grown.resent) {
        mount->resending += grown.queue;
        grown.queue = 0;
    }
    return grown;
}

static void update(struct nfs_watch *watch, pid_t pid, struct record *record)
{
    for (size_t i = 0; i < record->nfs_count; i++) {
        struct nfs_mount *mount = &record->nfs[i];
        struct nfs_stats now;
        if (!read_stats(pid, mount->mount, &now))
            continue;
        (void)add_growth(mount, &watch->before[i].data, &now.data);
        struct nfs_times small = add_growth(mount, &watch->before[i].small, &now.small);
        nfs_times_add(&mount->small, &small);
        nfs_times_add(&watch->window[i], &small);
        note_round_trip(mount, &watch->window[i]);
        watch->before[i] = now;
    }
}

void nfs_watch_update(struct nfs_watch *watch, pid_t pid, struct record *record)
{
    if (!record->nfs_count || time_now() < watch->due)
        return;
    usec_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    update(watch, pid, record);
    watch->due = time_now() + (clock_read(CLOCK_THREAD_CPUTIME_ID) - began) * COST_FACTOR;
}

void nfs_watch_close(struct nfs_watch *watch, struct record *record)
{
    update(watch, 0, record);
}
