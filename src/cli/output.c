#include "cli/output.h"

#include "cache/place.h"
#include "cli/interrupt.h"
#include "util/clock.h"
#include "util/quote.h"
#include "util/units.h"
#include "view/message.h"
#include "view/upload.h"
#include "writeback/conflicts.h"
#include "writeback/destination.h"
#include "writeback/multinode.h"
#include "writeback/spool.h"
#include "writeback/writeback.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define PLACEHOLDER "{output}"

/* Seconds. Slurm kills a job 30 s after its TERM, and a uploader takes a moment to stop. */
static const double kill_wait = 30, term_patience = 25, least_patience = 1;

/* What the cache leaves free for a job to write into before the helper has made more room. */
static const uint64_t headroom = UINT64_C(4) << 30;

struct preparation {
    struct output *output;
    struct cache_context
        *cache_context; /* NULL unless there is a cache on the disk of the job's directory */
    uint64_t room;
};

const char *output_misuse(const struct output_flags *flags)
{
    if (flags->prunes && !flags->copy_in)
        return "--output-prune goes with --output-copy-in";
    if (flags->place)
        return flags->copy_in && destination_is_zip(flags->place)
                   ? "--output-copy-in takes a folder, not an archive"
                   : NULL;
    return flags->last.count ? "--output-last goes with --output"
           : flags->copy_in  ? "--output-copy-in goes with --output"
           : flags->replaces ? "--output-replace goes with --output"
           : flags->rate     ? "--bwlimit goes with --output"
                             : NULL;
}

static bool substitute(struct output *output, const char *dir)
{
    for (char **word = output->settings->command; *word; word++) {
        char *text = NULL;
        size_t size = 0;
        FILE *out = open_memstream(&text, &size);
        if (!out)
            return false;
        const char *rest = *word;
        for (const char *at; (at = strstr(rest, PLACEHOLDER)); rest = at + strlen(PLACEHOLDER))
            fprintf(out, "%.*s%s", (int)(at - rest), rest, dir);
        fputs(rest, out);
        if (fclose(out) != 0 || !string_list_take(&output->command, text))
            return false;
    }
    return setenv(OUTPUT_VARIABLE, dir, 1) == 0;
}

/* The cache's copies count as room, since they make way. */
static uint64_t room_of(const struct spool *spool, const struct cache_context *cache_context)
{
    struct statvfs disk;
    uint64_t room = statvfs(spool->local, &disk) == 0 ? (uint64_t)disk.f_bavail * disk.f_frsize : 0;
    struct quota *quota =
        cache_context ? quota_new(cache_context->plan.cache, cache_context->plan.limits) : NULL;
    if (quota && room < UINT64_C(25) * headroom) /* otherwise not worth a count of the copies */
        room += quota_used(quota);
    quota_free(quota);
    return cache_context && cache_context->in_memory ? min_u64(room, cache_context->plan.memory)
                                                     : room;
}

static void make_way(struct cache_context *cache_context, uint64_t bytes)
{
    struct cache_limits limits = cache_context->plan.limits;
    limits.reserve += bytes;
    struct quota *quota = quota_new(&cache_context->cache, limits);
    if (quota && quota_disk_is_short(quota))
        quota_enforce(quota);
    quota_free(quota);
}

static bool make_room_to_copy(void *context, uint64_t files, uint64_t bytes)
{
    const struct preparation *preparation = context;
    const struct output *output = preparation->output;
    if (files && !output->settings->quiet)
        say("copying in %s file%s (%s) from %s.", format_count(files).text, files == 1 ? "" : "s",
            format_size(bytes).text, show(output->spool.config.destination).text);
    if (bytes <= preparation->room && preparation->cache_context)
        make_way(preparation->cache_context, bytes);
    return bytes <= preparation->room;
}

