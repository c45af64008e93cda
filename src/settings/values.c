/* Reads the text of each kind of value into its field. */
#include "settings/sources.h"

#include "cluster/hostlist.h"
#include "shm/run.h"
#include "sys/numbers.h"
#include "util/cleanup.h"
#include "util/paths.h"
#include "util/timeout.h"
#include "util/units.h"

#include <strings.h>
#include <sys/stat.h>

/* How long a --frozen directory may take to answer. */
enum { STAT_TIMEOUT = 10 * SECOND };

/* One value that is being read. */
struct reading {
    const struct settings *settings;
    enum value_kind kind;
    bool in_file;
    struct error error; /* says what is wrong, without the option and the text */
};

static int refuse(struct reading *reading, const char *problem)
{
    return error_set(&reading->error, -EINVAL, "%s", problem);
}

static int fail(struct reading *reading, int code)
{
    return error_set(&reading->error, code, "%s", strerror(-code));
}

/* Words the result of one of the parsers of util/units.h. */
static int check(struct reading *reading, int code, const char *if_too_large, const char *if_wrong)
{
    return code ? refuse(reading, code == -ERANGE ? if_too_large : if_wrong) : 0;
}

static int parse_count(const char *text, uint64_t least, uint64_t *count)
{
    *count = strtoull(text, NULL, 10);
    if (text[strspn(text, "0123456789")] || !*text || *count < least)
        return -EINVAL;
    return *count > INT32_MAX ? -ERANGE : 0;
}

/* Slurm takes a bare number for mebibytes, so people type one. */
static int read_memory(struct reading *reading, const char *text, uint64_t *bytes)
{
    int code = parse_size(text, bytes);
    if (!code && *bytes < MIB)
        return refuse(reading, "too little for any job; give a unit, as in 500M or 16G");
    return check(reading, code, "too large", "not a size; write it like 500M or 16G");
}

static int read_switch(struct reading *reading, const char *text, bool *on)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *on = i % 2 == 1;
            return 0;
        }
    }
    return refuse(reading, "write yes or no");
}

static int read_lookahead(struct reading *reading, const char *text, enum lookahead_mode *mode)
{
    bool is_on = true, is_eager = strcasecmp(text, "eager") == 0;
    if (!is_eager && read_switch(reading, text, &is_on))
        return refuse(reading, "write on or off");
    *mode = is_eager ? LOOKAHEAD_EAGER : is_on ? LOOKAHEAD_ON : LOOKAHEAD_OFF;
    return 0;
}

/* Puts `text` into a field that is a string, or appends it to one that is a list. It takes over
 * `text`, which is NULL with errno set if making it failed. */
static int store(struct reading *reading, char *text, void *field)
{
    if (!text)
        return fail(reading, -errno);
    if (reading->kind >= VALUE_TEXTS)
        return string_list_take(field, text) ? 0 : fail(reading, -ENOMEM);
    free(*(char **)field);
    *(char **)field = text;
    return 0;
}

static int read_place(struct reading *reading, const char *path, void *field)
{
    AUTO_FREE char *absolute = NULL;
    int code = absolute_path(path, &absolute);
    if (code)
        return fail(reading, code);
    bool keeps_slash = reading->kind == VALUE_TARGET && path[strlen(path) - 1] == '/';
    return store(reading, keeps_slash ? join_path(absolute, "") : TAKE(absolute), field);
}

struct dir_check {
    const char *path;
    int error; /* a negative errno */
    bool is_dir;
};

static void check_dir(void *context)
{
    struct dir_check *dir = context;
    struct stat st;
    dir->error = stat(dir->path, &st) == 0 ? 0 : -errno;
    dir->is_dir = !dir->error && S_ISDIR(st.st_mode);
}

/* A config file serves many nodes, so a directory that it names may be missing on this one. A
 * frozen directory whose mount hangs is left out too, since the job may not need it. */
static int read_dir(struct reading *reading, const char *path, struct string_list *list)
{
    struct dir_check dir = {.path = path};
    bool is_tree = reading->kind == VALUE_TREES;
    int code = is_tree ? call_within(check_dir, &dir, sizeof dir, STAT_TIMEOUT) : 0;
    if (code && reading->settings->frozen_unchecked)
        reading->settings->frozen_unchecked(path, code);
    if (!is_tree)
        check_dir(&dir);
    if (code || (dir.error && reading->in_file))
        return 0;
    if (!dir.is_dir)
        return dir.error ? fail(reading, dir.error) : refuse(reading, "not a folder");
    if (is_tree && list->count == RUN_FROZEN_DIRS)
        return refuse(reading, "too many folders; name one above them");
    return is_tree ? read_place(reading, path, list) : store(reading, realpath(path, NULL), list);
}

