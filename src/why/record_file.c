#include "why/record_file.h"

#include "node/kernel.h"
#include "util/cleanup.h"
#include "util/files.h"
#include "util/json.h"
#include "util/replace.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define FORMAT "hither-record"

/* The most JSON values in a file: several times what the fullest record has. It bounds memory,
 * since a parsed value can take a hundred times as much as its text. */
enum { MAX_VALUES = 100 * 1000 };

enum { MAX_STATUS = 255 };

static const char *const modes[] = {
    [MODE_WATCHED] = "watched",
    [MODE_SPED_UP] = "sped_up",
    [MODE_ATTACHED] = "attached",
};

/* Amounts stay within these, or are 0, so that no sum or ratio of them is infinite. */
static const double least_amount = 1e-9, greatest_amount = 1e12;

/* How a member is stored. */
enum form {
    AS_FLAG,     /* a bool */
    AS_COUNT,    /* a uint64_t */
    AS_AMOUNT,   /* a double that is not negative */
    AS_TEXT,     /* an array of char */
    AS_MODE,     /* an enum record_mode, by name */
    AS_STATUS,   /* an exit status, or null for -1 */
    AS_STRUCT,   /* an object */
    AS_LIST,     /* an array of which another member says how much is used */
    AS_SERIES,   /* an array, without the zeros at its end */
    BY_ACTIVITY, /* an array as an object, without the elements that are zero */
    BY_PART,     /* the same with the keys of parts */
    BY_USE,      /* the same with those of groups of files */
};

/* One member of a struct. A table of these ends with one that has no key. */
struct field {
    const char *key;
    enum form form;
    size_t offset, size;
    const struct field *inner; /* a struct's table, or an array's element */
    size_t length;             /* of an array */
    size_t count_offset;       /* for a list: of the size_t that says how much is used */
};

/* clang-format off */
#define MEMBER(type, name) (((type *)0)->name)
#define MEMBER_AT(type, name) .offset = offsetof(type, name), .size = sizeof MEMBER(type, name)
#define FIELD_OF(type, name) .key = #name, MEMBER_AT(type, name)
#define ARRAY_OF(type, name, element)                                                              \
    .length = sizeof MEMBER(type, name) / sizeof MEMBER(type, name)[0], .inner = (element)

#define FIELD(type, name) FIELD_AS(#name, type, name)
#define FIELD_AS(text, type, name)                                                                 \
    {.key = (text), MEMBER_AT(type, name), .form = _Generic(MEMBER(type, name),                    \
        bool: AS_FLAG, uint64_t: AS_COUNT, double: AS_AMOUNT, char *: AS_TEXT)}
#define FIELD_STRUCT(type, name, table) {FIELD_OF(type, name), .form = AS_STRUCT, .inner = (table)}
#define FIELD_ARRAY(type, name, its_form, element)                                                 \
    {FIELD_OF(type, name), .form = (its_form), ARRAY_OF(type, name, element)}
#define FIELD_LIST(text, type, name, count, table)                                                 \
    {.key = (text), MEMBER_AT(type, name), .form = AS_LIST,                                        \
     ARRAY_OF(type, name, ELEMENT_STRUCT(table)), .count_offset = offsetof(type, count)}

#define ELEMENT(its_form) (&(const struct field){.form = (its_form)})
#define ELEMENT_STRUCT(table) (&(const struct field){.form = AS_STRUCT, .inner = (table)})

/* The members' names are the format's keys. Adding a key needs no new version. A member that is
 * renamed must keep its key, with FIELD_AS. */
static const struct field calls_fields[] = {
    FIELD(struct calls, count),
    FIELD(struct calls, bytes),
    FIELD(struct calls, slow_count),
    FIELD(struct calls, slow_bytes),
    FIELD(struct calls, slow_seconds),
    FIELD(struct calls, futile_seconds),
    FIELD(struct calls, missing_count),
    FIELD_ARRAY(struct calls, buckets, AS_SERIES, ELEMENT(AS_COUNT)),
    {0},
};

static const struct field dir_fields[] = {
    FIELD_AS("path", struct dir, location.path),
    FIELD_AS("mount", struct dir, location.mount),
    FIELD_AS("type", struct dir, location.type),
    FIELD_AS("remote", struct dir, location.remote),
    FIELD_AS("keeps_listings", struct dir, location.keeps_listings),
    FIELD_ARRAY(struct dir, seconds, BY_ACTIVITY, ELEMENT(AS_AMOUNT)),
    FIELD(struct dir, listings),
    FIELD(struct dir, made_parts),
    {0},
};

