#include "view/where.h"

#include "util/json.h"
#include "util/text.h"
#include "util/units.h"

#include <math.h>

enum { MOST_ROWS = 20 };

void locality_print(const struct locality *locality, FILE *out)
{
    fprintf(out, "%s%s in %s file%s%s\n", locality->is_partial ? "At least " : "",
            format_size(locality->bytes).text, format_count(locality->files).text,
            locality->files == 1 ? "" : "s",
            locality->count ? ":" : ", of which no node is known to hold any.");
    for (size_t i = 0; i < locality->count && i < MOST_ROWS; i++) {
        const struct node_share *at = &locality->nodes[i];
        fprintf(out, "%4.0f%%  %-12s  ", floor(at->fraction * 100), show(at->name).text);
        if (at->owned)
            fprintf(out, "%s on its own disk%s", format_size(at->owned).text,
                    at->cached ? ", " : "");
        if (at->cached)
            fprintf(out, "%s in its cache, as of %s ago", format_size(at->cached).text,
                    format_time_from_now(at->noted).text);
        fputc('\n', out);
    }
    if (locality->count > MOST_ROWS)
        fprintf(out, "And %s more nodes; --json has all.\n",
                format_count(locality->count - MOST_ROWS).text);
}

void locality_print_json(const struct locality *locality, FILE *out)
{
    json_t *nodes = json_array();
    for (size_t i = 0; i < locality->count; i++) {
        const struct node_share *at = &locality->nodes[i];
        json_array_append_new(
            nodes, json_pack("{so so so so so}", "name", json_text(at->name), "fraction",
                             json_number(at->fraction), "cached_bytes", json_count(at->cached),
                             "own_bytes", json_count(at->owned), "noted",
                             at->noted ? json_number(usec_to_seconds(at->noted)) : json_null()));
    }
    json_print(json_pack("{so so so}", "bytes", json_count(locality->bytes), "files",
                         json_count(locality->files), "nodes", nodes),
               out);
}
