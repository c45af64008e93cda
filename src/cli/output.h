/* The --output side of `hither run`: its options, and the calls and messages around the job.
 * `recover` shares the wait for the uploader. */
#pragma once

#include "cli/cache_context.h"
#include "cli/launch.h"
#include "writeback/writeback.h"

/* Rows for a table of options, whose flags have a struct output_flags at `base`. */
/* clang-format off */
#define OUTPUT_OPTIONS(base)                                                                       \
    {"output", 0, VALUE_TARGET, "DIR", (base) + offsetof(struct output_flags, place),              \
     "give the job a local folder, as {output} and as\n"                                           \
     "$HITHER_OUTPUT, and upload it to DIR, or as NAME.zip"},                                      \
    {"output-last", 0, VALUE_GLOBS, "GLOB", (base) + offsetof(struct output_flags, last),          \
     "upload matching files after all else (repeatable)"},                                         \
    {"output-copy-in", 0, VALUE_SWITCH, NULL, (base) + offsetof(struct output_flags, copy_in),     \
     "start the local folder from what DIR holds, and\n"                                           \
     "remove from DIR what the job removes"},                                                      \
    {"output-prune", 0, VALUE_SWITCH, NULL, (base) + offsetof(struct output_flags, prunes),        \
     "accepted with --output-copy-in, which implies it"},                                          \
    {"output-replace", 0, VALUE_SWITCH, NULL, (base) + offsetof(struct output_flags, replaces),    \
     "replace what DIR holds, though the job cannot see it"},                                      \
    {"bwlimit", 0, VALUE_RATE, "RATE", (base) + offsetof(struct output_flags, rate),               \
     "upload output no faster than this"}
/* clang-format on */

/* What is wrong with this combination of flags, or NULL. */
const char *output_misuse(const struct output_flags *flags);

struct output {
    const struct settings *settings;
    bool is_direct; /* the job writes to the destination itself, and there is no spool */

    struct spool spool;
    struct uploader uploader;
    struct string_list command; /* with {output} replaced */
};

/* Makes the job's directory, and starts the uploader. `node` is NULL if there is no cache.
 * Returns 0, or a negative error once it has said why. Call output_end in any case. */
int output_begin(const struct settings *settings, const struct output_flags *flags,
                 struct cache_context *node, struct output *out);

/* Waits for the upload once the job has ended, or has failed to start. Returns whether all has
 * arrived, and says so. */
bool output_finish(struct output *output, const struct ending *ending);

/* Frees what output_begin made. */
void output_end(struct output *output);

/* Waits for an uploader, shows its progress, and has it stop at a signal. Call interrupt_catch
 * first. */
void output_await(struct uploader *uploader, bool quiet);

/* The same once the job has ended, with a second uploader if the first was killed. Returns whether
 * all has arrived. */
bool output_await_rest(struct uploader *uploader, const struct ending *ending, bool quiet);

/* Says so if killed runs have left output on this node. `cache` is a cache's directory, or NULL. */
void output_mention_waiting(const struct settings *settings, const char *cache);