static const struct field location_fields[] = {
    FIELD(struct location, path),
    FIELD(struct location, mount),
    FIELD(struct location, type),
    FIELD(struct location, remote),
    FIELD(struct location, keeps_listings),
    {0},
};

static const struct field busy_fields[] = {
    FIELD(struct busy_file, path),
    FIELD_STRUCT(struct busy_file, location, location_fields),
    FIELD(struct busy_file, is_dir),
    FIELD(struct busy_file, size),
    FIELD(struct busy_file, opens),
    FIELD(struct busy_file, read_bytes),
    FIELD(struct busy_file, waiting),
    FIELD(struct busy_file, computing),
    {0},
};

static const struct field search_fields[] = {
    FIELD(struct search, name),
    FIELD_STRUCT(struct search, location, location_fields),
    FIELD(struct search, length),
    FIELD(struct search, visited),
    FIELD(struct search, seconds),
    {0},
};

static const struct field nfs_times_fields[] = {
    FIELD(struct nfs_times, requests),
    FIELD(struct nfs_times, resent),
    FIELD(struct nfs_times, queue),
    FIELD(struct nfs_times, server),
    {0},
};

static const struct field nfs_fields[] = {
    FIELD(struct nfs_mount, mount),
    FIELD_STRUCT(struct nfs_mount, all, nfs_times_fields),
    FIELD_STRUCT(struct nfs_mount, small, nfs_times_fields),
    FIELD(struct nfs_mount, resending),
    FIELD(struct nfs_mount, best_round_trip),
    {0},
};

static const struct field group_fields[] = {
    FIELD(struct file_group, count),
    FIELD(struct file_group, size),
    FIELD(struct file_group, opens),
    FIELD(struct file_group, read_bytes),
    FIELD(struct file_group, opening),
    FIELD(struct file_group, reading),
    {0},
};

static const struct field outlook_fields[] = {
    FIELD(struct record_outlook, is_known),
    FIELD(struct record_outlook, cache_room),
    FIELD(struct record_outlook, looks_ahead),
    FIELD(struct record_outlook, writes_back),
    FIELD(struct record_outlook, has_frozen),
    FIELD_AS("round_trip", struct record_outlook, storage.round_trip),
    FIELD_AS("bandwidth", struct record_outlook, storage.rate),
    FIELD_AS("request_rate", struct record_outlook, storage.requests),
    FIELD_AS("bandwidth_is_limit", struct record_outlook, storage.is_limit),
    {0},
};

static const struct field library_fields[] = {
    FIELD(struct library, path),
    FIELD(struct library, size),
    FIELD(struct library, seconds),
    FIELD_ARRAY(struct library, instructions, AS_SERIES, ELEMENT(AS_COUNT)),
    {0},
};

static const struct field setting_fields[] = {
    FIELD(struct named_value, name),
    FIELD(struct named_value, value),
    {0},
};

static const struct field moment_fields[] = {
    FIELD(struct moment, cpu_seconds),
    FIELD_ARRAY(struct moment, seconds, BY_PART, ELEMENT(AS_AMOUNT)),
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
    FIELD(struct record_cpu, has_avx2),
    FIELD(struct record_cpu, unprofiled),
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
    FIELD(struct record_work, unbroken),
    FIELD(struct record_work, files),
    FIELD(struct record_work, footprint),
    FIELD(struct record_work, made_dirs),
    FIELD(struct record_work, refused_locks),
    FIELD(struct record_work, opens_after_input),
    FIELD(struct record_work, shares_memory),
    FIELD(struct record_work, database_locks),
    FIELD(struct record_work, unreachable),
    FIELD(struct record_work, skipped),
    FIELD(struct record_work, stalled),
    FIELD(struct record_work, longest_stall),
    FIELD(struct record_work, doubtful),
    FIELD(struct record_work, reading),
    FIELD(struct record_work, code_faults),
    FIELD(struct record_work, other_waiters),
    FIELD(struct record_work, launcher),
    FIELD(struct record_work, launcher_wait),
    FIELD(struct record_work, has_launched),
    {0},
};

static const struct field rank_fields[] = {
    FIELD(struct rank_figures, rank),
    FIELD(struct rank_figures, host),
    FIELD(struct rank_figures, command),
    FIELD(struct rank_figures, elapsed),
    FIELD_ARRAY(struct rank_figures, seconds, BY_ACTIVITY, ELEMENT(AS_AMOUNT)),
    FIELD(struct rank_figures, lost),
    FIELD(struct rank_figures, cause),
    FIELD(struct rank_figures, lags),
    {0},
};

