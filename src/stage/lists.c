#include "stage/lists.h"

#include "util/cleanup.h"
#include "util/paths.h"
#include "util/text.h"

#include <ctype.h>
#include <libgen.h>
#include <limits.h>
#include <search.h>
#include <stdint.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLANKS " \t\r"

enum { HEAD = 64 * 1024, LONGEST_LINE = 16 * 1024, MOST_PATHS = 16 * 1024 * 1024 };
enum { MOST_BLANKS = 1000 * 1000 }; /* entries in a row, as /dev/zero has without end */

static const uint64_t most_bytes = UINT64_C(16) << 30;
static const char too_large[] = "the list is larger than 16 GiB";

/* The columns that name files, the most wanted first. */
static const char *const columns[] = {"_rlnImageName", "_rlnMicrographMovieName",
                                      "_rlnMicrographName"};
enum { COLUMNS = sizeof columns / sizeof *columns };

struct reader {
    FILE *file;
    const char *dir;
    struct string_list *out;
    void *seen;          /* a tree of the texts in `out` */
    const char *problem; /* ends the reading */

    char head[HEAD + 1]; /* the start of the list, which shows its format */
    size_t head_length, at;
    char line[LONGEST_LINE];
    size_t number, blanks; /* of the line, and of empty ones in a row */
    uint64_t bytes;
    char base[PATH_MAX]; /* what relative paths are from, with its slash; may be empty */
    bool has_base;

    /* Of the STAR table at hand. */
    int labels;  /* how many it has had; -1 outside a loop */
    int column;  /* the best that names files */
    size_t rank; /* of that in `columns`, or COLUMNS if there is none */
};

static int next_byte(struct reader *reader)
{
    return reader->at < reader->head_length ? (unsigned char)reader->head[reader->at++]
                                            : getc_unlocked(reader->file);
}

