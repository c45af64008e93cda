#include "why/record_file.h"

#include "node/kernel.h"
#include "util/files.h"
#include "util/replace.h"
#include "why/fields.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT "hither-record"

/* Several times what the fullest record has. Parsed, a value can take a hundred times its text. */
enum { MAX_VALUES = 100 * 1000 };

enum { MAX_STATUS = 255 };

static const char *const modes[] = {
    [MODE_WATCHED] = "watched",
    [MODE_SPED_UP] = "sped_up",
    [MODE_ATTACHED] = "attached",
};

static json_t *save_mode(const struct field *field, const void *place)
{
    (void)field;
    return json_string(modes[*(const enum record_mode *)place]);
}

static bool load_mode(const struct field *field, const json_t *json, void *place)
{
    (void)field;
    for (unsigned mode = 0; json_is_string(json) && mode < sizeof modes / sizeof *modes; mode++) {
        if (strcmp(json_string_value(json), modes[mode]) == 0) {
            *(enum record_mode *)place = mode;
            return true;
        }
    }
    return false;
}

static json_t *save_status(const struct field *field, const void *place)
{
    (void)field;
    int status = *(const int *)place;
    return status < 0 || status > MAX_STATUS ? json_null() : json_integer(status);
}

static bool load_status(const struct field *field, const json_t *json, void *place)
{
    (void)field;
    json_int_t status = json_integer_value(json);
    *(int *)place = json_is_null(json) ? -1 : (int)status;
    return json_is_null(json) || (json_is_integer(json) && status >= 0 && status <= MAX_STATUS);
}

static const struct codec codec_mode = {save_mode, load_mode};
static const struct codec codec_status = {save_status, load_status};

static const char *by_activity(unsigned index)
{
    return activity_key(index);
}

static const char *by_part(unsigned index)
{
    return part_key(index);
}

/* The members' names are the format's keys. Adding one needs no new version; renaming one does. */
/* clang-format off */
static const struct field calls_fields[] = {
    FIELD(struct calls, count),
    FIELD(struct calls, bytes),
    FIELD(struct calls, slow_count),
    FIELD(struct calls, slow_bytes),
    FIELD(struct calls, slow_seconds),
    FIELD(struct calls, futile_seconds),
    FIELD_SERIES(struct calls, buckets, ELEMENT(codec_count)),
    {0},
};

static const struct field dir_fields[] = {
    FIELD(struct dir, path),
    FIELD(struct dir, mount),
    FIELD(struct dir, type),
    FIELD(struct dir, remote),
    FIELD_KEYED(struct dir, seconds, by_activity, ELEMENT(codec_amount)),
    {0},
};

static const struct field library_fields[] = {
    FIELD(struct library, path),
    FIELD(struct library, size),
    {0},
};

static const struct field setting_fields[] = {
    FIELD(struct named_value, name),
    FIELD(struct named_value, value),
    {0},
};

static const struct field moment_fields[] = {
    FIELD(struct moment, cpu_seconds),
    FIELD_KEYED(struct moment, seconds, by_part, ELEMENT(codec_amount)),
    {0},
};

static const struct field cpu_fields[] = {
    FIELD(struct record_cpu, model),
    FIELD(struct record_cpu, present),
    FIELD(struct record_cpu, allowed),
    FIELD(struct record_cpu, quota),
    FIELD(struct record_cpu, speed),
    FIELD(struct record_cpu, user),
    FIELD(struct record_cpu, system),
    FIELD(struct record_cpu, throttled),
    FIELD(struct record_cpu, crowded),
    FIELD(struct record_cpu, stolen),
    FIELD(struct record_cpu, used),
    FIELD(struct record_cpu, runnable),
    {0},
};

static const struct field memory_fields[] = {
    FIELD(struct record_memory, limit),
    FIELD(struct record_memory, evicted),
    FIELD(struct record_memory, refaulted),
    {0},
};

static const struct field work_fields[] = {
    FIELD(struct record_work, processes),
    FIELD(struct record_work, threads),
    FIELD(struct record_work, read_bytes),
    FIELD(struct record_work, written_bytes),
    FIELD(struct record_work, major_faults),
    FIELD(struct record_work, wakeups),
    FIELD(struct record_work, files),
    FIELD(struct record_work, footprint),
    FIELD(struct record_work, refused_locks),
    FIELD(struct record_work, unreachable),
    FIELD(struct record_work, stalled),
    FIELD(struct record_work, longest_stall),
    FIELD(struct record_work, code_faults),
    FIELD(struct record_work, other_waiters),
    {0},
};

static const struct field record_fields[] = {
    {PLACE_OF(struct record, mode), .codec = &codec_mode},
    FIELD(struct record, command),
    FIELD(struct record, host),
    FIELD(struct record, kernel),
    FIELD(struct record, job_id),
    FIELD(struct record, started),
    FIELD(struct record, elapsed),
    FIELD(struct record, finished),
    {PLACE_OF(struct record, exit_status), .codec = &codec_status},
    FIELD(struct record, sped_up),
    FIELD(struct record, stopped),
    FIELD(struct record, blind),
    FIELD(struct record, metered),
    FIELD_KEYED(struct record, seconds, by_activity, ELEMENT(codec_amount)),
    FIELD_KEYED(struct record, thread_seconds, by_activity, ELEMENT(codec_amount)),
    FIELD_KEYED(struct record, calls, by_activity, ELEMENT_STRUCT(calls_fields)),
    FIELD_STRUCT(struct record, cpu, cpu_fields),
    FIELD_STRUCT(struct record, memory, memory_fields),
    FIELD_STRUCT(struct record, work, work_fields),
    FIELD_LIST_AS("folders", struct record, dirs, dir_count, ELEMENT_STRUCT(dir_fields)),
    FIELD_LIST(struct record, libraries, library_count, ELEMENT_STRUCT(library_fields)),
    FIELD_LIST(struct record, settings, setting_count, ELEMENT_STRUCT(setting_fields)),
    FIELD(struct record, moment_length),
    FIELD_LIST(struct record, moments, moment_count, ELEMENT_STRUCT(moment_fields)),
    {0},
};
/* clang-format on */

