#include "cluster/replacements.h"

#include "util/text.h"

#include <ctype.h>

/* What may stand between two paths in one word. */
#define BLANKS " \t\n"
#define SEPARATORS BLANKS "'\"`<>()[]{}=,@:;|&"

/* A path starts a word, or follows an option's "=" or what ends a word in the text for a shell.
 * Only in such a text can it end before the word does. */
static bool is_path_at(const char *word, const char *at, const char *path)
{
    bool is_in_text = at > word && strchr(" \t\n'\"<>(", at[-1]);
    if ((at > word && !is_in_text && !strchr("=,@", at[-1])) || !starts_with(at, path))
        return false;
    char next = at[strlen(path)];
    return !next || next == '/' || (is_in_text && strchr(" \t\n'\";|&)", next));
}

/* The pair whose path is at that place in a word, or NULL. */
static char *const *pair_at(const struct string_list *pairs, const char *word, const char *at)
{
    for (size_t i = 0; i + 1 < pairs->count; i += 2)
        if (is_path_at(word, at, pairs->items[i]))
            return &pairs->items[i];
    return NULL;
}

bool replacements_cover(const struct string_list *pairs, const char *path)
{
    return pair_at(pairs, path, path);
}

char *replacements_apply(const struct string_list *pairs, const char *word)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    for (const char *at = word; *at;) {
        char *const *pair = pair_at(pairs, word, at);
        if (pair)
            fputs(pair[1], out);
        else
            fputc(*at, out);
        at += pair ? strlen(pair[0]) : 1;
    }
    if (fclose(out) == 0)
        return text;
    free(text);
    return NULL;
}

static bool is_of_name(char c)
{
    return c && (isalnum((unsigned char)c) || c & 0x80 || strchr("._-+", c));
}

/* A search through the job's words. The arrays have a path as it was named, and as it is on the
 * mount, since a link may lead there. */
struct search {
    const struct string_list *pairs;
    const char *dir;
    const char *borders[2]; /* the directories that mean something else on the server */
    const char *data[2];
    bool names_data; /* by a path that is replaced */
};

static unsigned borders_around(const struct search *search, const char *path)
{
    return (path_below(path, search->borders[0]) ? 1 : 0) |
           (path_below(path, search->borders[1]) ? 2 : 0);
}

/* Follows `length` bytes of a relative path from `path`. False if that crosses a border. A name
 * that only ends in ".." may be an option and its value. */
static bool walk(const struct search *search, char path[static PATH_MAX], const char *rest,
                 size_t length, bool may_climb)
{
    const unsigned around = borders_around(search, path);
    for (const char *end = rest + length; rest < end;) {
        const char *slash = memchr(rest, '/', (size_t)(end - rest));
        size_t size = (size_t)((slash ? slash : end) - rest), used = path[1] ? strlen(path) : 0;
        bool climbs = size >= 2 && starts_with(rest + size - 2, "..") && (size == 2 || slash);
        char *last = strrchr(path, '/');
        if (climbs)
            last[last == path] = '\0';
        else if (size > 1 || (size && *rest != '.'))
            snprintf(path + used, PATH_MAX - used, "/%.*s", (int)size, rest);
        if ((climbs && !may_climb) || borders_around(search, path) != around)
            return false;
        rest += size + (slash != NULL);
    }
    return true;
}

static bool has_border_within(const struct search *search, const char *text, size_t length)
{
    for (const char *at = text; at < text + length; at++)
        for (size_t i = 0; i < 2; i++)
            if (starts_with(at, search->borders[i]) && !is_of_name(at[strlen(search->borders[i])]))
                return true;
    return false;
}

static bool covers_data(const struct search *search, const char *path)
{
    for (size_t i = 0; i < 2; i++)
        if (path_below(path, search->data[i]) || path_below(search->data[i], path))
            return true;
    return false;
}

/* Takes each part of a word for a path. A text for a shell may change its directory, so there is no
 * telling where ".." leads in it. */
static bool keeps_meaning(struct search *search, const char *word)
{
    for (const char *at = word; *at; at += *at != '\0') {
        char path[PATH_MAX];
        char *const *pair = pair_at(search->pairs, word, at);
        snprintf(path, sizeof path, "%s", pair ? pair[0] : *at == '/' ? "/" : search->dir);
        bool is_replaced = replacements_cover(search->pairs, path);
        search->names_data |= pair && covers_data(search, at); /* it may have blanks in it */
        at += pair ? strlen(pair[0]) : 0;
        size_t length = strcspn(at, SEPARATORS);
        if (has_border_within(search, at, length) ||
            !walk(search, path, at, length, !strpbrk(word, BLANKS)))
            return false;
        search->names_data |= is_replaced && covers_data(search, path);
        at += length;
    }
    return true;
}

static int check_words(struct search *search, char *const *words, struct error *error)
{
    for (; *words; words++)
        if (!keeps_meaning(search, *words))
            return error_set(error, -EINVAL, "'%.100s' could mean something else there", *words);
    return 0;
}

/* A pair that an earlier one covers is not needed. */
static int add_pair(struct string_list *pairs, const char *from, const char *to,
                    struct error *error)
{
    if (replacements_cover(pairs, from))
        return 0;
    for (const char *at = to; *at; at++)
        if (!is_of_name(*at) && !strchr(from, *at))
            return error_set(error, -EINVAL, "a shell could misread that path");
    return string_list_add(pairs, from) && string_list_add(pairs, to) ? 0 : -ENOMEM;
}

int replacements_add(struct string_list *pairs, const struct job_words *job, const char *data,
                     const struct export *export, struct error *error)
{
    AUTO(string_list_clear) struct string_list added = {0};
    char on_mount[2 * SHORT_PATH_MAX];
    const char *rest = path_below(export->path, export->root);
    snprintf(on_mount, sizeof on_mount, "%s%s", export->mount, rest ? rest : "");
    bool is_whole = !export->has_mounts_below && export->mount[1];
    int code = is_whole ? add_pair(&added, export->mount, export->root, error) : 0;
    const char *named = replacements_cover(&added, data) ? export->mount : data;
    code = code ? code : add_pair(&added, data, export->path, error);
    struct search search = {&added, job->dir, {named, export->mount}, {data, on_mount}, false};
    code = code ? code : check_words(&search, job->others, error);
    search.names_data = false;
    code = code ? code : check_words(&search, (char *[]){(char *)job->dir, NULL}, error);
    code = code ? code : check_words(&search, job->command, error);
    if (!code && !search.names_data)
        return error_set(error, -EINVAL, "the command has no word in which to replace %.200s",
                         data);
    for (size_t i = 0; !code && i < added.count; i += 2)
        code = add_pair(pairs, added.items[i], added.items[i + 1], error);
    return code;
}
