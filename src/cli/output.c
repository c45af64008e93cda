#include "cli/output.h"

#include "base/clock.h"
#include "base/quote.h"
#include "base/units.h"
#include "cache/place.h"
#include "cli/interrupt.h"
#include "ship/copy_in.h"
#include "ship/destination.h"
#include "ship/lasting.h"
#include "ship/mixing.h"
#include "ship/signposts.h"
#include "ship/spread.h"
#include "view/message.h"
#include "view/shipping.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define PLACEHOLDER "{output}"

/* Seconds. Slurm kills a job 30 s after its TERM, and a courier takes a moment to stop. */
static const double kill_wait = 30, term_patience = 25, least_patience = 1;

/* What the cache leaves free for a job to write into before the helper has made more room. */
static const uint64_t headroom = UINT64_C(4) << 30;

struct preparation {
    struct output *output;
    struct venue *venue; /* NULL unless there is a cache on the disk of the job's folder */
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

static bool substitute(struct output *output, const char *folder)
{
    for (char **word = output->settings->command; *word; word++) {
        char *text = NULL;
        size_t size = 0;
        FILE *out = open_memstream(&text, &size);
        if (!out)
            return false;
        const char *rest = *word;
        for (const char *at; (at = strstr(rest, PLACEHOLDER)); rest = at + strlen(PLACEHOLDER))
            fprintf(out, "%.*s%s", (int)(at - rest), rest, folder);
        fputs(rest, out);
        if (fclose(out) != 0 || !string_list_take(&output->command, text))
            return false;
    }
    return setenv(OUTPUT_VARIABLE, folder, 1) == 0;
}

/* The cache's copies count as room, since they make way. */
static uint64_t room_of(const struct outbox *outbox, const struct venue *venue)
{
    struct statvfs disk;
    uint64_t room =
        statvfs(outbox->local, &disk) == 0 ? (uint64_t)disk.f_bavail * disk.f_frsize : 0;
    struct quota *quota = venue ? quota_new(venue->plan.cache, venue->plan.limits) : NULL;
    if (quota && room < UINT64_C(25) * headroom) /* otherwise not worth a count of the copies */
        room += quota_used(quota);
    quota_free(quota);
    return venue && venue->in_memory ? min_u64(room, venue->plan.memory) : room;
}

static void make_way(struct venue *venue, uint64_t bytes)
{
    struct cache_limits limits = venue->plan.limits;
    limits.reserve += bytes;
    struct quota *quota = quota_new(&venue->cache, limits);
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
            format_size(bytes).text, show(output->outbox.order.destination).text);
    if (bytes <= preparation->room && preparation->venue)
        make_way(preparation->venue, bytes);
    return bytes <= preparation->room;
}

static bool start_from_destination(struct preparation *preparation)
{
    const struct outbox *outbox = &preparation->output->outbox;
    struct copying copying = {outbox, make_room_to_copy, preparation, ""};
    int error = copy_in(&copying);
    if (error == -ENOSPC)
        say("cannot copy in %s: the local disk has room for only %s; choose another with --cache.",
            show(outbox->order.destination).text, format_size(preparation->room).text);
    else if (error)
        say("cannot copy in %s: %s", show(copying.culprit).text, strerror(-error));
    return !error;
}

static bool make_order(const struct settings *settings, const struct output_flags *flags,
                       struct order *order)
{
    *order = (struct order){.command = quote_words(settings->command),
                            .rate = flags->rate,
                            .prunes = flags->copy_in,
                            .replaces = flags->replaces,
                            .last_needs_success = true};
    int error = order->command ? destination_prepare(flags->place, order) : -ENOMEM;
    for (size_t i = 0; !error && i < flags->last.count; i++)
        error = string_list_add(&order->last, flags->last.items[i]) ? 0 : -ENOMEM;
    if (error)
        say("cannot write output to %s: %s", show(flags->place).text, shipping_error_text(error));
    return !error;
}

/* Takes over `order`. */
static bool make_outbox(struct output *output, struct order *order, const struct venue *venue)
{
    const struct settings *settings = output->settings;
    char home[PATH_MAX], lasting[PATH_MAX];
    struct mounts *mounts = NULL;
    int error =
        place_beside_cache(venue ? venue->cache.folder : settings->cache, OUTBOX_FORMAT, home);
    output->goes_with_job =
        !error && mounts_read(NULL, &mounts) == 0 && goes_with_job(mounts, home);
    if (output->goes_with_job && !settings->cache && lasting_home(mounts, home, lasting)) {
        memcpy(home, lasting, PATH_MAX);
        output->goes_with_job = false;
    }
    mounts_free(mounts);
    if (error || (error = outbox_create(home, order, &output->outbox)))
        say("cannot make a local folder for the output%s%s: %s; choose a place with --cache.",
            *home ? " in " : "", show(home).text, cache_error_text(error));
    return !error;
}

static bool shares_disk(const struct outbox *outbox, const struct venue *venue)
{
    struct stat output, cache;
    return venue && stat(outbox->local, &output) == 0 && stat(venue->cache.folder, &cache) == 0 &&
           output.st_dev == cache.st_dev;
}

