#include "settings/config.h"

#include "util/expand.h"
#include "util/lines.h"
#include "util/text.h"
#include "view/message.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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
    int strength;
    struct lines lines;
    enum section section;
    bool failed;
};

/* Says what is wrong with the current line, and ends the reading. `subject` may be NULL. */
static void fail(struct reader *reader, const char *subject, const char *problem)
{
    if (subject)
        say("%s:%zu: '%s': %s", show(reader->path).text, reader->lines.number, show(subject).text,
            problem);
    else
        say("%s:%zu: %s", show(reader->path).text, reader->lines.number, problem);
    reader->failed = true;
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

static void enter_host_section(struct reader *reader, char *patterns)
{
    reader->section = FOR_OTHER_HOSTS;
    if (fnmatch("*[[]*[0-9]-[0-9][0-9]*]*", patterns, 0) == 0) {
        fail(reader, patterns,
             "ranges of numbers are not understood; write a glob such as node0[1-9]");
        return;
    }
    while (patterns) {
        const char *pattern = strsep(&patterns, BLANKS ",\"'");
        if (*pattern && matches_host(pattern, reader->host))
            reader->section = FOR_THIS_HOST;
    }
}

static void enter_section(struct reader *reader, char *heading)
{
    char *last = heading + strlen(heading) - 1;
    if (*last != ']') {
        fail(reader, heading, "a section heading must end with ]");
        return;
    }
    *last = '\0';
    char *name = trim(heading + 1);
    size_t word = strlen("host");
    if (strcasecmp(name, "hither") == 0 || strcasecmp(name, "run") == 0)
        reader->section = FOR_ALL_HOSTS;
    else if (strncasecmp(name, "host", word) == 0 && isblank((unsigned char)name[word]))
        enter_host_section(reader, trim(name + word));
    else
        fail(reader, name, "unknown section; write [hither], [run] or [host NAME]");
}

static void refuse_key(struct reader *reader, const char *key)
{
    const char *meant = option_resembling(key);
    char problem[96] =
        "unknown key; 'man hither' lists the keys, and the other options are flags only";
    if (meant)
        (void)snprintf(problem, sizeof problem, "unknown key; did you mean '%s'?", meant);
    fail(reader, key, problem);
}

static void set_key(struct reader *reader, const struct setting *option, const char *value)
{
    char label[sizeof(struct shown) + 64];
    (void)snprintf(label, sizeof label, "%s:%zu: %s", show(reader->path).text, reader->lines.number,
                   option->name);
    struct source source = {
        .label = label,
        .strength = reader->strength + (reader->section == FOR_THIS_HOST ? 1 : 0),
        .is_file = true,
    };
    reader->failed = !draft_set(reader->draft, option, value, &source);
}

/* As a word processor or a web page has them. */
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

static void take_key(struct reader *reader, char *line)
{
    char *separator = strpbrk(line, "=:");
    if (!separator) {
        fail(reader, line, "expected KEY = VALUE");
        return;
    }
    *separator = '\0';
    const char *key = trim(line);
    const struct setting *option = option_named(key);
    char *written = trim(separator + 1);
    const char *value = unquote(written);
    if (!option)
        refuse_key(reader, key);
    else if (!value)
        fail(reader, key, "a value in quotes must end with the same quote");
    else if (value == written && strstr(value, NO_BREAK_SPACE))
        fail(reader, value, "holds a no-break space; retype it, or put the value in quotes");
    else if (value == written && starts_with_curly_quote(value))
        fail(reader, value, "starts with a curly quote; type straight ones");
    else if (value == written && looks_like_several(option, value))
        fail(reader, value,
             "looks like several values; repeat the key for each, or put one in quotes");
    else if (*value && reader->section != FOR_OTHER_HOSTS)
        set_key(reader, option, value);
}

bool config_read(struct draft *draft, const char *path, const char *host, int strength)
{
    struct reader reader = {draft, path, host, strength,
                            .lines = lines_open(path, CONFIG_MEBIBYTES)};
    struct lines *lines = &reader.lines;
    for (char *line; !reader.failed && (line = lines_next(lines));) {
        if (*line == '[')
            enter_section(&reader, uncomment(line));
        else if (*line && *line != '#' && *line != ';')
            take_key(&reader, line);
    }
    /* Under sudo or in a container, even the directory may be somebody else's. */
    bool is_absent = lines->error == ENOENT || (lines->error && access(path, F_OK) != 0);
    if (lines->problem && lines->number)
        fail(&reader, NULL, lines->problem);
    else if (lines->problem && !is_absent)
        say("cannot read %s: %s", show(path).text, lines->problem);
    bool fine = is_absent || !(reader.failed || lines->problem);
    lines_close(lines);
    return fine;
}

/* Reads and frees `path`, which may be NULL, as weaker than all that came before. */
static bool read_weaker(struct draft *draft, char *path, const char *host, int *strength)
{
    *strength -= 2;
    bool fine = !path || config_read(draft, path, host, *strength);
    free(path);
    return fine;
}

bool config_read_all(struct draft *draft, int strength)
{
    struct utsname node = {0};
    (void)uname(&node);
    const char *host = node.nodename;
    bool fine =
        read_weaker(draft, xdg_path("XDG_CONFIG_HOME", ".config", CONFIG_NAME), host, &strength);

    const char *listed = getenv("XDG_CONFIG_DIRS");
    char *dirs = strdup(listed && *listed ? listed : "/etc/xdg");
    for (char *rest = dirs; fine && rest;) {
        const char *dir = strsep(&rest, ":");
        if (dir[0] == '/')
            fine = read_weaker(draft, join_path(dir, CONFIG_NAME), host, &strength);
    }
    free(dirs);
    return fine && read_weaker(draft, join_path("/etc", CONFIG_NAME), host, &strength);
}
