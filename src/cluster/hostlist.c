#include "cluster/hostlist.h"

#include "util/cleanup.h"
#include "util/lines.h"
#include "util/text.h"

#include <ctype.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define SEPARATORS ", \t\r\n"

enum { MOST_DIGITS = 9 };
enum { MOST_FILE_NAMES = 1000 * 1000 }; /* with repeats: PBS names a host once for each CPU */

static int add_name(const char *name, struct string_list *out, struct error *error)
{
    if (!*name || *name == '-' || name[strspn(name, LETTERS DIGITS "._-@:")])
        return error_set(
            error, -EINVAL,
            "a host name has only letters, digits and . _ - @ : and does not start with -");
    if (out->count >= HOSTLIST_MOST)
        return error_set(error, -E2BIG, "there are over 65,536 hosts");
    return string_list_add(out, name) ? 0 : error_set(error, -ENOMEM, "out of memory");
}

/* Steps over "7" or "01-12" at `*text`, and says whether that is a valid range. */
static bool take_range(const char **text, unsigned long *first, unsigned long *last, int *width)
{
    size_t digits = strspn(*text, DIGITS);
    *width = (int)digits;
    *first = *last = strtoul(*text, NULL, 10);
    *text += digits;
    if (digits && digits <= MOST_DIGITS && **text == '-') {
        digits = strspn(++*text, DIGITS);
        *last = strtoul(*text, NULL, 10);
        *text += digits;
    }
    return digits && digits <= MOST_DIGITS && *first <= *last && (**text == ',' || **text == ']');
}

/* `name` has `length` bytes so far, and the pattern goes on from `text` to `end`.
 * NOLINTNEXTLINE(misc-no-recursion): each level makes the name longer, which is bounded */
static int expand(char name[static HOST_NAME], size_t length, const char *text, const char *end,
                  struct string_list *out, struct error *error)
{
    const char *open = memchr(text, '[', (size_t)(end - text));
    size_t plain = (size_t)((open ? open : end) - text);
    if (length + plain + MOST_DIGITS >= HOST_NAME)
        return error_set(error, -ENAMETOOLONG, "a host name is too long");
    memcpy(name + length, text, plain);
    name[length += plain] = '\0';
    if (!open)
        return add_name(name, out, error);
    const char *close = memchr(open, ']', (size_t)(end - open));
    int code = 0;
    for (text = open; !code && text != close;) {
        unsigned long number;
        unsigned long last;
        int width;
        text++;
        if (!close || !take_range(&text, &number, &last, &width))
            return error_set(error, -EINVAL, "a range is written like n[01-12,15]");
        for (; !code && number <= last; number++) {
            int digits = snprintf(name + length, HOST_NAME - length, "%0*lu", width, number);
            code = expand(name, length + (size_t)digits, close + 1, end, out, error);
        }
    }
    return code;
}

/* The length of `text` up to the first of `separators` that is outside brackets. */
static size_t item_length(const char *text, const char *separators)
{
    size_t length = 0;
    for (bool inside = false; text[length] && (inside || !strchr(separators, text[length]));
         length++)
        inside = text[length] == '[' || (inside && text[length] != ']');
    return length;
}

int hostlist_expand(const char *text, struct string_list *out, struct error *error)
{
    int code = 0;
    while (!code && *(text += strspn(text, SEPARATORS))) {
        char name[HOST_NAME];
        const char *end = text + item_length(text, SEPARATORS);
        code = expand(name, 0, text, end, out, error);
        text = end;
    }
    return code;
}

int hostlist_expand_named(const char *what, const char *text, struct string_list *out,
                          struct error *error)
{
    struct error cause;
    int code = hostlist_expand(text, out, &cause);
    return code ? error_set(error, code, "%s '%.200s': %s", what, text, cause.text) : 0;
}

struct hostfile {
    struct lines lines;
    struct string_list *names;
    size_t seen, next_sort; /* counts of names, with repeats */
};

/* Drops the ":4" of "a:4". An IPv6 address has several colons, and keeps them. */
static void drop_slots(char *name)
{
    char *colon = strchr(name, ':');
    if (colon && colon[1] && !colon[1 + strspn(colon + 1, DIGITS)])
        *colon = '\0';
}

/* Repeats are removed now and then, so that they do not count towards HOSTLIST_MOST. */
static int take_host(struct hostfile *file, const char *word, struct error *error)
{
    struct string_list *names = file->names;
    size_t first = names->count;
    int code = hostlist_expand(word, names, error);
    for (size_t i = first; !code && i < names->count; i++) {
        drop_slots(names->items[i]);
        if (!names->items[i][strspn(names->items[i], DIGITS)])
            code = error_set(error, -EINVAL, "a number is no host");
        else if (++file->seen > MOST_FILE_NAMES)
            code = error_set(error, -E2BIG, "there are over a million names");
    }
    if (file->seen >= file->next_sort) {
        hostlist_sort(names);
        file->next_sort = file->seen + HOSTLIST_MOST / 16;
    }
    return code;
}