static const struct field ranks_fields[] = {
    FIELD_AS("launches", struct record_ranks, attendance.launches),
    FIELD_AS("incomplete", struct record_ranks, attendance.incomplete),
    FIELD_AS("heard", struct record_ranks, attendance.heard),
    FIELD_AS("nodes", struct record_ranks, attendance.nodes),
    FIELD_AS("missing", struct record_ranks, attendance.missing),
    FIELD(struct record_ranks, job_elapsed),
    FIELD(struct record_ranks, busy),
    FIELD(struct record_ranks, delay),
    FIELD(struct record_ranks, median_elapsed),
    FIELD(struct record_ranks, first_failure),
    FIELD(struct record_ranks, is_of_slowest),
    FIELD(struct record_ranks, alike),
    FIELD(struct record_ranks, difference),
    FIELD_LIST("slowest", struct record_ranks, slowest, slowest_count, rank_fields),
    {0},
};

static const struct field record_fields[] = {
    {FIELD_OF(struct record, mode), .form = AS_MODE},
    FIELD(struct record, command),
    FIELD(struct record, host),
    FIELD(struct record, kernel),
    FIELD(struct record, job_id),
    FIELD(struct record, started),
    FIELD(struct record, elapsed),
    FIELD(struct record, finished),
    {FIELD_OF(struct record, exit_status), .form = AS_STATUS},
    FIELD(struct record, sped_up),
    FIELD(struct record, stopped),
    FIELD(struct record, blind),
    FIELD(struct record, metered),
    FIELD_ARRAY(struct record, seconds, BY_ACTIVITY, ELEMENT(AS_AMOUNT)),
    FIELD_ARRAY(struct record, overlapped, BY_ACTIVITY, ELEMENT(AS_AMOUNT)),
    FIELD_ARRAY(struct record, stalls, BY_ACTIVITY, ELEMENT(AS_AMOUNT)),
    FIELD_ARRAY(struct record, thread_seconds, BY_ACTIVITY, ELEMENT(AS_AMOUNT)),
    FIELD_ARRAY(struct record, calls, BY_ACTIVITY, ELEMENT_STRUCT(calls_fields)),
    FIELD_STRUCT(struct record, cpu, cpu_fields),
    FIELD_STRUCT(struct record, memory, memory_fields),
    FIELD_STRUCT(struct record, work, work_fields),
    FIELD_ARRAY(struct record, groups, BY_USE, ELEMENT_STRUCT(group_fields)),
    FIELD_STRUCT(struct record, outlook, outlook_fields),
    FIELD_STRUCT(struct record, ranks, ranks_fields),
    FIELD_LIST("busy_files", struct record, busy, busy_count, busy_fields),
    FIELD_LIST("searches", struct record, searches, search_count, search_fields),
    FIELD_LIST("nfs", struct record, nfs, nfs_count, nfs_fields),
    FIELD_LIST("folders", struct record, dirs, dir_count, dir_fields),
    FIELD_LIST("libraries", struct record, libraries, library_count, library_fields),
    FIELD_LIST("settings", struct record, settings, setting_count, setting_fields),
    FIELD(struct record, moment_length),
    FIELD_LIST("moments", struct record, moments, moment_count, moment_fields),
    {0},
};
/* clang-format on */

static size_t element_offset(const struct field *array, size_t index)
{
    return index * (array->size / array->length);
}

static const char *element_key(const struct field *array, unsigned index)
{
    return array->form == BY_PART  ? part_key(index)
           : array->form == BY_USE ? use_key(index)
                                   : activity_key(index);
}

static bool element_is_zero(const struct field *array, const char *address, size_t index)
{
    for (size_t i = element_offset(array, index); i < element_offset(array, index + 1); i++)
        if (address[i])
            return false;
    return true;
}

// NOLINTBEGIN(misc-no-recursion): the depth is that of the tables above, whatever the JSON is

/* The next four functions return a new value, or NULL if memory runs out. */
static json_t *save_value(const struct field *field, const void *address);

static json_t *save_struct(const struct field *table, const char *address)
{
    json_auto_t *object = json_object();
    for (const struct field *field = table; field->key; field++)
        if (json_object_set_new(object, field->key, save_value(field, address + field->offset)) < 0)
            return NULL;
    return TAKE(object);
}

static json_t *save_keyed(const struct field *field, const char *address)
{
    json_auto_t *object = json_object();
    for (unsigned i = 0; i < field->length; i++)
        if (!element_is_zero(field, address, i) &&
            json_object_set_new(object, element_key(field, i),
                                save_value(field->inner, address + element_offset(field, i))) < 0)
            return NULL;
    return TAKE(object);
}

