#include "stage/lists.h"

#include "stage/cryosparc.h"
#include "stage/list_reader.h"
#include "stage/star.h"
#include "sys/path.h"
#include "util/cleanup.h"
#include "util/paths.h"

#include <ctype.h>
#include <libgen.h>
#include <unistd.h>

static bool exists(struct list_reader *reader, const char *path)
{
    char whole[LIST_PATH];
    list_resolve(reader->paths, path, whole);
    return access(whole, F_OK) == 0;
}

/* The path on a line as it was typed: without margins, quotes and a comment. */
static char *bare_path(char *line)
{
    line += strspn(line, LIST_BLANKS);
    char *end = *line == '"' || *line == '\'' ? line : NULL;
    while (end && (end = strchr(end + 1, *line))) {
        if (!end[1] || strchr(LIST_BLANKS, end[1])) {
            *end = '\0';
            return line + 1;
        }
    }
    for (end = line; *end && (*end != '#' || (end > line && !(isblank((unsigned char)end[-1]) &&
                                                              isblank((unsigned char)end[1]))));)
        end++;
    while (end > line && strchr(LIST_BLANKS, end[-1]))
        end--;
    *end = '\0';
    return line;
}

/* Blanks, quotes, "#" and "~" are taken as part of a name only if there is such a file. */
static int take_typed(struct list_reader *reader, char *line)
{
    char typed[LIST_LINE];
    size_t length = strlen(line);
    line[length -= length && line[length - 1] == '\r'] = '\0';
    char *path = bare_path(memcpy(typed, line, length + 1));
    AUTO_FREE char *at_home = NULL;
    if (*path == '~' && strchr(path, '/') && expand_tilde(path, &at_home) == 0)
        path = at_home;
    bool is_literal =
        strcmp(path, line) == 0 || (line[strspn(line, LIST_BLANKS)] && exists(reader, line));
    return list_add(reader, is_literal ? line : path);
}

static int read_plain(struct list_reader *reader)
{
    int code;
    if (strlen(reader->head) < reader->head_length)
        reader->separator = '\0';
    for (char *line; (code = list_next_line(reader, &line)) > 0;)
        if ((code = reader->separator ? take_typed(reader, line) : list_add(reader, line)))
            break;
    if (!code && !reader->paths->named)
        return error_set(reader->error, -EINVAL, "the list names no file");
    return code;
}

int list_parse(FILE *file, const char *dir, struct string_list *out, struct error *error)
{
    struct list_paths paths = {.out = out, .dir = dir};
    AUTO_FREE struct list_reader *reader = NULL;
    int code = list_open(file, &paths, error, &reader);
    if (code)
        return code;
    if (cryosparc_matches(reader))
        code = cryosparc_read(reader);
    else if (star_matches(reader))
        code = star_read(reader);
    else
        code = read_plain(reader);
    list_free_tree(paths.seen);
    return code;
}

int list_read(const char *name, struct string_list *out, struct error *error)
{
    bool is_stdin = strcmp(name, "-") == 0;
    AUTO_FCLOSE FILE *file = is_stdin ? NULL : fopen(name, "re");
    AUTO_FREE char *path = NULL;
    int code = file || is_stdin ? absolute_path(name, &path) : -errno;
    if (!path)
        return error_set(error, code, "%s", strerror(-code));
    if (strcasecmp(extension_of(name), ".csg") == 0)
        return error_set(error, -EINVAL, "a .csg file only names .cs files; give one of those");
    return list_parse(is_stdin ? stdin : file, dirname(path), out, error);
}
