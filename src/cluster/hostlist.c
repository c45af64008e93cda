#include "cluster/hostlist.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define SEPARATORS ", \t\r\n"

enum { MOST_DIGITS = 9 };

static const char bad_range[] = "a range is written like n[01-12,15]";

static const char *add_name(const char *name, struct string_list *out)
{
    if (!*name || *name == '-' || name[strspn(name, LETTERS DIGITS "._-@:")])
        return "a host name has only letters, digits and . _ - @ : and does not start with -";
    if (out->count >= HOSTLIST_MOST)
        return "there are over 65,536 hosts";
    return string_list_add(out, name) ? NULL : "out of memory";
}

/* Reads "7" or "01-12" from `*text`, and steps over it. */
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
static const char *expand(char name[static HOST_NAME], size_t length, const char *text,
                          const char *end, struct string_list *out)
{
    const char *open = memchr(text, '[', (size_t)(end - text));
    size_t plain = (size_t)((open ? open : end) - text);
    if (length + plain + MOST_DIGITS >= HOST_NAME)
        return "a host name is too long";
    memcpy(name + length, text, plain);
    name[length += plain] = '\0';
    if (!open)
        return add_name(name, out);
    const char *close = memchr(open, ']', (size_t)(end - open));
    const char *problem = close ? NULL : bad_range;
    for (text = open; !problem && text < close;) {
        unsigned long number;
        unsigned long last;
        int width;
        text++;
        if (!take_range(&text, &number, &last, &width))
            return bad_range;
        for (; !problem && number <= last; number++) {
            int digits = snprintf(name + length, HOST_NAME - length, "%0*lu", width, number);
            problem = expand(name, length + (size_t)digits, close + 1, end, out);
        }
    }
    return problem;
}

const char *hostlist_expand(const char *text, struct string_list *out)
{
    const char *problem = NULL;
    while (!problem && *(text += strspn(text, SEPARATORS))) {
        char name[HOST_NAME];
        const char *end = text;
        for (bool inside = false; *end && (inside || !strchr(SEPARATORS, *end)); end++)
            inside = *end == '[' || (inside && *end != ']');
        problem = expand(name, 0, text, end, out);
        text = end;
    }
    return problem;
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
    char *text = NULL;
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
    if (out && fclose(out) == 0)
        return text;
    free(text);
    return NULL;
}