static json_t *save_array(const struct field *field, const char *address)
{
    size_t count = field->length;
    if (field->form == AS_LIST)
        memcpy(&count, address - field->offset + field->count_offset, sizeof count);
    while (field->form == AS_SERIES && count > 0 && element_is_zero(field, address, count - 1))
        count--;
    json_auto_t *array = json_array();
    for (size_t i = 0; i < count && i < field->length; i++)
        if (json_array_append_new(array,
                                  save_value(field->inner, address + element_offset(field, i))) < 0)
            return NULL;
    return TAKE(array);
}

static json_t *save_value(const struct field *field, const void *address)
{
    const double *amount = address;
    const int *status = address;
    switch (field->form) {
    case AS_FLAG:
        return json_boolean(*(const bool *)address);
    case AS_COUNT:
        return json_count(*(const uint64_t *)address);
    case AS_AMOUNT:
        return json_real(*amount >= least_amount ? fmin(*amount, greatest_amount) : 0);
    case AS_TEXT:
        return json_bytes(address, strnlen(address, field->size - 1));
    case AS_MODE:
        return json_string(modes[*(const enum record_mode *)address]);
    case AS_STATUS:
        return *status < 0 || *status > MAX_STATUS ? json_null() : json_integer(*status);
    case AS_STRUCT:
        return save_struct(field->inner, address);
    case AS_LIST:
    case AS_SERIES:
        return save_array(field, address);
    default:
        return save_keyed(field, address);
    }
}

/* The load functions say whether the JSON was valid. It is not if a value has the wrong type, is
 * negative or absurd, or does not fit. Unknown keys are ignored, and members that have no key are
 * left alone. */
static bool load_value(const struct field *field, const json_t *json, void *address);

static bool load_struct(const struct field *table, const json_t *json, char *address)
{
    for (const struct field *field = table; field->key; field++) {
        const json_t *value = json_object_get(json, field->key);
        if (value && !load_value(field, value, address + field->offset))
            return false;
    }
    return json_is_object(json);
}

static bool load_keyed(const struct field *field, const json_t *json, char *address)
{
    for (unsigned i = 0; i < field->length; i++) {
        const json_t *value = json_object_get(json, element_key(field, i));
        if (value && !load_value(field->inner, value, address + element_offset(field, i)))
            return false;
    }
    return json_is_object(json);
}

static bool load_array(const struct field *field, const json_t *json, char *address)
{
    size_t count = json_array_size(json);
    if (!json_is_array(json) || count > field->length)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!load_value(field->inner, json_array_get(json, i), address + element_offset(field, i)))
            return false;
    if (field->form == AS_LIST)
        memcpy(address - field->offset + field->count_offset, &count, sizeof count);
    return true;
}

static bool load_text(const json_t *json, char *address, size_t size)
{
    AUTO_FREE char *text = json_bytes_value(json);
    return text && (size_t)snprintf(address, size, "%s", text) < size;
}

static bool load_mode(const json_t *json, enum record_mode *mode)
{
    for (*mode = 0; json_is_string(json) && *mode < sizeof modes / sizeof *modes; ++*mode)
        if (strcmp(json_string_value(json), modes[*mode]) == 0)
            return true;
    return false;
}

static bool load_value(const struct field *field, const json_t *json, void *address)
{
    json_int_t integer = json_integer_value(json);
    double amount = json_number_value(json);
    switch (field->form) {
    case AS_FLAG:
        *(bool *)address = json_is_true(json);
        return json_is_boolean(json);
    case AS_COUNT:
        *(uint64_t *)address = (uint64_t)integer;
        return json_is_integer(json) && integer >= 0;
    case AS_AMOUNT:
        *(double *)address = amount >= least_amount ? amount : 0;
        return json_is_number(json) && amount >= 0 && amount <= greatest_amount;
    case AS_TEXT:
        return load_text(json, address, field->size);
    case AS_MODE:
        return load_mode(json, address);
    case AS_STATUS:
        *(int *)address = json_is_null(json) ? -1 : (int)integer;
        return json_is_null(json) ||
               (json_is_integer(json) && integer >= 0 && integer <= MAX_STATUS);
    case AS_STRUCT:
        return load_struct(field->inner, json, address);
    case AS_LIST:
    case AS_SERIES:
        return load_array(field, json, address);
    default:
        return load_keyed(field, json, address);
    }
}

// NOLINTEND(misc-no-recursion)