/* An entry is one host and any KEY=VALUE words. A second name is refused, since it is more likely a
 * state, as from sinfo, or an alias, as in /etc/hosts. */
static int take_entry(struct hostfile *file, char *entry, struct error *error)
{
    for (bool has_host = false; entry;) {
        const char *word = strsep(&entry, " \t\"'");
        struct error cause = {
            "write one host a line, or commas between them, and slots as slots=4"};
        if (!*word || (has_host && strchr(word, '=')))
            continue;
        int code = has_host ? -EINVAL : take_host(file, word, &cause);
        if (code)
            return error_set(error, code, "line %zu, '%.60s': %s", file->lines.number,
                             show(word).text, cause.text);
        has_host = true;
    }
    return 0;
}

int hostfile_read(const char *path, struct string_list *out, struct error *error)
{
    struct hostfile file = {lines_open(path, HOSTFILE_MEBIBYTES), .names = out};
    const struct lines *lines = &file.lines;
    int code = 0;
    for (char *line; !code && (line = lines_next(&file.lines));) {
        for (char *entry = uncomment(line); !code && *entry;) {
            char *next = entry + item_length(entry, ",");
            if (*next)
                *next++ = '\0';
            code = take_entry(&file, entry, error);
            entry = next;
        }
    }
    hostlist_sort(out);
    if (!code && lines->problem && lines->number)
        code = error_set(error, -EINVAL, "line %zu: %s", lines->number, lines->problem);
    else if (!code && (lines->problem || !out->count))
        code = error_set(error, -EINVAL, "%s", lines->problem ? lines->problem : "names no host");
    lines_close(&file.lines);
    return code;
}

int hostlist_order(const char *a, const char *b)
{
    for (size_t i = 0, j = 0; a[i] || b[j];) {
        size_t left = strspn(a + i, DIGITS);
        size_t right = strspn(b + j, DIGITS);
        if (!left || !right)
            left = right = 1;
        int order = left != right ? (left > right) - (left < right) : memcmp(a + i, b + j, left);
        if (order)
            return order;
        i += left;
        j += right;
    }
    return 0;
}

static int by_name(const void *a, const void *b)
{
    return hostlist_order(*(char *const *)a, *(char *const *)b);
}

void hostlist_sort(struct string_list *names)
{
    size_t kept = 0;
    if (!names->count)
        return;
    qsort((void *)names->items, names->count, sizeof *names->items, by_name);
    for (size_t i = 0; i < names->count; i++) {
        if (kept && strcmp(names->items[kept - 1], names->items[i]) == 0)
            free(names->items[i]);
        else
            names->items[kept++] = names->items[i];
    }
    names->items[names->count = kept] = NULL;
}

bool hostlist_has(const struct string_list *names, const char *name)
{
    return names->count && bsearch((const void *)&name, (const void *)names->items, names->count,
                                   sizeof *names->items, by_name);
}

/* The length of a name without the number at its end. */
static size_t stem_of(const char *name)
{
    size_t length = strlen(name);
    size_t stem = length;
    while (stem && isdigit((unsigned char)name[stem - 1]))
        stem--;
    return length - stem > MOST_DIGITS ? length : stem;
}

static bool share_stem(const char *a, const char *b)
{
    size_t stem = stem_of(a);
    return a[stem] && stem == stem_of(b) && b[stem] && strncmp(a, b, stem) == 0;
}

/* Whether a range that starts at `first` would spell its `steps`th number as `next`. */
static bool continues(const char *first, size_t steps, const char *next)
{
    char expected[32];
    snprintf(expected, sizeof expected, "%0*lu", (int)strlen(first),
             strtoul(first, NULL, 10) + steps);
    return strcmp(expected, next) == 0;
}

static void print_numbers(char *const *names, size_t count, FILE *out)
{
    size_t stem = stem_of(*names);
    fprintf(out, "%.*s", (int)stem, *names);
    for (size_t i = 0, steps; i < count; i += steps) {
        for (steps = 1;
             i + steps < count && continues(names[i] + stem, steps, names[i + steps] + stem);)
            steps++;
        fprintf(out, "%c%s", i ? ',' : '[', names[i] + stem);
        if (steps > 1)
            fprintf(out, "-%s", names[i + steps - 1] + stem);
    }
    fputc(']', out);
}

char *hostlist_compress(const struct string_list *names)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    for (size_t i = 0, alike; out && i < names->count; i += alike) {
        for (alike = 1;
             i + alike < names->count && share_stem(names->items[i], names->items[i + alike]);)
            alike++;
        fputs(i ? "," : "", out);
        if (alike > 1)
            print_numbers(names->items + i, alike, out);
        else
            fputs(names->items[i], out);
    }
    return out && fclose(out) == 0 ? TAKE(text) : NULL;
}
