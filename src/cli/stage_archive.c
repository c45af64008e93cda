#include "cli/stage_archive.h"

#include "archive/unpack.h"
#include "cli/interrupt.h"
#include "sys/numbers.h"
#include "util/json.h"
#include "util/text.h"
#include "view/message.h"
#include "view/staging.h"

#include <stdio.h>
#include <stdlib.h>

struct display {
    struct progress progress;
    struct unpacking unpacking;
};

bool is_archive(const char *path)
{
    struct stat st;
    return archive_ending(path) && stat(path, &st) == 0 && S_ISREG(st.st_mode);
}

static void show_progress(void *context, uint64_t read)
{
    struct display *display = context;
    staging_show_progress(&display->progress, read, display->unpacking.file.size,
                          (double)read / seconds_since(display->unpacking.began));
}

static void print_result(const struct archive_request *request, const struct unpacking *unpacking,
                         int error)
{

    bool is_known = !error && (unpacking->was_there || !request->dry_run);
    struct staging_summary summary = {
        .files[STAGED_WHOLE] = error      ? 0
                               : is_known ? unpacking->files
                                          : 1,
        .bytes[STAGED_WHOLE] = error      ? 0
                               : is_known ? unpacking->bytes
                                          : unpacking->file.size,
        .wanted_bytes = unpacking->file.size,
        .held_bytes = unpacking->was_there ? unpacking->bytes : 0,
        .fetched_bytes = min_u64(unpacking->members.read, unpacking->file.size),
        .failures = error != 0,
        .seconds = seconds_since(unpacking->began),
        .pinned_until = error || request->dry_run ? 0 : request->until,
        .cache = unpacking->plan->cache->dir,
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
    struct display display = {
        .progress.quiet = request->quiet,
        .unpacking = {&cache_context->plan, request->rate, request->until, request->dry_run,
                      interrupt_came, show_progress, .context = &display},
    };
    struct unpacking *unpacking = &display.unpacking;
    int error = unpack_open(unpacking, request->path);
    interrupt_catch();
    if (!error)
        error = unpack_tree(unpacking);
    progress_clear(&display.progress);
    interrupt_obey();
    if (error)
        say("cannot unpack %s%s%s: %s%s%s%s", show(unpacking->member).text,
            *unpacking->member ? " of " : "", show(request->path).text, archives_error_text(error),
            *unpacking->detail ? " (" : "", show(unpacking->detail).text,
            *unpacking->detail ? ")" : "");
    print_result(request, unpacking, error);
    unpack_close(unpacking);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
