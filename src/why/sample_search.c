#include "why/sample_search.h"

#include "node/kernel.h"
#include "sys/numbers.h"
#include "sys/path.h"
#include "util/text.h"
#include "why/sample_software.h"

#include <elf.h>
#include <math.h>
#include <stdlib.h>

/* The loader's code lies within this many bytes of its base. */
enum { LOADER_SIZE = 256 * KIB };

enum { LIBRARY_PATH, RPATH, FIRST_OTHER };

/* `depth` is how far below one of its directories a look may go. Deeper paths are those of what has
 * been found there. */
static const struct {
    const char *name;
    unsigned depth;
} variables[] = {
    [LIBRARY_PATH] = {"LD_LIBRARY_PATH", 6},
    [RPATH] = {RPATH_NAME, 0},
    {"PYTHONPATH", 1},
    {"PERL5LIB", 4},
    {"R_LIBS", 2},
    {"R_LIBS_USER", 2},
    {"R_LIBS_SITE", 2},
    {"RUBYLIB", 3},
    {"NODE_PATH", 2},
    {"MATLABPATH", 1},
    {"JULIA_LOAD_PATH", 1},
    {"MODULEPATH", 2},
    {"PATH", 1},
};

enum { VARIABLES = sizeof variables / sizeof *variables };
_Static_assert((int)VARIABLES <= (int)SEARCH_PATHS, "each variable needs an entry in the log");

static bool is_in_loader(pid_t pid, uint64_t address)
{
    Elf64_auxv_t vector[64];
    ssize_t length = kernel_read((char *)vector, sizeof vector, "/proc/%d/auxv", pid);
    for (ssize_t i = 0; i < length / (ssize_t)sizeof *vector; i++)
        if (vector[i].a_type == AT_BASE)
            return vector[i].a_un.a_val && address - vector[i].a_un.a_val < LOADER_SIZE;
    return false;
}

static unsigned depth_of(const char *rest)
{
    unsigned depth = 0;
    for (; *rest; rest++)
        depth += rest[0] == '/' && rest[1] && rest[1] != '/';
    return depth;
}

/* The length of the directory in the list `value` that `path` is a look in, or 0. */
static size_t match(const char *value, unsigned depth, const char *path, uint64_t *count)
{
    size_t found = 0;
    *count = 0;
    for (const char *at = value; *at; at += strspn(at, ":")) {
        size_t whole = strcspn(at, ":");
        size_t length = whole;
        while (length && at[length - 1] == '/')
            length--;
        *count += whole > 0;
        if (length > found && strncmp(at, path, length) == 0 &&
            (!path[length] || path[length] == '/') && depth_of(path + length) <= depth)
            found = length;
        at += whole;
    }
    return found;
}

/* The length of the directory that the loader is trying for a library, or 0. It tries
 * subdirectories for newer CPUs first, which count as that directory. */
static size_t library_dir_of(const char *path)
{
    static const char *const variants[] = {"/glibc-hwcaps/", "/tls/",    "/haswell/", "/xeon_phi/",
                                           "/avx512_1/",     "/x86_64/", "/aarch64/", "/atomics/"};
    const char *name = path_last_name(path);
    if (!starts_with(name, "lib") || !strstr(name, ".so"))
        return 0;
    const char *end = name - 1;
    for (size_t i = 0; i < sizeof variants / sizeof *variants;) {
        size_t length = strlen(variants[i]) - 1;
        const char *found =
            i ? end - min_u64(length, (size_t)(end - path)) : strstr(path, variants[i]);
        bool is_variant = found && found < end && starts_with(found, variants[i]);
        end = is_variant ? found : end;
        i = is_variant ? 1 : i + 1;
    }
    return (size_t)(end - path);
}

static size_t note_dir(struct search_log *log, size_t which, const struct thread *thread,
                       uint64_t hash)
{
    for (size_t i = 0; i < log->count; i++)
        if (log->dirs[i].hash == hash && log->dirs[i].path == which)
            return i + 1;
    if (log->count == SEARCH_DIRS)
        return 0;
    struct search *search = &log->paths[which];
    if (!search->visited++ || (thread->location.remote && !search->location.remote))
        search->location = thread->location;
    while (strcmp(search->location.mount, thread->location.mount) == 0 &&
           !path_below(thread->location.path, search->location.path) &&
           location_go_up(&search->location))
        continue;
    log->dirs[log->count++] = (struct search_dir){hash, which, 0};
    return log->count;
}

size_t search_note(struct search_log *log, const struct thread *thread, const char *path,
                   uint64_t address)
{
    char text[MAX_ENVIRONMENT];
    ssize_t size = kernel_read(text, sizeof text, "/proc/%d/environ", thread->pid);
    bool is_loader = is_in_loader(thread->pid, address);
    for (size_t which = is_loader ? LIBRARY_PATH : FIRST_OTHER;
         which < (is_loader ? RPATH : VARIABLES); which++) {
        size_t name_length = strlen(variables[which].name);
        for (ssize_t at = 0; at < size; at += (ssize_t)strlen(text + at) + 1) {
            if (!starts_with(text + at, variables[which].name) ||
                text[at + (ssize_t)name_length] != '=')
                continue;
            uint64_t count;
            size_t length =
                match(text + at + name_length + 1, variables[which].depth, path, &count);
            if (!length)
                break;
            log->paths[which].length = max_u64(log->paths[which].length, count);
            return note_dir(log, which, thread, hash_text(path, length));
        }
    }
    size_t length = is_loader ? library_dir_of(path) : 0;
    return length ? note_dir(log, RPATH, thread, hash_text(path, length)) : 0;
}

void search_add_time(struct search_log *log, size_t dir, double seconds)
{
    if (dir)
        log->dirs[dir - 1].seconds += seconds;
}

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* A search goes through all directories alike. One that has far more time than the others is used
 * for something else too, such as the job's data, so its time is cut down. */
static double seconds_along(const struct search_log *log, size_t which)
{
    double each[SEARCH_DIRS];
    size_t count = 0;
    for (size_t i = 0; i < log->count; i++)
        if (log->dirs[i].path == which)
            each[count++] = log->dirs[i].seconds;
    qsort(each, count, sizeof *each, by_value);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += fmin(each[i], 3 * each[count / 2]);
    return sum;
}

void search_report(const struct search_log *log, struct record *record)
{
    record->search_count = 0;
    for (size_t which = 0; which < VARIABLES; which++) {
        struct search search = log->paths[which];
        search.seconds = seconds_along(log, which);
        snprintf(search.name, sizeof search.name, "%s", variables[which].name);
        size_t at = record->search_count;
        if (search.seconds <= 0 ||
            (at == RECORD_SEARCHES && record->searches[--at].seconds >= search.seconds))
            continue;
        record->search_count = at + 1;
        for (; at > 0 && record->searches[at - 1].seconds < search.seconds; at--)
            record->searches[at] = record->searches[at - 1];
        record->searches[at] = search;
    }
}
