#include "settings/values.h"

#include "cli/frozen.h"
#include "cluster/hostfile.h"
#include "cluster/hostlist.h"
#include "util/expand.h"
#include "util/text.h"
#include "util/timeout.h"
#include "util/units.h"
#include "view/message.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* Each reader returns NULL, or what is wrong with the text. */

static const char *read_switch(const char *text, bool *on)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *on = i % 2 == 1;
            return NULL;
        }
    }
    return "write yes or no";
}

static const char *read_size(const char *text, uint64_t *bytes)
{
    int error = parse_size(text, bytes);
    if (error == -ERANGE)
        return "too large";
    return error ? "not a size; write it like 500G, 1.5TB or 200GiB" : NULL;
}

static const char *read_rate(const char *text, uint64_t *bytes)
{
    int error = parse_rate(text, bytes);
    if (error == -ERANGE)
        return "too large";
    return error ? "not a rate in bytes; write it like 200M or 50MB/s" : NULL;
}

static const char *read_count(const char *text, uint64_t *count)
{
    size_t digits = strspn(text, "0123456789");
    *count = strtoull(text, NULL, 10);
    if (text[digits] || !*count)
        return "not a whole number above 0";
    return *count > INT32_MAX ? "too large" : NULL;
}

static const char *read_time(const char *text, uint64_t *microseconds)
{
    int error = parse_duration(text, microseconds);
    if (error == -ERANGE)
        return "too long";
    return error ? "not a time; write it like 90s, 10m or 1:30:00" : NULL;
}

static const char *read_interval(const char *text, uint64_t *microseconds)
{
    if (strcasecmp(text, "never") == 0) {
        *microseconds = RECHECK_NEVER;
        return NULL;
    }
    int error = parse_duration(text, microseconds);
    if (error == -ERANGE)
        return "too long; write never";
    return error ? "not a time; write it like 90s, 10m or 1:30:00, or write 0 or never" : NULL;
}

/* Takes over `item`, which is NULL if making it failed. */
static const char *append(struct string_list *list, char *item)
{
    return string_list_take(list, item) ? NULL : strerror(ENOMEM);
}

static const char *read_text(const char *text, char **field)
{
    free(*field);
    *field = strdup(text);
    return *field ? NULL : strerror(ENOMEM);
}

static const char *read_place(const char *path, bool keeps_slash, char **place)
{
    char *absolute = absolute_path(path);
    free(*place);
    *place = absolute;
    if (absolute && keeps_slash && path[strlen(path) - 1] == '/') {
        *place = join_path(absolute, "");
        free(absolute);
    }
    return *place ? NULL : strerror(errno);
}

/* A config file serves many nodes, and not every node has every directory. */
static const char *read_dir(const char *path, bool may_be_missing, struct string_list *list)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return may_be_missing ? NULL : strerror(errno);
    if (!S_ISDIR(status.st_mode))
        return "not a folder";
    char *resolved = realpath(path, NULL);
    return resolved ? append(list, resolved) : strerror(errno);
}

struct look {
    const char *path;
    int error;
    bool is_dir;
};

static void look_at(void *context)
{
    struct look *look = context;
    struct stat status;
    look->error = stat(look->path, &status) == 0 ? 0 : errno;
    look->is_dir = !look->error && S_ISDIR(status.st_mode);
}

/* The job may not need a directory whose mount hangs, so that one is left out. */
static const char *read_tree(const char *path, bool may_be_missing, struct string_list *list)
{
    struct look look = {.path = path};
    int error = call_with_timeout(look_at, &look, sizeof look, FROZEN_PATIENCE);
    if (error) {
        frozen_say_unchecked(path, error);
        return NULL;
    }
    if (look.error)
        return may_be_missing ? NULL : strerror(look.error);
    if (!look.is_dir)
        return "not a folder";
    if (list->count == RUN_FROZEN_DIRS)
        return "too many folders; name one above them";
    char *absolute = absolute_path(path);
    return absolute ? append(list, absolute) : strerror(errno);
}

static const char *read_expanded(enum value_kind kind, const char *path, bool in_file, void *field)
{
    if (kind == VALUE_GLOBS)
        return append(field, strdup(path));
    if (in_file && path[0] != '/')
        return "a path in a config file must start with / or ~";
    if (kind == VALUE_TREES)
        return read_tree(path, in_file, field);
    return kind == VALUE_DIRS ? read_dir(path, in_file, field)
                              : read_place(path, kind == VALUE_TARGET, field);
}

