#include "cli/stage_archive.h"

#include "archive/unpack.h"
#include "cli/interrupt.h"
#include "fetch/timestamps.h"
#include "util/clock.h"
#include "util/expand.h"
#include "util/json.h"
#include "util/text.h"
#include "view/message.h"
#include "view/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct job {
    const struct archive_request *request;
    struct cache *cache;
    struct progress progress;
    struct found file;
    double began;
};

bool is_archive(const char *path)
{
    struct stat st;
    return archive_ending(path) && stat(path, &st) == 0 && S_ISREG(st.st_mode);
}

static bool show_progress(void *context, uint64_t read)
{
    struct job *job = context;
    double rate = (double)job->request->rate;
    job->cache->run->helper_alive_at = shm_now(job->cache->shm);
    while (rate > 0 && (double)read > rate * (clock_now() - job->began) && !interrupt_came())
        usleep(10 * MILLISECOND);
    staging_show_progress(&job->progress, read, job->file.size,
                          (double)read / (clock_now() - job->began));
    return !interrupt_came();
}

/* The name stays as it was given, since a link to an archive may have the ending that its target
 * lacks. */
static int look_at(const char *path, struct found *file)
{
    struct attrs attrs;
    int error = attrs_fresh(path, true, true, &attrs);
    char *real = error ? NULL : realpath(path, NULL);
    if (!real)
        return error ? error : -errno;
    *file = (struct found){absolute_path(path), real,        0,          attrs.id, attrs.size,
                           attrs.mtime,         attrs.ctime, attrs.mode, 0};
    return file->path ? 0 : -ENOMEM;
}

/* Where a twin could have taken the archive's place unseen, no earlier tree will do. */
static uint64_t salt_for(struct cache_context *cache_context, const char *path)
{
    struct attrs attrs;
    struct device_clocks clocks;
    device_clocks_init(&clocks, &cache_context->cache);
    struct volume volume = volume_of(mounts_find(cache_context->plan.mounts, path));
    if (attrs_get(AT_FDCWD, path, 0, &attrs) == 0 &&
        timestamps_show_changes(&clocks, volume, path, &attrs))
        return 0;
    return hash_mix(cache_context->cache.shm->token, cache_context->cache.run->started);
}

static void print_result(const struct job *job, const struct unpacking *unpacking, int error)
{
    const struct archive_request *request = job->request;
    bool is_known = !error && (unpacking->was_there || !request->dry_run);
    struct staging_summary summary = {
        .files[STAGED_WHOLE] = error      ? 0
                               : is_known ? unpacking->files
                                          : 1,
        .bytes[STAGED_WHOLE] = error      ? 0
                               : is_known ? unpacking->bytes
                                          : job->file.size,
        .wanted_bytes = job->file.size,
        .held_bytes = unpacking->was_there ? unpacking->bytes : 0,
        .fetched_bytes = min_u64(unpacking->members.read, job->file.size),
        .failures = error != 0,
        .seconds = clock_now() - job->began,
        .pinned_until = error || request->dry_run ? 0 : request->until,
        .cache = job->cache->dir,
        .tree = error || request->dry_run ? NULL : unpacking->tree,
        .dry_run = request->dry_run,
    };
    if (request->json)
        json_print(staging_json(&summary), stdout);
    else if (!error)
        staging_print(&summary, request->quiet);
}

int stage_archive(struct cache_context *cache_context, const struct archive_request *request)
{
    static struct unpacking unpacking;
    struct job job = {request, &cache_context->cache, .progress.quiet = request->quiet,
                      .began = clock_now()};
    unpacking = (struct unpacking){
        &cache_context->cache, quota_new(&cache_context->cache, cache_context->plan.limits),
        request->until, request->dry_run, .members = {&job.file, show_progress, .context = &job}};
    cache_context->cache.run->helper_alive_at = shm_now(cache_context->cache.shm);
    int error = unpacking.quota ? look_at(request->path, &job.file) : -ENOMEM;
    interrupt_catch();
    if (!error) {
        unpacking.salt = salt_for(cache_context, job.file.real);
        error = unpack_tree(&unpacking);
    }
    progress_clear(&job.progress);
    interrupt_obey();
    if (error)
        say("cannot unpack %s%s%s: %s%s%s%s", show(unpacking.member).text,
            *unpacking.member ? " of " : "", show(request->path).text, archives_error_text(error),
            *unpacking.detail ? " (" : "", show(unpacking.detail).text,
            *unpacking.detail ? ")" : "");
    print_result(&job, &unpacking, error);
    quota_free(unpacking.quota);
    free(job.file.path);
    free(job.file.real);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
