#include "view/holdings.h"

#include "util/cleanup.h"
#include "util/json.h"
#include "util/text.h"
#include "util/units.h"

#include <time.h>

enum { MOST_ROWS = 20 };

/* The copies of the files in one directory. */
struct row {
    const char *path; /* of one of its files */
    int length;       /* of the directory's part of that */
    uint64_t files, bytes, pinned_bytes;
    int64_t used, pinned_until; /* seconds since 1970, as in the JSON; or 0 */
};

static int by_dir(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    int order = memcmp(a->path, b->path, (size_t)(a->length < b->length ? a->length : b->length));
    return order ? order : a->length - b->length;
}

static int by_size(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    return a->bytes == b->bytes ? by_dir(a, b) : a->bytes < b->bytes ? 1 : -1;
}

/* The directories, largest first, which the caller frees. */
static struct row *rows_of(const struct catalog *catalog, size_t *count)
{
    struct row *rows = calloc(catalog->count + 1, sizeof *rows);
    *count = 0;
    if (!rows)
        return NULL;
    for (size_t i = 0; i < catalog->count; i++) {
        const struct catalog_entry *item = &catalog->items[i];
        int length = (int)(strrchr(item->path, '/') - item->path);
        rows[i] = (struct row){item->path, length ? length : 1, .files = 1, .bytes = item->held};
        if (item->used > time(NULL) + 1) { /* a last use in the future marks a pin */
            rows[i].pinned_bytes = item->held;
            rows[i].pinned_until = item->used;
        } else {
            rows[i].used = item->used;
        }
    }
    qsort(rows, catalog->count, sizeof *rows, by_dir);
    for (size_t i = 0; i < catalog->count; i++) {
        struct row *last = *count ? &rows[*count - 1] : NULL;
        if (!last || by_dir(last, &rows[i]) != 0) {
            rows[(*count)++] = rows[i];
            continue;
        }
        last->files++;
        last->bytes += rows[i].bytes;
        last->pinned_bytes += rows[i].pinned_bytes;
        last->used = rows[i].used > last->used ? rows[i].used : last->used;
        last->pinned_until =
            rows[i].pinned_until > last->pinned_until ? rows[i].pinned_until : last->pinned_until;
    }
    qsort(rows, *count, sizeof *rows, by_size);
    return rows;
}

void holdings_print(const struct holdings *holdings, FILE *out)
{
    size_t count;
    AUTO_FREE struct row *rows = rows_of(holdings->catalog, &count);
    fprintf(out, "%s%s holds %s of at most %s, and leaves %s of its disk free.\n",
            show(holdings->dir).text, holdings->in_memory ? ", in RAM," : "",
            format_size(holdings->used).text, format_size(holdings->capacity).text,
            format_size(holdings->reserve).text);
    if (count)
        fprintf(out, "\n%8s %10s %9s %11s  %s\n", "size", "files", "last use", "pinned for",
                "folder");
    for (size_t i = 0; i < count && i < MOST_ROWS; i++) {
        char dir[SHORT_PATH_MAX];
        snprintf(dir, sizeof dir, "%.*s", rows[i].length, rows[i].path);
        fprintf(out, "%8s %10s %9s %11s  %s\n", format_size(rows[i].bytes).text,
                format_count(rows[i].files).text,
                format_time_from_now(usec_from_seconds((double)rows[i].used)).text,
                format_time_from_now(usec_from_seconds((double)rows[i].pinned_until)).text,
                show(dir).text);
    }
    if (count > MOST_ROWS)
        fprintf(out, "And %s smaller folders; --json has all.\n",
                format_count(count - MOST_ROWS).text);
    if (holdings->trees)
        fprintf(out, "\nTrees of 'stage --tree': %zu.\n", holdings->trees);
}

void holdings_print_json(const struct holdings *holdings, FILE *out)
{
    size_t count;
    AUTO_FREE struct row *rows = rows_of(holdings->catalog, &count);
    json_t *dirs = json_array();
    for (size_t i = 0; i < count; i++) {
        char dir[SHORT_PATH_MAX];
        snprintf(dir, sizeof dir, "%.*s", rows[i].length, rows[i].path);
        json_array_append_new(
            dirs,
            json_pack("{so so so so so so}", "path", json_text(dir), "files",
                      json_count(rows[i].files), "bytes", json_count(rows[i].bytes), "pinned_bytes",
                      json_count(rows[i].pinned_bytes), "used",
                      rows[i].used ? json_integer(rows[i].used) : json_null(), "pinned_until",
                      rows[i].pinned_until ? json_integer(rows[i].pinned_until) : json_null()));
    }
    json_print(json_pack("{so sb so so so so so}", "cache", json_text(holdings->dir), "in_memory",
                         holdings->in_memory, "bytes", json_count(holdings->used), "limit_bytes",
                         json_count(holdings->capacity), "reserve_bytes",
                         json_count(holdings->reserve), "trees", json_count(holdings->trees),
                         "folders", dirs),
               out);
}