static const char *read_path(enum value_kind kind, const char *text, bool in_file, void *field)
{
    bool is_glob = kind == VALUE_GLOBS;
    char *filled = in_file && !is_glob ? expand_variables(text) : strdup(text);
    if (!filled && errno == ENOENT)
        return is_list_of_dirs(kind) ? NULL : "names a variable that is not set";
    if (!filled)
        return strerror(ENOMEM);
    /* "~*" is a pattern for lock and backup files, not somebody's home. */
    char *path = is_glob && strncmp(text, "~/", 2) != 0 ? strdup(filled) : expand_tilde(filled);
    const char *problem = path ? read_expanded(kind, path, in_file, field) : "no such home folder";
    free(path);
    free(filled);
    return problem;
}

static const char *read_host_file(const char *name, bool in_file, struct string_list *names)
{
    static char problem[HOSTFILE_PROBLEM];
    char *path = NULL;
    const char *trouble = *name ? read_path(VALUE_PLACE, name, in_file, &path) : "names no file";
    if (!trouble && !hostfile_read(path, names, problem))
        trouble = problem;
    free(path);
    return trouble;
}

/* `*list` becomes the names and ranges, for the caller to free. */
static const char *read_hosts(const char *text, bool in_file, char **list)
{
    struct string_list names = {0};
    const char *problem =
        *text == '@' ? read_host_file(text + 1, in_file, &names) : hostlist_expand(text, &names);
    if (!problem && !names.count)
        problem = "names no host";
    if (!problem) {
        free(*list);
        *list = *text == '@' ? hostlist_compress(&names) : strdup(text);
        problem = *list ? NULL : strerror(ENOMEM);
    }
    string_list_clear(&names);
    return problem;
}

static const char *add_hosts(const char *text, bool in_file, struct string_list *lists)
{
    char *list = NULL;
    const char *problem = read_hosts(text, in_file, &list);
    return problem ? problem : append(lists, list);
}

static const char *read_value(enum value_kind kind, const char *text, bool in_file, void *field)
{
    switch (kind) {
    case VALUE_SWITCH:
        return read_switch(text, field);
    case VALUE_COUNT:
        return read_count(text, field);
    case VALUE_TIME:
        return read_time(text, field);
    case VALUE_TEXT:
        return read_text(text, field);
    case VALUE_TEXTS:
        return append(field, strdup(text));
    case VALUE_HOST_LIST:
        return read_hosts(text, in_file, field);
    case VALUE_HOST_LISTS:
        return add_hosts(text, in_file, field);
    case VALUE_SIZE:
        return read_size(text, field);
    case VALUE_RATE:
        return read_rate(text, field);
    case VALUE_INTERVAL:
        return read_interval(text, field);
    default:
        return read_path(kind, text, in_file, field);
    }
}

static bool is_shared(const struct setting *option)
{
    return option_named(option->name) == option;
}

static void *field_of(const struct setting *option, struct settings *settings)
{
    return (char *)(is_shared(option) ? settings : settings->flags) + option->offset;
}

void value_clear(const struct setting *option, struct settings *settings)
{
    void *field = field_of(option, settings);
    if (option_is_list(option)) {
        string_list_clear(field);
    } else if (option->kind == VALUE_TEXT || option->kind == VALUE_HOST_LIST ||
               option->kind == VALUE_PLACE || option->kind == VALUE_TARGET) {
        free(*(char **)field);
        *(char **)field = NULL;
    }
}

bool draft_set(struct draft *draft, const struct setting *option, const char *text,
               const struct source *source)
{
    if (is_shared(option)) {
        ptrdiff_t index = option - shared_options;
        if (draft->ignored & 1U << index || source->strength < draft->strength[index])
            return true;
        if (source->strength > draft->strength[index])
            value_clear(option, draft->settings);
        draft->strength[index] = source->strength;
    }
    void *field = field_of(option, draft->settings);
    const char *problem = read_value(option->kind, text, source->is_file, field);
    if (problem)
        say("%s '%s': %s", source->label, show(text).text, problem);
    return !problem;
}