static int save_with(int (*write)(const char *, const void *, size_t), const struct record *record,
                     const char *path)
{
    json_auto_t *root = json_pack("{ss si}", "format", FORMAT, "version", RECORD_VERSION);
    json_auto_t *fields = save_struct(record_fields, (const char *)record);
    AUTO_FREE char *text = json_object_update(root, fields) == 0
                               ? json_dumps(root, JSON_COMPACT | JSON_REAL_PRECISION(13))
                               : NULL;
    if (!text)
        return -ENOMEM;
    size_t length = strlen(text);
    text[length] = '\n';
    return write(path, text, length + 1);
}

int record_save(const struct record *record, const char *path)
{
    return save_with(replace_file, record, path);
}

/* A single write covers all of the old content, padded with blanks if need be, so that a kill
 * leaves no mixture of old and new. */
static int overwrite(const char *path, const void *text, size_t length)
{
    struct stat st;
    int fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    bool longer =
        fstat(fd, &st) == 0 && st.st_size > (off_t)length && st.st_size <= RECORD_MAX_SIZE;
    size_t size = longer ? (size_t)st.st_size : length;
    AUTO_FREE char *padded = malloc(size);
    (void)fchmod(fd, 0600);
    int error = padded ? write_all_at(fd, memcpy(memset(padded, ' ', size), text, length), size, 0)
                       : -ENOMEM;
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

/* Refuses what can be refused without the memory that parsing takes. Returns 0 if the text is worth
 * parsing. */
static int precheck(const char *text, size_t size)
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

/* Release 0.1.0 recorded only the sum of the stalls. A wait for a lock or a sync is never one. */
static void divide_stalls(struct record *record)
{
    double waited =
        storage_seconds(record->seconds) - record->seconds[ACT_LOCK] - record->seconds[ACT_SYNC];
    if (storage_seconds(record->stalls) > 0 || waited <= 0)
        return;
    for (enum activity kind = 0; kind <= ACT_FAULT; kind++)
        if (kind != ACT_LOCK && kind != ACT_SYNC)
            record->stalls[kind] = record->seconds[kind] * fmin(1, record->work.stalled / waited);
}

int record_parse(const char *text, size_t size, struct record *out)
{
    int error = size > RECORD_MAX_SIZE ? RECORD_TOO_LARGE : precheck(text, size);
    if (error)
        return error;
    json_auto_t *root = json_loadb(text, size, JSON_REJECT_DUPLICATES, NULL);
    if (!root)
        return RECORD_DAMAGED;
    memset(out, 0, sizeof *out);
    out->exit_status = -1; /* 0 would claim success */
    error = check_format(root);
    if (!error && !load_struct(record_fields, root, (char *)out))
        return RECORD_DAMAGED;
    divide_stalls(out);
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
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    if (status.st_size > RECORD_MAX_SIZE)
        return RECORD_TOO_LARGE;
    AUTO_FREE char *text = malloc((size_t)status.st_size + 1);
    ssize_t got = text ? read_fully(fd, text, (size_t)status.st_size) : -ENOMEM;
    return got < 0 ? (int)got : record_parse(text, (size_t)got, out);
}

bool record_is_at(const char *path)
{
    char start[64];
    (void)kernel_read(start, sizeof start, "%s", path);
    return strstr(start, "\"" FORMAT "\"");
}

/* Creates a file with a unique name. Jobs on many nodes share the directory, and in containers they
 * may even share a host name and a process id. */
static int name_in_dir(const char *dir, char file[static PATH_MAX])
{
    static const char ending[] = ".json";
    char stamp[32];
    struct tm now;
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &now));
    const char *id = getenv("SLURM_JOB_ID");
    bool has_id = id && *id && !id[strspn(id, "0123456789")];
    int length = (int)strlen(dir) - (dir[strlen(dir) - 1] == '/');
    if (snprintf(file, PATH_MAX, "%.*s/%s-XXXXXX%s", length, dir, has_id ? id : stamp, ending) >=
        PATH_MAX)
        return -ENAMETOOLONG;
    int fd = mkostemps(file, sizeof ending - 1, O_CLOEXEC);
    return fd < 0 ? -errno : close(fd);
}

int record_choose_file(const char *target, char file[static PATH_MAX], bool *is_new)
{
    struct stat st;
    int error = target[strlen(target) - 1] == '/' ? make_dirs(target) : 0;
    bool exists = stat(target, &st) == 0;
    *is_new = !exists || S_ISDIR(st.st_mode);
    if (error)
        return error;
    if (exists && S_ISDIR(st.st_mode))
        return name_in_dir(target, file);
    if (snprintf(file, PATH_MAX, "%s", target) >= PATH_MAX)
        return -ENAMETOOLONG;
    if (!exists || !S_ISREG(st.st_mode) || !st.st_size || is_open_file(target))
        return 0;
    return record_is_at(target) ? 0 : RECORD_FOREIGN;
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
