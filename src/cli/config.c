#include "cli/config.h"

#include "base/text.h"
#include "cli/expand.h"
#include "view/message.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/utsname.h>
#include <unistd.h>

#define BLANKS " \t"
#define NO_BREAK_SPACE "\xc2\xa0" /* comes with text pasted from a web page */
#define CONFIG_NAME "hither/config.ini"

enum section { FOR_ALL_HOSTS, FOR_THIS_HOST, FOR_OTHER_HOSTS };

struct reader {
    struct draft *draft;
    const char *path, *host;
    int strength;
    FILE *file;
    char *line;
    size_t capacity;
    int number; /* of the line */
    enum section section;
    bool awaits_key; /* inih has been given a line, and has not called back */
    bool failed;
};

/* Says what is wrong with the current line, and ends the reading. `subject` may be NULL. */
static void fail(struct reader *reader, const char *subject, const char *problem)
{
    if (subject)
        say("%s:%d: '%s': %s", show(reader->path).text, reader->number, show(subject).text,
            problem);
    else
        say("%s:%d: %s", show(reader->path).text, reader->number, problem);
    reader->failed = true;
}

static char *trim(char *text)
{
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, BLANKS);
}

/* Drops a comment, which starts at a "#" or ";" that begins a word. */
static char *uncomment(char *text)
{
    char *mark = strpbrk(text, "#;");
    while (mark && mark > text && !isblank((unsigned char)mark[-1]))
        mark = strpbrk(mark + 1, "#;");
    if (mark)
        *mark = '\0';
    return trim(text);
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

/* Headings are read here, because inih cuts them at 49 bytes and at the "]" of a glob. */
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

/* The next line without its margins, which inih would take for a continuation. NULL at the end. */
static char *next_line(struct reader *reader)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    reader->number++;
    ssize_t length = getline(&reader->line, &reader->capacity, reader->file);
    if (length < 0) {
        if (!feof(reader->file))
            fail(reader, NULL, strerror(errno));
        return NULL;
    }
    char *line = reader->line;
    bool has_nul = strlen(line) != (size_t)length;
    if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0)
        line += strlen(byte_order_mark);
    line = trim(line);
    if (has_nul || strchr(line, '\r'))
        fail(reader, NULL, "not plain text; save the file as UTF-8 with LF or CRLF line ends");
    return reader->failed ? NULL : line;
}

/* Feeds inih the next line that should be KEY = VALUE. */
static char *feed(char *buffer, int size, void *context)
{
    struct reader *reader = context;
    if (reader->awaits_key)
        fail(reader, trim(reader->line), "expected KEY = VALUE");
    char *line = NULL;
    while (!reader->failed && (line = next_line(reader))) {
        if (*line == '[') {
            enter_section(reader, uncomment(line));
        } else if (*line && *line != '#' && *line != ';') {
            /* This cuts a long line short. The value is taken from our own copy. */
            (void)snprintf(buffer, (size_t)size - 1, "%s", line);
            reader->awaits_key = true;
            return buffer;
        }
    }
    return NULL;
}

static void refuse_key(struct reader *reader, const char *key)
{
    const char *meant = option_resembling(key);
    char problem[96] = "unknown key; the keys are hosts and the options in 'hither run --help'";
    if (meant)
        (void)snprintf(problem, sizeof problem, "unknown key; did you mean '%s'?", meant);
    fail(reader, key, problem);
}

static void set_key(struct reader *reader, const struct setting *option, const char *value)
{
    char label[sizeof(struct shown) + 64];
    (void)snprintf(label, sizeof label, "%s:%d: %s", show(reader->path).text, reader->number,
                   option->name);
    struct source source = {
        .label = label,
        .strength = reader->strength + (reader->section == FOR_THIS_HOST ? 1 : 0),
        .is_file = true,
    };
    reader->failed = !draft_set(reader->draft, option, value, &source);
}

/* inih's own value ends at its line limit, or at a ";" within quotes. */
static int on_key(void *context, const char *section, const char *key, const char *cut_value)
{
    (void)section;
    (void)cut_value;
    struct reader *reader = context;
    char *separator = strpbrk(reader->line, "=:");
    if (!separator)
        return 0;
    reader->awaits_key = false;
    const struct setting *option = option_named(key);
    char *written = trim(separator + 1);
    const char *value = unquote(written);
    if (!option)
        refuse_key(reader, key);
    else if (!value)
        fail(reader, key, "a value in quotes must end with the same quote");
    else if (value == written && strstr(value, NO_BREAK_SPACE))
        fail(reader, value, "holds a no-break space; retype it, or put the value in quotes");
    else if (*value && reader->section != FOR_OTHER_HOSTS)
        set_key(reader, option, value);
    return !reader->failed;
}

bool config_read(struct draft *draft, const char *path, const char *host, int strength)
{
    struct reader reader = {.draft = draft, .path = path, .host = host, .strength = strength};
    reader.file = fopen(path, "re");
    if (!reader.file) {
        int error = errno;
        /* Under sudo or in a container, even the folder may be somebody else's. */
        if (error == ENOENT || access(path, F_OK) != 0)
            return true;
        say("cannot read %s: %s", show(path).text, strerror(error));
        return false;
    }
    if (ini_parse_stream(feed, &reader, on_key, &reader) != 0 && !reader.failed)
        fail(&reader, NULL, "cannot be read as an INI file");
    free(reader.line);
    (void)fclose(reader.file);
    return !reader.failed;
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
    char *folders = strdup(listed && *listed ? listed : "/etc/xdg");
    for (char *rest = folders; fine && rest;) {
        const char *folder = strsep(&rest, ":");
        if (folder[0] == '/')
            fine = read_weaker(draft, join_path(folder, CONFIG_NAME), host, &strength);
    }
    free(folders);
    return fine && read_weaker(draft, join_path("/etc", CONFIG_NAME), host, &strength);
}
