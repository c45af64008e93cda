#include "view/where.h"

#include "util/json.h"
#include "util/text.h"
#include "util/units.h"

#include <math.h>

enum { MOST_ROWS = 20 };

void holders_print(const struct holders *holders, FILE *out)
{
    fprintf(out, "%s%s in %s file%s%s\n", holders->is_partial ? "At least " : "",
            format_size(holders->bytes).text, format_count(holders->files).text,
            holders->files == 1 ? "" : "s",
            holders->count ? ":" : ", of which no node is known to hold any.");
    for (size_t i = 0; i < holders->count && i < MOST_ROWS; i++) {
        const struct holder *at = &holders->items[i];
        fprintf(out, "%4.0f%%  %-12s  ", floor(at->fraction * 100), show(at->name).text);
        if (at->owned)
            fprintf(out, "%s on its own disk%s", format_size(at->owned).text,
                    at->cached ? ", " : "");
        if (at->cached)
            fprintf(out, "%s in its cache, as of %s ago", format_size(at->cached).text,
                    format_from_now(at->noted).text);
        fputc('\n', out);
    }
    if (holders->count > MOST_ROWS)
        fprintf(out, "And %s more nodes; --json has all.\n",
                format_count(holders->count - MOST_ROWS).text);
}

void holders_print_json(const struct holders *holders, FILE *out)
{
    json_t *nodes = json_array();
    for (size_t i = 0; i < holders->count; i++) {
        const struct holder *at = &holders->items[i];
        json_array_append_new(
            nodes, json_pack("{so so so so so}", "name", json_text(at->name), "fraction",
                             json_number(at->fraction), "cached_bytes", json_count(at->cached),
                             "own_bytes", json_count(at->owned), "noted",
                             at->noted > 0 ? json_number(at->noted) : json_null()));
    }
    json_print(json_pack("{so so so}", "bytes", json_count(holders->bytes), "files",
                         json_count(holders->files), "nodes", nodes),
               out);
}