/* No shell has seen a value in a config file, so its variables are expanded here. */
static int read_path(struct reading *reading, const char *text, void *field)
{
    bool is_glob = reading->kind == VALUE_GLOBS;
    bool is_dir = is_list_of_dirs(reading->kind);
    AUTO_FREE char *filled = NULL;
    AUTO_FREE char *path = NULL;
    int code = reading->in_file && !is_glob ? expand_variables(text, &filled) : 0;
    if (code == -ENOENT)
        return is_dir ? 0 : refuse(reading, "names a variable that is not set");
    if (code)
        return fail(reading, code);
    /* "~*" is a pattern for lock and backup files, not somebody's home. */
    if (is_glob && strncmp(text, "~/", 2) != 0)
        return store(reading, strdup(text), field);
    if (expand_tilde(filled ? filled : text, &path) < 0)
        return refuse(reading, "no such home folder");
    if (is_glob)
        return store(reading, TAKE(path), field);
    if (reading->in_file && path[0] != '/')
        return refuse(reading, "a path in a config file must start with / or ~");
    return is_dir && reading->kind != VALUE_PLACES ? read_dir(reading, path, field)
                                                   : read_place(reading, path, field);
}

static int read_hostfile(struct reading *reading, const char *name, struct string_list *names)
{
    struct reading file = {reading->settings, VALUE_PLACE, .in_file = reading->in_file};
    AUTO_FREE char *path = NULL;
    if (!*name)
        return refuse(reading, "names no file");
    if (read_path(&file, name, (void *)&path) < 0)
        return refuse(reading, file.error.text);
    return hostfile_read(path, names, &reading->error);
}

/* The field gets names and ranges, also where the text is "@FILE". */
static int read_hosts(struct reading *reading, const char *text, void *field)
{
    AUTO(string_list_clear) struct string_list names = {0};
    int code = *text == '@' ? read_hostfile(reading, text + 1, &names)
                            : hostlist_expand(text, &names, &reading->error);
    if (code)
        return code;
    if (!names.count)
        return refuse(reading, "names no host");
    return store(reading, *text == '@' ? hostlist_compress(&names) : strdup(text), field);
}

static int read_value(struct reading *reading, const char *text, void *field)
{
    switch (reading->kind) {
    case VALUE_SWITCH:
        return read_switch(reading, text, field);
    case VALUE_COUNT:
        return check(reading, parse_count(text, 1, field), "too large",
                     "not a whole number above 0");
    case VALUE_NUMBER:
        return check(reading, parse_count(text, 0, field), "too large", "not a whole number");
    case VALUE_MEMORY:
        return read_memory(reading, text, field);
    case VALUE_SIZE:
        return check(reading, parse_size(text, field), "too large",
                     "not a size; write it like 500G, 1.5TB or 200GiB");
    case VALUE_RATE:
        return check(reading, parse_rate(text, field), "too large",
                     "not a rate in bytes; write it like 200M or 50MB/s");
    case VALUE_TIME:
        return check(reading, parse_duration(text, field), "too long",
                     "not a time; write it like 90s, 10m or 1:30:00");
    case VALUE_INTERVAL:
        *(usec_t *)field = RECHECK_NEVER;
        return check(reading, strcasecmp(text, "never") == 0 ? 0 : parse_duration(text, field),
                     "too long; write never",
                     "not a time; write it like 90s, 10m or 1:30:00, or write 0 or never");
    case VALUE_LOOKAHEAD:
        return read_lookahead(reading, text, field);
    case VALUE_TEXT:
    case VALUE_TEXTS:
        return store(reading, strdup(text), field);
    case VALUE_HOST_LIST:
    case VALUE_HOST_LISTS:
        return read_hosts(reading, text, field);
    default:
        return read_path(reading, text, field);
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

int draft_set(struct draft *draft, const struct setting *option, const char *text,
              const struct source *source, struct error *error)
{
    if (is_shared(option)) {
        ptrdiff_t index = option - shared_options;
        if (draft->ignored & 1U << index || source->priority < draft->priority[index])
            return 0;
        if (source->priority > draft->priority[index])
            value_clear(option, draft->settings);
        draft->priority[index] = source->priority;
    }
    struct reading reading = {draft->settings, option->kind, .in_file = source->is_file};
    int code = read_value(&reading, text, field_of(option, draft->settings));
    if (is_shared(option) && draft->forgiven & 1U << (option - shared_options))
        return 0;
    return code ? error_set(error, code, "%s '%.300s': %s", source->label, text, reading.error.text)
                : 0;
}
