#include "view/staging.h"

#include "util/json.h"
#include "util/text.h"
#include "util/units.h"
#include "view/message.h"

#include <stdio.h>

void staging_show_progress(struct progress *progress, uint64_t done, uint64_t all, double rate)
{
    done = min_u64(done, all);
    if (rate >= 1)
        progress_show(progress, "%s of %s, %s/s, %s left", format_size(done).text,
                      format_size(all).text, format_size((uint64_t)rate).text,
                      format_seconds((double)(all - done) / rate).text);
    else
        progress_show(progress, "%s of %s", format_size(done).text, format_size(all).text);
}

void staging_say_too_large(const struct staging_summary *summary, bool goes_on)
{
    say("%s does not fit in the cache, which has room for %s; %s. See --cache and --cache-size.",
        format_size(summary->wanted_bytes).text, format_size(summary->capacity).text,
        goes_on ? "staging what does" : "a tree needs all of it");
}

static void describe(const struct staging_summary *summary, char *out, size_t size)
{
    const uint64_t *files = summary->files;
    uint64_t count = files[STAGED_WHOLE] + files[STAGED_NOT_YET];
    uint64_t bytes = summary->bytes[STAGED_WHOLE] + summary->bytes[STAGED_NOT_YET];
    FILE *text = fmemopen(out, size, "w");
    if (!text)
        return;
    if (!summary->wanted_bytes || summary->wanted_bytes == summary->bytes[STAGED_NEEDLESS])
        fprintf(text, "nothing to stage: %s.",
                summary->bytes[STAGED_NEEDLESS]
                    ? "it is local, or skipped; --path says that a folder is not local"
                    : "no file with data was found");
    else if (summary->dry_run)
        fprintf(text, "would fetch %s of %s in %s file%s.",
                format_size(bytes - min_u64(bytes, summary->held_bytes)).text,
                format_size(bytes).text, format_count(count).text, count == 1 ? "" : "s");
    else
        fprintf(text, "%s in %s file%s is in the cache; fetched %s in %s.", format_size(bytes).text,
                format_count(count).text, count == 1 ? "" : "s",
                format_size(summary->fetched_bytes).text, format_seconds(summary->seconds).text);
    if (files[STAGED_NO_ROOM])
        fprintf(text, " There is no room for %s more.",
                format_size(summary->bytes[STAGED_NO_ROOM]).text);
    if (summary->needs_frozen)
        fputs(" This storage cannot show that a file is still the same, so a later job will fetch "
              "it again unless both it and 'hither stage' are given --frozen.",
              text);
    (void)fclose(text);
}

json_t *staging_json(const struct staging_summary *summary)
{
    char text[512] = "";
    json_t *root = json_object();
    describe(summary, text, sizeof text);
    json_put(root, "summary", json_text(text));
    json_put(root, "cache", json_text(summary->cache));
    json_put(root, "tree", json_text_or_null(summary->tree));
    json_put(root, "files",
             json_count(summary->files[STAGED_WHOLE] + summary->files[STAGED_NOT_YET]));
    json_put(root, "bytes",
             json_count(summary->bytes[STAGED_WHOLE] + summary->bytes[STAGED_NOT_YET]));
    json_put(root, "held_bytes", json_count(summary->held_bytes));
    json_put(root, "fetched_bytes", json_count(summary->fetched_bytes));
    json_put(root, "no_room_bytes", json_count(summary->bytes[STAGED_NO_ROOM]));
    json_put(root, "failures", json_count(summary->failures));
    json_put(root, "seconds", json_number(summary->seconds));
    json_put(root, "pinned_until",
             summary->pinned_until ? json_integer(summary->pinned_until) : json_null());
    return root;
}

void staging_print(const struct staging_summary *summary, bool quiet)
{
    char text[512] = "";
    describe(summary, text, sizeof text);
    if (summary->dry_run)
        puts(text);
    else if (!quiet && (summary->wanted_bytes || !summary->failures))
        say("%s", text);
    if (summary->tree)
        puts(summary->tree); /* as it is, since a program is to open it */
}

void staging_print_nodes(const json_t *nodes)
{
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const json_t *result = json_object_get(node, "result");
        const json_t *parts[] = {json_object_get(result, "summary"),
                                 json_object_get(result, "tree"), json_object_get(node, "error")};
        printf("%s:", show(json_string_value(json_object_get(node, "name"))).text);
        for (size_t j = 0; j < sizeof parts / sizeof(json_t *); j++)
            if (json_is_string(parts[j]))
                printf(" %s", show(json_string_value(parts[j])).text);
        putchar('\n');
    }
}
