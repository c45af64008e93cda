/* hither pack: writes a directory of many small files as one zip. */
#include "archive/pack.h"

#include "archive/members.h"
#include "cli/interrupt.h"
#include "settings/settings.h"
#include "util/files.h"
#include "util/json.h"
#include "util/text.h"
#include "util/units.h"
#include "view/message.h"
#include "view/staging.h"
#include "writeback/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct flags {
    uint64_t rate;
    bool force, json;
};

struct pack {
    char dir[PATH_MAX], parent[PATH_MAX], archive[PATH_MAX], temp[PATH_MAX];
    struct progress progress;
    usec_t began;
};

static bool show_progress(void *context, uint64_t done, uint64_t all)
{
    struct pack *pack = context;
    if (!all)
        progress_show(&pack->progress, "looking at files");
    else if (done > all)
        progress_show(&pack->progress, "verifying: %s of %s", format_size(done - all).text,
                      format_size(all).text);
    else
        staging_show_progress(&pack->progress, done, all,
                              (double)done / seconds_since(pack->began));
    return !interrupt_came();
}

/* Names the archive and its temporary file. `given` is a file, a directory to put the archive in,
 * or NULL. */
static int name_archive(struct pack *pack, const char *given)
{
    char path[2 * PATH_MAX], id[SPOOL_ID + 1];
    struct stat st;
    if (given && (stat(given, &st) < 0 || !S_ISDIR(st.st_mode)))
        snprintf(path, sizeof path, "%s", given);
    else
        snprintf(path, sizeof path, "%s%s.zip", given ? given : "",
                 given ? strrchr(pack->dir, '/') : pack->dir);
    char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    if (slash)
        *slash = '\0';
    if (!realpath(!slash ? "." : slash == path ? "/" : path, pack->parent))
        return -errno;
    const char *above = pack->parent[1] ? pack->parent : "";
    spool_choose_id(id);
    int error = format_path(pack->archive, "%s/%s", above, name);
    return error ? error : format_path(pack->temp, "%s/" TEMP_PREFIX "%s", above, id);
}

static void print_result(const struct pack *pack, const struct packing *packing, bool json,
                         bool quiet)
{
    double seconds = seconds_since(pack->began);
    if (json)
        json_print(json_pack("{so so so so}", "archive", json_text(pack->archive), "files",
                             json_count(packing->files), "bytes", json_count(packing->bytes),
                             "seconds", json_number(seconds)),
                   stdout);
    else if (!quiet)
        say("packed %s file%s (%s) into %s, and verified it, in %s.",
            format_count(packing->files).text, packing->files == 1 ? "" : "s",
            format_size(packing->bytes).text, show(pack->archive).text,
            format_seconds(seconds).text);
}

static int command_pack(struct settings *settings)
{
    const struct flags *flags = settings->flags;
    static struct pack pack;
    char *const *words = settings->operands.items;
    struct stat st;
    pack = (struct pack){.progress.quiet = settings->quiet, .began = time_now()};
    struct packing packing = {.dir = pack.dir,
                              .temp = pack.temp,
                              .excluded = pack.archive,
                              .rate = flags->rate,
                              .progress = show_progress,
                              .context = &pack};
    int error = realpath(words[0], pack.dir) ? 0 : -errno;
    if (error) {
        say("cannot pack %s: %s", show(words[0]).text, strerror(-error));
        return EXIT_FAILURE;
    }
    error = name_archive(&pack, words[1]);
    if (!error && !flags->force && lstat(pack.archive, &st) == 0)
        error = -EEXIST;
    interrupt_catch();
    if (!error && ((error = pack_dir(&packing)) ||
                   (error = rename_to(AT_FDCWD, pack.temp, pack.archive, flags->force)) ||
                   (error = sync_dir(AT_FDCWD, pack.parent))))
        (void)unlink(pack.temp);
    progress_clear(&pack.progress);
    interrupt_obey();
    if (error == -EEXIST)
        say("%s exists; give --force to replace it.", show(pack.archive).text);
    else if (*packing.failed_path)
        say("cannot pack %s: %s", show(packing.failed_path).text, archives_error_text(error));
    else if (error)
        say("cannot write %s: %s", show(*pack.archive || !words[1] ? pack.archive : words[1]).text,
            archives_error_text(error));
    else
        print_result(&pack, &packing, flags->json, settings->quiet);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const char *misuse(const struct settings *settings)
{
    const struct string_list *words = &settings->operands;
    if (words->count < 1 || words->count > 2)
        return "give a folder, and perhaps the archive to make";
    if (string_list_has(words, ""))
        return "a path is empty";
    const char *archive = words->items[1];
    return archive && archive_ending(archive) && strcasecmp(strrchr(archive, '.'), ".zip") != 0
               ? "pack writes a zip, so the archive's name should end in .zip"
               : NULL;
}

const struct usage usage_pack = {
    .name = "pack",
    .purpose = "put many small files into one zip",
    .question = "Can these small files be one?",
    .answer = "pack DIR",
    .page = "archives.md",
    .main = command_pack,
    .misuse = misuse,
    DEFAULTS(struct flags, 0),
    .words = TAKES_OPERANDS,
    .shared = WITH(QUIET),
    .flags =
        (const struct setting[]){
            {"force", 0, VALUE_SWITCH, NULL, FLAG(force), "replace ARCHIVE if it exists"},
            {"bwlimit", 0, VALUE_RATE, "RATE", FLAG(rate), "write no faster than this"},
            {JSON_OPTION},
            {0},
        },
    .examples = "hither pack /shared/tiles\n"
                "hither pack --force /shared/tiles tiles.zip\n"
                "python train.py --data \"$(hither stage --tree /shared/tiles.zip)\"",
    .synopsis = "hither pack [OPTION...] DIR [ARCHIVE]",
    .description =
        "Writes what DIR holds as one uncompressed zip, by default DIR.zip, and verifies\n"
        "it. DIR stays as it is.",
};
