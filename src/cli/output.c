#include "cli/output.h"

#include "cli/interrupt.h"
#include "util/cleanup.h"
#include "util/quote.h"
#include "util/units.h"
#include "view/message.h"
#include "view/upload.h"
#include "writeback/spool.h"

#include <signal.h>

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

static int make_spool(struct preparation *preparation)
{
    const char *path = preparation->failed_path;
    int error = prepare_spool(preparation);
    if (error) {
        say("cannot make a local folder for the output%s%s: %s; choose a place with --cache.",
            *path ? " in " : "", show(path).text, cache_error_text(error));
        return error;
    }
    error = preparation->flags->copy_in ? prepare_copy_in(preparation) : 0;
    if (error == -ENOSPC)
        say("cannot copy in %s: the local disk has room for only %s; choose another with --cache.",
            show(preparation->spool->config.destination).text, format_size(preparation->room).text);
    else if (error)
        say("cannot copy in %s: %s", show(path).text, strerror(-error));
    return error;
}

static int start_uploader(struct output *output, struct preparation *preparation)
{
    const struct settings *settings = output->settings;
    struct spool *spool = &output->spool;
    output->uploader.plan = preparation->plan;
    int error = prepare_commit(preparation);
    if (error || (error = prepare_command(preparation, spool->local, &output->command)) ||
        (error = uploader_start(&output->uploader, UPLOADER_RUN)))
        return error;
    spool_register(settings->state, spool);
    if (!settings->quiet)
        upload_say_room(spool, preparation->room, preparation->is_job_scratch);
    if (!settings->quiet && preparation->hides_files)
        upload_say_in_use(&spool->config);
    prepare_headroom(preparation);
    return 0;
}

static int prepare(struct output *output, struct preparation *preparation)
{
    int error = prepare_destination(preparation);
    if (error) {
        say("cannot write output to %s: %s", show(preparation->flags->place).text,
            upload_error_text(error));
        return error;
    }
    output->is_direct = preparation->is_direct;
    if (preparation->multinode && !output->settings->quiet)
        upload_say_multinode(&preparation->config, preparation->multinode, output->is_direct);
    if (!output->is_direct && (error = make_spool(preparation)))
        return error;
    error = output->is_direct
                ? prepare_command(preparation, preparation->config.spelling, &output->command)
                : start_uploader(output, preparation);
    if (error)
        say("cannot prepare the output: %s", strerror(-error));
    return error;
}

int output_begin(const struct settings *settings, const struct output_flags *flags,
                 struct cache_context *node, struct output *out)
{
    *out = (struct output){settings, .spool.fd = -1};
    out->uploader = (struct uploader){&out->spool, settings->state,
                                      .stats = node ? &node->cache.run->stats : NULL,
                                      .warn = upload_say_trouble};
    struct preparation preparation = {
        .flags = flags,
        .command = settings->command,
        .spool = &out->spool,
        .chosen_cache = settings->cache,
        .plan = node ? &node->plan : NULL,
        .cache_in_memory = node && node->space.in_memory,
        .announce_copy = settings->quiet ? NULL : upload_say_copying,
    };
    int error = prepare(out, &preparation);
    if (error && out->spool.fd >= 0)
        spool_remove(&out->spool);
    spool_config_clear(&preparation.config);
    return error;
}

/* A TERM or a HUP leaves some time to upload; Ctrl-C or a second signal does not. */
void output_await(struct uploader *uploader, bool quiet)
{
    struct progress progress = {.quiet = quiet};
    const struct upload_status *status = uploader->status;
    usec_t began = time_now();
    uint64_t before = status->sent_bytes;
    for (unsigned heeded = 0; !uploader_has_ended(uploader);) {
        if (interrupt_count() > heeded) {
            heeded = interrupt_count();
            if (heeded > 1 || interrupt_signal() == SIGINT)
                uploader_stop_by(uploader, time_now());
            else
                uploader_heed_term(uploader, time_now());
        }
        if (!status->has_arrived && time_now() > began + SECOND)
            upload_show_progress(&progress, status,
                                 (double)(status->sent_bytes - before) / seconds_since(began));
    }
    progress_clear(&progress);
}

bool output_await_rest(struct uploader *uploader, const struct ending *ending, bool quiet)
{
    uploader_heed_term(uploader, ending->term_at);
    uploader_job_ended(uploader);
    output_await(uploader, quiet);
    if (uploader->status->error == UPLOAD_KILLED && uploader_start(uploader, UPLOADER_RESTART) == 0)
        output_await(uploader, quiet);
    return uploader->status->has_arrived;
}

bool output_finish(struct output *output, const struct ending *ending)
{
    struct uploader *uploader = &output->uploader;
    usec_t ended = time_now();
    bool has_arrived = output_await_rest(uploader, ending, output->settings->quiet);
    if (!has_arrived)
        upload_say_undelivered(&output->spool, uploader->status);
    else if (!output->settings->quiet && !ending->error)
        upload_say_arrived(&output->spool, uploader->status, seconds_since(ended));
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
    AUTO(string_list_clear) struct string_list paths = {0};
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
        say("so does that of %s more; 'hither recover' uploads it, or says what holds it back.",
            format_count(waiting - 1).text);
}
