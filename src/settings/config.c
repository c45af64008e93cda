/* Reads config.ini files, and refuses the mistakes that would silently mean something else. */
#include "settings/sources.h"

#include "util/cleanup.h"
#include "util/lines.h"
#include "util/paths.h"
#include "util/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>
#include <sys/utsname.h>
#include <unistd.h>

#define BLANKS " \t"
#define NO_BREAK_SPACE "\xc2\xa0" /* comes with text pasted from a web page */
#define CONFIG_NAME "hither/config.ini"

enum { CONFIG_MEBIBYTES = 1 };

enum section { FOR_ALL_HOSTS, FOR_THIS_HOST, FOR_OTHER_HOSTS };

struct reader {
    struct draft *draft;
    const char *path, *host;
    int priority;
    const struct lines *lines;
    enum section section;
    struct error *error;
};

/* Reports what is wrong with `subject`, which is a part of the current line. */
static int fail(const struct reader *reader, const char *subject, const char *problem)
{
    return error_set(reader->error, -EINVAL, "%.400s:%zu: '%.400s': %s", reader->path,
                     reader->lines->number, subject, problem);
}

/* The value without its quotes and its comment, or NULL if the quotes are amiss. */
static char *unquote(char *value)
{
    if (*value != '"' && *value != '\'')
        return uncomment(value);
    char *end = strchr(value + 1, *value);
    if (!end || *uncomment(end + 1))
        return NULL;
    *end = '\0';
    return value + 1;
}

static bool matches_host(const char *pattern, const char *host)
{
    char short_name[256];
    (void)snprintf(short_name, sizeof short_name, "%.*s", (int)strcspn(host, "."), host);
    if (fnmatch(pattern, host, FNM_CASEFOLD) == 0 ||
        fnmatch(pattern, short_name, FNM_CASEFOLD) == 0)
        return true;
    /* A node that knows only its short name still answers to a full one. */
    size_t length = strlen(host);
    return !strchr(host, '.') && strncasecmp(pattern, host, length) == 0 && pattern[length] == '.';
}

static int enter_host_section(struct reader *reader, char *patterns)
{
    reader->section = FOR_OTHER_HOSTS;
    if (fnmatch("*[[]*[0-9]-[0-9][0-9]*]*", patterns, 0) == 0)
        return fail(reader, patterns,
                    "ranges of numbers are not understood; write a glob such as node0[1-9]");
    while (patterns) {
        const char *pattern = strsep(&patterns, BLANKS ",\"'");
        if (*pattern && matches_host(pattern, reader->host))
            reader->section = FOR_THIS_HOST;
    }
    return 0;
}

static int enter_section(struct reader *reader, char *heading)
{
    char *last = heading + strlen(heading) - 1;
    if (*last != ']')
        return fail(reader, heading, "a section heading must end with ]");
    *last = '\0';
    char *name = trim(heading + 1);
    size_t word = strlen("host");
    if (strncasecmp(name, "host", word) == 0 && isblank((unsigned char)name[word]))
        return enter_host_section(reader, trim(name + word));
    if (strcasecmp(name, "hither") != 0 && strcasecmp(name, "run") != 0)
        return fail(reader, name, "unknown section; write [hither], [run] or [host NAME]");
    reader->section = FOR_ALL_HOSTS;
    return 0;
}

static int refuse_key(struct reader *reader, const char *key)
{
    const char *meant = option_resembling(key);
    char problem[96] =
        "unknown key; 'man hither' lists the keys, and the other options are flags only";
    if (meant)
        (void)snprintf(problem, sizeof problem, "unknown key; did you mean '%s'?", meant);
    return fail(reader, key, problem);
}

static int set_key(struct reader *reader, const struct setting *option, const char *value)
{
    char label[512];
    (void)snprintf(label, sizeof label, "%.400s:%zu: %s", reader->path, reader->lines->number,
                   option->name);
    struct source source = {
        .label = label,
        .priority = reader->priority + (reader->section == FOR_THIS_HOST ? 1 : 0),
        .is_file = true,
    };
    return draft_set(reader->draft, option, value, &source, reader->error);
}

/* Curly quotes come with text that is pasted from a word processor or a web page. */
static bool starts_with_curly_quote(const char *text)
{
    return starts_with(text, "\xe2\x80") && (unsigned char)text[2] >= 0x98 &&
           (unsigned char)text[2] <= 0x9f;
}

static bool looks_like_several(const struct setting *option, const char *value)
{
    if (option->kind == VALUE_GLOBS)
        return strpbrk(value, BLANKS ",:\"'");
    return is_list_of_dirs(option->kind) && (strpbrk(value, ",:") || strstr(value, " /"));
}

static int take_key(struct reader *reader, char *line)
{
    char *separator = strpbrk(line, "=:");
    if (!separator)
        return fail(reader, line, "expected KEY = VALUE");
    *separator = '\0';
    const char *key = trim(line);
    const struct setting *option = option_named(key);
    char *written = trim(separator + 1);
    const char *value = unquote(written);
    if (!option)
        return refuse_key(reader, key);
    if (!value)
        return fail(reader, key, "a value in quotes must end with the same quote");
    if (value == written && strstr(value, NO_BREAK_SPACE))
        return fail(reader, value, "holds a no-break space; retype it, or put the value in quotes");
    if (value == written && starts_with_curly_quote(value))
        return fail(reader, value, "starts with a curly quote; type straight ones");
    if (value == written && looks_like_several(option, value))
        return fail(reader, value,
                    "looks like several values; repeat the key for each, or put one in quotes");
    return *value && reader->section != FOR_OTHER_HOSTS ? set_key(reader, option, value) : 0;
}

int config_read(struct draft *draft, const char *path, const char *host, int priority,
                struct error *error)
{
    AUTO(lines_close) struct lines lines = lines_open(path, CONFIG_MEBIBYTES);
    struct reader reader = {draft, path, host, priority, &lines, .error = error};
    int code = 0;
    for (char *line; !code && (line = lines_next(&lines));) {
        if (*line == '[')
            code = enter_section(&reader, uncomment(line));
        else if (*line && *line != '#' && *line != ';')
            code = take_key(&reader, line);
    }
    if (code || !lines.problem)
        return code;
    if (lines.number)
        return error_set(error, -EINVAL, "%.800s:%zu: %s", path, lines.number, lines.problem);
    /* Under sudo or in a container, the directory may be closed to us. The file then counts as
     * absent. */
    if (lines.error == -ENOENT || (lines.error && access(path, F_OK) != 0))
        return 0;
    return error_set(error, -EIO, "cannot read %.800s: %s", path, lines.problem);
}

int config_read_all(struct draft *draft, int priority, struct error *error)
{
    const char *listed = getenv("XDG_CONFIG_DIRS");
    AUTO_FREE char *dirs = strdup(listed && *listed ? listed : "/etc/xdg");
    AUTO(string_list_clear) struct string_list paths = {0};
    (void)string_list_take(&paths, xdg_path("XDG_CONFIG_HOME", ".config", CONFIG_NAME));
    for (char *rest = dirs; rest;) {
        const char *dir = strsep(&rest, ":");
        if (dir[0] == '/')
            (void)string_list_take(&paths, join_path(dir, CONFIG_NAME));
    }
    (void)string_list_add(&paths, "/etc/" CONFIG_NAME);

    struct utsname node = {0};
    (void)uname(&node);
    int code = 0;
    for (size_t i = 0; !code && i < paths.count; i++)
        code = config_read(draft, paths.items[i], node.nodename, priority -= 2, error);
    return code;
}