static char *next_line(struct reader *reader, char separator)
{
    size_t length = 0;
    int byte;
    reader->number++;
    while ((byte = next_byte(reader)) != EOF && byte != separator && length < LONGEST_LINE - 1)
        reader->line[length++] = (char)byte;
    reader->line[length] = '\0';
    reader->blanks = length ? 0 : reader->blanks + 1;
    reader->bytes += length + 1;
    if (length == LONGEST_LINE - 1)
        reader->problem = "it is longer than 16 KiB";
    else if (strlen(reader->line) < length || reader->blanks > MOST_BLANKS)
        reader->problem = "it is not text";
    else if (reader->bytes > most_bytes)
        reader->problem = too_large;
    if (reader->problem || (byte == EOF && !length))
        return NULL;
    /* A byte order mark is also left where two files were joined. */
    return reader->line +
           (starts_with(reader->line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
}

/* Finds the directory that a relative path is from; see list_parse. */
static void find_base(struct reader *reader, const char *path)
{
    char whole[PATH_MAX + LONGEST_LINE];
    snprintf(reader->base, sizeof reader->base, "%s/", reader->dir);
    reader->has_base = true;
    for (char *slash; access(path, F_OK) < 0 && (slash = strrchr(reader->base, '/'));
         *slash = '\0') {
        slash[1] = '\0';
        snprintf(whole, sizeof whole, "%s%s", reader->base, path);
        if (access(whole, F_OK) == 0)
            return;
    }
    *reader->base = '\0';
    reader->has_base = access(path, F_OK) == 0;
}

static bool exists(struct reader *reader, const char *path)
{
    char whole[PATH_MAX + LONGEST_LINE];
    if (*path != '/' && !reader->has_base)
        find_base(reader, path);
    snprintf(whole, sizeof whole, "%s%s", *path == '/' ? "" : reader->base, path);
    return access(whole, F_OK) == 0;
}

static int by_text(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void add(struct reader *reader, const char *path)
{
    enum { MOST_SEARCHES = 100 };
    char whole[PATH_MAX + LONGEST_LINE];
    struct string_list *out = reader->out;
    if (!*path)
        return;
    if (*path != '/' && !reader->has_base && out->count < MOST_SEARCHES)
        find_base(reader, path);
    snprintf(whole, sizeof whole, "%s%s", *path == '/' ? "" : reader->base, path);
    if (tfind(whole, &reader->seen, by_text))
        return;
    if (out->count >= MOST_PATHS)
        reader->problem = "the list has over 16 million paths";
    else if (!string_list_add(out, whole) ||
             !tsearch(out->items[out->count - 1], &reader->seen, by_text))
        reader->problem = strerror(ENOMEM);
}

/* The path on a line as it was typed: without margins, quotes and a comment. */
static char *bare_path(char *line)
{
    line += strspn(line, BLANKS);
    char *end = *line == '"' || *line == '\'' ? line : NULL;
    while (end && (end = strchr(end + 1, *line))) {
        if (!end[1] || strchr(BLANKS, end[1])) {
            *end = '\0';
            return line + 1;
        }
    }
    for (end = line; *end && (*end != '#' || (end > line && !(isblank((unsigned char)end[-1]) &&
                                                              isblank((unsigned char)end[1]))));)
        end++;
    while (end > line && strchr(BLANKS, end[-1]))
        end--;
    *end = '\0';
    return line;
}

/* Blanks, quotes, "#" and "~" are taken as part of a name only if there is such a file. */
static void take_plain(struct reader *reader, char *line)
{
    char typed[LONGEST_LINE];
    size_t length = strlen(line);
    line[length -= length && line[length - 1] == '\r'] = '\0';
    char *path = bare_path(memcpy(typed, line, length + 1));
    AUTO_FREE char *at_home = NULL;
    if (*path == '~' && strchr(path, '/') && expand_tilde(path, &at_home) == 0)
        path = at_home;
    add(reader, strcmp(path, line) == 0 || (line[strspn(line, BLANKS)] && exists(reader, line))
                    ? line
                    : path);
}

static char *next_word(char **rest)
{
    char *word = *rest + strspn(*rest, BLANKS);
    const char quote[] = {*word, '\0'};
    bool quoted = *word == '"' || *word == '\'';
    word += quoted;
    char *end = word + strcspn(word, quoted ? quote : BLANKS);
    *rest = end + (*end != '\0');
    *end = '\0';
    return word;
}

/* An image is "000012@Extract/stack.mrcs", and a path may end in a format, as in "a.mrc:mrcs". */
static void take_image(struct reader *reader, char *value)
{
    size_t digits = strspn(value, "0123456789");
    char *colon = strrchr(value, ':');
    if (colon && strncmp(colon, ":mrc", 4) == 0 && strlen(colon) <= 5)
        *colon = '\0';
    add(reader, value[digits] == '@' ? value + digits + 1 : value);
}

/* Whether a line opens a block of data, and is not a row with a path such as data_2024/a.mrc. */
static bool opens_block(const char *word, const char *rest)
{
    rest += strspn(rest, BLANKS);
    return strncasecmp(word, "data_", 5) == 0 && !strpbrk(word, "/.") && (!*rest || *rest == '#');
}

static void take_star(struct reader *reader, char *line)
{
    char *word = next_word(&line);
    if (!*word || *word == '#')
        return;
    if (opens_block(word, line) || strcasecmp(word, "loop_") == 0) {
        reader->labels = tolower((unsigned char)*word) == 'l' ? 0 : -1;
        reader->rank = COLUMNS;
    } else if (*word == '_' && reader->labels >= 0) {
        for (size_t rank = 0; rank < reader->rank && rank < COLUMNS; rank++) {
            if (strcasecmp(word, columns[rank]) == 0) {
                reader->rank = rank;
                reader->column = reader->labels;
            }
        }
        reader->labels++;
    } else if (reader->rank < COLUMNS) {
        for (int column = 0; column < reader->column; column++)
            word = next_word(&line);
        if (*word)
            take_image(reader, word);
        else
            reader->problem = "the row is cut off";
    }
}

/* After any comments, a STAR file opens a block of data, and a table follows. */
static bool is_star(const char *text)
{
    while (*(text += strspn(text, BLANKS "\n")) == '#')
        text += strcspn(text, "\r\n");
    if (strncasecmp(text, "data_", 5) != 0)
        return false;
    while (*(text += strcspn(text, "\r\n"))) {
        text += strspn(text, BLANKS "\n");
        if (strncasecmp(text, "loop_", 5) == 0 && isspace((unsigned char)text[5]))
            return true;
        if (strncasecmp(text, "_rln", 4) == 0)
            return true;
    }
    return false;
}

/* The texts in the tree belong to the list. */
static void leave_text(void *text)
{
    (void)text;
}

static void read_all(struct reader *reader)
{
    struct stat st;
    if (fstat(fileno(reader->file), &st) == 0 && (uint64_t)st.st_size > most_bytes)
        reader->problem = too_large;
    reader->head_length = fread(reader->head, 1, HEAD, reader->file);
    if (strncmp(reader->head, "\xff\xfe", 2) == 0 || strncmp(reader->head, "\xfe\xff", 2) == 0)
        reader->problem = "it is in UTF-16; save it as UTF-8";
    if (strncmp(reader->head, "\x1f\x8b", 2) == 0)
        reader->problem = "it is compressed; give it through zcat and --from -";
    reader->at = starts_with(reader->head, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    bool star = is_star(reader->head + reader->at);
    char separator = '\n';
    if (strlen(reader->head) < reader->head_length)
        separator = '\0';
    else if (!strchr(reader->head, '\n') && strchr(reader->head, '\r'))
        separator = '\r';
    size_t before = reader->out->count;
    reader->rank = COLUMNS;
    for (char *line; !reader->problem && (line = next_line(reader, separator));)
        if (!separator)
            add(reader, line);
        else
            (star ? take_star : take_plain)(reader, line);
    if (ferror(reader->file))
        reader->problem = strerror(errno);
    if (!reader->problem && star && reader->out->count == before) {
        reader->problem = "this STAR file names no images, movies or micrographs";
        reader->number = 0;
    }
}

int list_parse(FILE *file, const char *dir, struct string_list *out, struct error *error)
{
    AUTO_FREE struct reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return error_set(error, -ENOMEM, "%s", strerror(ENOMEM));
    reader->file = file;
    reader->dir = dir;
    reader->out = out;
    read_all(reader);
    tdestroy(reader->seen, leave_text);
    if (!reader->problem)
        return 0;
    if (!reader->number || ferror(reader->file))
        return error_set(error, -EINVAL, "%s", reader->problem);
    return error_set(error, -EINVAL, "line %zu: %s", reader->number, reader->problem);
}

int list_read(const char *name, struct string_list *out, struct error *error)
{
    bool is_stdin = strcmp(name, "-") == 0;
    AUTO_FCLOSE FILE *file = is_stdin ? NULL : fopen(name, "re");
    AUTO_FREE char *path = NULL;
    int code = file || is_stdin ? absolute_path(name, &path) : -errno;
    if (!path)
        return error_set(error, code, "%s", strerror(-code));
    return list_parse(is_stdin ? stdin : file, dirname(path), out, error);
}