/* Fills the job's folder with what it starts from, and starts the courier. */
static bool start_shipping(struct output *output, const struct output_flags *flags,
                           struct venue *venue)
{
    const struct settings *settings = output->settings;
    struct outbox *outbox = &output->outbox;
    const struct order *order = &outbox->order;
    venue = shares_disk(outbox, venue) ? venue : NULL;
    struct preparation preparation = {output, venue, room_of(outbox, venue)};
    modes_prepare(outbox);
    if (flags->copy_in && !start_from_destination(&preparation))
        return false;
    bool hides_files =
        !flags->copy_in && (order->is_zip ? order->archive_before != 0
                                          : !folder_is_empty(AT_FDCWD, order->destination));
    int error = hides_files && !order->is_zip && !order->replaces ? mixing_prepare(outbox) : 0;
    output->courier = (struct courier){outbox, settings->state, venue ? &venue->plan : NULL,
                                       .complain = shipping_say_trouble};
    if (error || (error = outbox_commit(outbox)) ||
        (error = substitute(output, outbox->local) ? courier_start(&output->courier, RESUME_NOT)
                                                   : -ENOMEM)) {
        say("cannot prepare the output: %s", strerror(-error));
        return false;
    }
    signpost_set(settings->state, outbox);
    if (!settings->quiet)
        shipping_say_room(outbox, preparation.room, output->goes_with_job);
    if (!settings->quiet && hides_files)
        shipping_say_in_use(order);
    if (venue) { /* from here on, for the helper and not for the courier */
        venue->plan.limits.reserve += min_u64(headroom, preparation.room / 2);
        make_way(venue, 0);
    }
    return true;
}

/* A job on several nodes needs a folder that they all see. That is the destination itself, unless
 * something has to be done once the job has ended. */
bool output_begin(const struct settings *settings, const struct output_flags *flags,
                  struct venue *venue, struct output *out)
{
    *out = (struct output){settings, .outbox.fd = -1};
    struct order order;
    bool fine = make_order(settings, flags, &order);
    const char *spread = fine ? spread_reason(settings->command) : NULL;
    order.is_shared = spread;
    out->is_direct = spread && !order.is_zip && !order.last.count;
    if (spread && !settings->quiet)
        shipping_say_spread(&order, spread, out->is_direct);
    if (out->is_direct && !(fine = substitute(out, order.spelling)))
        say("cannot prepare the output: %s", strerror(ENOMEM));
    if (!out->is_direct)
        fine = fine && make_outbox(out, &order, venue) && start_shipping(out, flags, venue);
    if (!fine && out->outbox.fd >= 0)
        outbox_remove(&out->outbox);
    order_clear(&order);
    return fine;
}

/* A TERM or a HUP leaves time to ship what can be; Ctrl-C, or a second signal, does not. */
void output_await(struct courier *courier, bool quiet)
{
    struct progress progress = {.quiet = quiet};
    const struct tracking *tracking = courier->tracking;
    double began = clock_now();
    uint64_t before = tracking->sent_bytes;
    for (unsigned heeded = 0; !courier_has_ended(courier);) {
        double now = clock_now();
        if (interrupt_count() > heeded) {
            heeded = interrupt_count();
            bool at_once = heeded > 1 || interrupt_signal() == SIGINT;
            courier_stop_by(courier, at_once ? now : now + term_patience);
        }
        if (!tracking->has_arrived && now > began + least_patience)
            shipping_show_progress(&progress, tracking,
                                   (double)(tracking->sent_bytes - before) / (now - began));
    }
    progress_clear(&progress);
}

bool output_finish(struct output *output, const struct ending *ending)
{
    double terminated_at = ending->terminated_at;
    struct courier *courier = &output->courier;
    double ended = clock_now();
    if (terminated_at > 0 && ended < terminated_at + kill_wait)
        courier_stop_by(courier, terminated_at + term_patience > ended + least_patience
                                     ? terminated_at + term_patience
                                     : ended + least_patience);
    courier_job_ended(courier);
    output_await(courier, output->settings->quiet);
    if (courier->tracking->error == SHIP_COURIER_DIED && courier_start(courier, RESUME_OWN) == 0)
        output_await(courier, output->settings->quiet);

    bool has_arrived = courier->tracking->has_arrived;
    if (!has_arrived)
        shipping_say_undelivered(&output->outbox, courier->tracking);
    else if (!output->settings->quiet && !ending->error)
        shipping_say_arrived(&output->outbox, courier->tracking, clock_now() - ended);
    shipping_say_spared(&output->outbox, courier->tracking);
    return has_arrived;
}

void output_end(struct output *output)
{
    courier_free(&output->courier);
    outbox_close(&output->outbox);
    string_list_clear(&output->command);
}

void output_mention_waiting(const struct settings *settings, const char *cache)
{
    struct string_list paths = {0};
    size_t waiting = 0;
    if (cache)
        outboxes_list(cache, false, &paths);
    signposts_list(settings->state, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        struct outbox outbox;
        if (outbox_open(paths.items[i], false, &outbox) == 0 && !waiting++)
            say("output for %s waits on this node since a run did not finish; see 'hither recover "
                "--list %s'.",
                show(outbox.order.destination).text, show_word(outbox.path).text);
        outbox_close(&outbox);
    }
    if (waiting > 1)
        say("so does that of %s more; 'hither recover' ships it, or says what holds it back.",
            format_count(waiting - 1).text);
    string_list_clear(&paths);
}