static bool start_from_destination(struct preparation *preparation)
{
    const struct spool *spool = &preparation->output->spool;
    struct copying copying = {spool, make_room_to_copy, preparation, ""};
    int error = copy_in(&copying);
    if (error == -ENOSPC)
        say("cannot copy in %s: the local disk has room for only %s; choose another with --cache.",
            show(spool->config.destination).text, format_size(preparation->room).text);
    else if (error)
        say("cannot copy in %s: %s", show(copying.failed_path).text, strerror(-error));
    return !error;
}

static bool make_order(const struct settings *settings, const struct output_flags *flags,
                       struct spool_config *config)
{
    *config = (struct spool_config){.command = quote_words(settings->command),
                                    .rate = flags->rate,
                                    .prunes = flags->copy_in,
                                    .replaces = flags->replaces,
                                    .last_needs_success = true};
    int error = config->command ? destination_prepare(flags->place, config) : -ENOMEM;
    for (size_t i = 0; !error && i < flags->last.count; i++)
        error = string_list_add(&config->last, flags->last.items[i]) ? 0 : -ENOMEM;
    if (error)
        say("cannot write output to %s: %s", show(flags->place).text, upload_error_text(error));
    return !error;
}

/* Takes over `order`. */
static bool make_spool(struct output *output, struct spool_config *config,
                       const struct cache_context *cache_context)
{
    const struct settings *settings = output->settings;
    char home[PATH_MAX], lasting[PATH_MAX];
    struct mounts *mounts = NULL;
    int error = place_beside_cache(cache_context ? cache_context->cache.dir : settings->cache,
                                   SPOOL_FORMAT, home);
    output->is_job_scratch =
        !error && mounts_read(NULL, &mounts) == 0 && is_job_scratch(mounts, home);
    if (output->is_job_scratch && !settings->cache && find_persistent_dir(mounts, home, lasting)) {
        memcpy(home, lasting, PATH_MAX);
        output->is_job_scratch = false;
    }
    mounts_free(mounts);
    if (error || (error = spool_create(home, config, &output->spool)))
        say("cannot make a local folder for the output%s%s: %s; choose a place with --cache.",
            *home ? " in " : "", show(home).text, cache_error_text(error));
    return !error;
}

static bool shares_disk(const struct spool *spool, const struct cache_context *cache_context)
{
    struct stat output, cache;
    return cache_context && stat(spool->local, &output) == 0 &&
           stat(cache_context->cache.dir, &cache) == 0 && output.st_dev == cache.st_dev;
}

/* Fills the job's directory with what it starts from, and starts the uploader. */
static bool start_upload(struct output *output, const struct output_flags *flags,
                         struct cache_context *cache_context)
{
    const struct settings *settings = output->settings;
    struct spool *spool = &output->spool;
    const struct spool_config *config = &spool->config;
    cache_context = shares_disk(spool, cache_context) ? cache_context : NULL;
    struct preparation preparation = {output, cache_context, room_of(spool, cache_context)};
    modes_prepare(spool);
    if (flags->copy_in && !start_from_destination(&preparation))
        return false;
    bool hides_files =
        !flags->copy_in && (config->is_zip ? config->archive_before != 0
                                           : !dir_is_empty(AT_FDCWD, config->destination));
    int error =
        hides_files && !config->is_zip && !config->replaces ? placeholders_create(spool) : 0;
    output->uploader =
        (struct uploader){spool, settings->state, cache_context ? &cache_context->plan : NULL,
                          .warn = upload_say_trouble};
    if (error || (error = spool_commit(spool)) ||
        (error = substitute(output, spool->local) ? uploader_start(&output->uploader, UPLOADER_RUN)
                                                  : -ENOMEM)) {
        say("cannot prepare the output: %s", strerror(-error));
        return false;
    }
    spool_register(settings->state, spool);
    if (!settings->quiet)
        upload_say_room(spool, preparation.room, output->is_job_scratch);
    if (!settings->quiet && hides_files)
        upload_say_in_use(config);
    if (cache_context) { /* from here on, for the helper and not for the uploader */
        cache_context->plan.limits.reserve += min_u64(headroom, preparation.room / 2);
        make_way(cache_context, 0);
    }
    return true;
}