static int save_with(int (*write)(const char *, const void *, size_t), const struct record *record,
                     const char *path)
{
    json_t *root = json_pack("{ss si}", "format", FORMAT, "version", RECORD_VERSION);
    json_t *fields = fields_save(record_fields, record);
    char *text = json_object_update(root, fields) == 0
                     ? json_dumps(root, JSON_COMPACT | JSON_REAL_PRECISION(13))
                     : NULL;
    json_decref(fields);
    json_decref(root);
    if (!text)
        return -ENOMEM;
    size_t length = strlen(text);
    text[length] = '\n';
    int error = write(path, text, length + 1);
    free(text);
    return error;
}

int record_save(const struct record *record, const char *path)
{
    return save_with(replace_file, record, path);
}

/* One write covers all that was there, with blanks if need be, so a kill leaves no mixture. */
static int overwrite(const char *path, const void *text, size_t length)
{
    struct stat st;
    int fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    bool longer =
        fstat(fd, &st) == 0 && st.st_size > (off_t)length && st.st_size <= RECORD_MAX_SIZE;
    size_t size = longer ? (size_t)st.st_size : length;
    char *padded = malloc(size);
    (void)fchmod(fd, 0600);
    int error = padded ? write_all_at(fd, memcpy(memset(padded, ' ', size), text, length), size, 0)
                       : -ENOMEM;
    free(padded);
    return close(fd) < 0 && !error ? -errno : error;
}

int record_save_draft(const struct record *record, const char *path)
{
    return save_with(overwrite, record, path);
}

static bool starts_an_object(const char *text, size_t size)
{
    size_t blanks = 0;
    while (blanks < size && isspace((unsigned char)text[blanks]))
        blanks++;
    return blanks < size && text[blanks] == '{';
}

/* What can be told of a text without the memory to parse it. Returns 0 if it is worth parsing. */
static int skim(const char *text, size_t size)
{
    static const char opening[] = "{\"format\":\"" FORMAT "\"", mark[] = "\"" FORMAT "\"";
    if (!starts_an_object(text, size))
        return RECORD_FOREIGN;
    if (size < strlen(opening) && memcmp(text, opening, size) == 0)
        return RECORD_CUT_OFF;
    if (!memmem(text, size, mark, strlen(mark)))
        return RECORD_FOREIGN;

    size_t opened = 0, closed = 0, commas = 0;
    bool quoted = false;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '"') {
            quoted = !quoted;
        } else if (quoted) {
            i += text[i] == '\\';
        } else {
            opened += text[i] == '{' || text[i] == '[';
            closed += text[i] == '}' || text[i] == ']';
            commas += text[i] == ',';
        }
    }
    if (opened + commas > MAX_VALUES)
        return RECORD_TOO_LARGE;
    return opened > closed ? RECORD_CUT_OFF : 0;
}

static int check_format(const json_t *root)
{
    const char *format = json_string_value(json_object_get(root, "format"));
    json_int_t version = json_integer_value(json_object_get(root, "version"));
    if (!format || strcmp(format, FORMAT) != 0)
        return RECORD_FOREIGN;
    if (version > RECORD_VERSION)
        return RECORD_TOO_NEW;
    return version < 1 ? RECORD_DAMAGED : 0;
}

int record_parse(const char *text, size_t size, struct record *out)
{
    int error = size > RECORD_MAX_SIZE ? RECORD_TOO_LARGE : skim(text, size);
    if (error)
        return error;
    json_t *root = json_loadb(text, size, JSON_REJECT_DUPLICATES, NULL);
    if (!root)
        return RECORD_DAMAGED;
    memset(out, 0, sizeof *out);
    out->exit_status = -1; /* 0 would claim success */
    error = check_format(root);
    if (!error && !fields_load(record_fields, root, out))
        error = RECORD_DAMAGED;
    json_decref(root);
    return error;
}

static int load_from(int fd, struct record *out)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    if (status.st_size > RECORD_MAX_SIZE)
        return RECORD_TOO_LARGE;
    size_t size = (size_t)status.st_size;
    char *text = malloc(size + 1);
    if (!text)
        return -ENOMEM;
    ssize_t got = read_fully(fd, text, size);
    int error = got < 0 ? -errno : record_parse(text, (size_t)got, out);
    free(text);
    return error;
}

int record_load(const char *path, struct record *out)
{
    /* Merely opening a FIFO or a device can block, or have an effect. */
    struct stat status;
    if (stat(path, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return RECORD_FOREIGN;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int error = load_from(fd, out);
    close(fd);
    return error;
}

bool record_is_at(const char *path)
{
    char start[64];
    (void)kernel_read(start, sizeof start, "%s", path);
    return strstr(start, "\"" FORMAT "\"");
}

const char *record_error_text(int error)
{
    switch (error) {
    case RECORD_FOREIGN:
        return "it is not a hither record";
    case RECORD_CUT_OFF:
        return "the record is cut off, as by a full disk or an unfinished copy";
    case RECORD_DAMAGED:
        return "the record is damaged";
    case RECORD_TOO_LARGE:
        return "it is too large to be a hither record";
    case RECORD_TOO_NEW:
        return "the record has a newer format, so it needs a newer hither";
    default:
        return strerror(-error);
    }
}
