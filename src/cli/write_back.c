#include "cli/write_back.h"

#include "cli/output.h"
#include "sys/numbers.h"
#include "sys/segment.h"
#include "util/files.h"
#include "util/quote.h"
#include "view/write_back.h"
#include "writeback/dirs.h"
#include "writeback/listener.h"

/* The most that may wait on a disk. In RAM it is one part in this many of the job's memory. */
static const uint64_t max_on_disk = UINT64_C(16) << 30;
enum { RAM_SHARE = 10 };

static int init_life(pthread_mutex_t *life)
{
    pthread_mutexattr_t kind;
    int error = pthread_mutexattr_init(&kind);
    if (error || (error = pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED)) ||
        (error = pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST)))
        return -error;
    return -pthread_mutex_init(life, &kind);
}

static int start(struct writing_back *writing, struct write_back *shared,
                 struct preparation *preparation, struct cache_context *node)
{
    struct spool *spool = &writing->spool;
    struct spool_config *config = &preparation->config;
    if (!(config->command = quote_words(preparation->command)) ||
        !(config->destination = strdup(shared->dirs->path)) ||
        !(config->spelling = strdup(shared->dirs->spelling)))
        return -ENOMEM;
    int error = prepare_spool(preparation);
    if (error || (error = write_back_use_spool(shared, spool)) ||
        (error = init_life(&shared->life)) || (error = spool_commit(spool)))
        return error;
    spool_register(writing->settings->state,
                   spool); /* before an uploader can give up and undo it */
    writing->uploader = (struct uploader){
        spool,
        writing->settings->state,
        .stats = &node->cache.run->stats,
        .warn = write_back_say_trouble,
        .is_silent = node->cache.run->config.of_a_shell,
        .write_back = shared,
        .cache = &node->cache,
        .socket = listener_open(shared, spool),
        .max_bytes = spool_is_in_memory(spool) ? node->plan.memory / RAM_SHARE : max_on_disk};
    error = writing->uploader.socket < 0 ? writing->uploader.socket
                                         : uploader_start(&writing->uploader, UPLOADER_RUN);
    close_open(&writing->uploader.socket);
    return error;
}

void write_back_begin(const struct settings *settings, char *const *command,
                      struct cache_context *node, struct writing_back *out)
{
    const struct string_list *dirs = &settings->write_back;
    struct write_back *shared = NULL;
    *out = (struct writing_back){settings, .spool.fd = -1};
    if (!dirs->count)
        return;
    int segment = node ? segment_create(sizeof *shared, (void **)&shared) : DIR_NEEDS_CACHE;
    if (segment < 0) {
        write_back_say_refused(dirs->items[0], segment);
        return;
    }
    struct preparation preparation = {.command = command,
                                      .spool = &out->spool,
                                      .chosen_cache = settings->cache,
                                      .plan = &node->plan,
                                      .cache_in_memory = node->space.in_memory};
    shared->magic = WRITE_BACK_MAGIC;
    shared->is_unattended = node->cache.run->config.of_a_shell;
    shared->token = node->cache.shm->token;
    for (size_t i = 0; i < dirs->count; i++) {
        int error = write_back_add_dir(shared, &preparation.config, node->cache.run,
                                       node->plan.mounts, dirs->items[i]);
        if (error)
            write_back_say_refused(dirs->items[i], error);
    }
    int error = shared->dir_count ? start(out, shared, &preparation, node) : 0;
    spool_config_clear(&preparation.config);
    if (error)
        write_back_say_no_spool(error);
    if (error && out->spool.fd >= 0) {
        spool_unregister(settings->state, out->spool.path);
        spool_remove(&out->spool);
    }
    if (error || !shared->dir_count) {
        spool_close(&out->spool);
        segment_detach(shared);
        return;
    }
    node->cache.run->config.write_back = segment + 1;
    out->shared = shared;
    if (preparation.is_job_scratch && !settings->quiet)
        write_back_say_scratch(&out->spool);
}

bool write_back_finish(struct writing_back *writing, const struct ending *ending, usec_t began)
{
    if (!writing->shared)
        return true;
    usec_t ended = time_now();
    bool has_arrived = output_await_rest(&writing->uploader, ending, writing->settings->quiet);
    double waited = seconds_since(ended);
    struct upload_status *status = writing->uploader.status;
    writing->arrived = (struct tally){status->files, status->bytes};
    relay_finish(&writing->relay);
    if (!has_arrived)
        write_back_say_undelivered(&writing->spool, status);
    if (has_arrived && !writing->settings->quiet && !ending->error) {
        status->files += writing->of_ranks.files;
        status->bytes += writing->of_ranks.bytes;
        if (!writing->is_part)
            write_back_say_arrived(&writing->spool, status, writing->arrived.files ? waited : 0);
        write_back_say_waits(writing->shared, ended - began);
    }
    if (writing->shared->has_diverted)
        write_back_say_diverted();
    uploader_free(&writing->uploader);
    spool_close(&writing->spool);
    return has_arrived && !writing->shared->has_diverted;
}