/* A job on several nodes needs a directory that they all see. That is the destination itself,
 * unless something has to be done once the job has ended. */
bool output_begin(const struct settings *settings, const struct output_flags *flags,
                  struct cache_context *cache_context, struct output *out)
{
    *out = (struct output){settings, .spool.fd = -1};
    struct spool_config config;
    bool fine = make_order(settings, flags, &config);
    const char *spread = fine ? multinode_reason(settings->command) : NULL;
    config.is_shared = spread;
    out->is_direct = spread && !config.is_zip && !config.last.count;
    if (spread && !settings->quiet)
        upload_say_multinode(&config, spread, out->is_direct);
    if (out->is_direct && !(fine = substitute(out, config.spelling)))
        say("cannot prepare the output: %s", strerror(ENOMEM));
    if (!out->is_direct)
        fine = fine && make_spool(out, &config, cache_context) &&
               start_upload(out, flags, cache_context);
    if (!fine && out->spool.fd >= 0)
        spool_remove(&out->spool);
    spool_config_clear(&config);
    return fine;
}

/* A TERM or a HUP leaves time to upload what can be; Ctrl-C, or a second signal, does not. */
void output_await(struct uploader *uploader, bool quiet)
{
    struct progress progress = {.quiet = quiet};
    const struct upload_status *status = uploader->status;
    double began = clock_now();
    uint64_t before = status->sent_bytes;
    for (unsigned heeded = 0; !uploader_has_ended(uploader);) {
        double now = clock_now();
        if (interrupt_count() > heeded) {
            heeded = interrupt_count();
            bool at_once = heeded > 1 || interrupt_signal() == SIGINT;
            uploader_stop_by(uploader, at_once ? now : now + term_patience);
        }
        if (!status->has_arrived && now > began + least_patience)
            upload_show_progress(&progress, status,
                                 (double)(status->sent_bytes - before) / (now - began));
    }
    progress_clear(&progress);
}

bool output_finish(struct output *output, const struct ending *ending)
{
    double terminated_at = ending->terminated_at;
    struct uploader *uploader = &output->uploader;
    double ended = clock_now();
    if (terminated_at > 0 && ended < terminated_at + kill_wait)
        uploader_stop_by(uploader, terminated_at + term_patience > ended + least_patience
                                       ? terminated_at + term_patience
                                       : ended + least_patience);
    uploader_job_ended(uploader);
    output_await(uploader, output->settings->quiet);
    if (uploader->status->error == UPLOAD_KILLED && uploader_start(uploader, UPLOADER_RESTART) == 0)
        output_await(uploader, output->settings->quiet);

    bool has_arrived = uploader->status->has_arrived;
    if (!has_arrived)
        upload_say_undelivered(&output->spool, uploader->status);
    else if (!output->settings->quiet && !ending->error)
        upload_say_arrived(&output->spool, uploader->status, clock_now() - ended);
    upload_say_kept(&output->spool, uploader->status);
    return has_arrived;
}

void output_end(struct output *output)
{
    uploader_free(&output->uploader);
    spool_close(&output->spool);
    string_list_clear(&output->command);
}

void output_mention_waiting(const struct settings *settings, const char *cache)
{
    struct string_list paths = {0};
    size_t waiting = 0;
    if (cache)
        spools_list(cache, false, &paths);
    spools_list_registered(settings->state, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        struct spool spool;
        if (spool_open(paths.items[i], false, &spool) == 0 && !waiting++)
            say("output for %s waits on this node since a run did not finish; see 'hither recover "
                "--list %s'.",
                show(spool.config.destination).text, show_word(spool.path).text);
        spool_close(&spool);
    }
    if (waiting > 1)
        say("so does that of %s more; 'hither recover' ships it, or says what holds it back.",
            format_count(waiting - 1).text);
    string_list_clear(&paths);
}
