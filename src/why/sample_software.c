#include "why/sample_software.h"

#include "job/library.h"
#include "node/kernel.h"
#include "sys/cleanup.h"
#include "sys/proc.h"
#include "util/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* A process's maps are read again after this long, plus a twentieth of its age. */
static const usec_t mapping_life = 50 * MILLISECOND;

/* A smaller map is a table of the system's, and not the job's data. */
enum { LEAST_DATA = 1024 * 1024 };

/* The neighbouring lines of /proc/PID/maps that are of one file. */
struct region {
    char path[PATH_MAX];
    bool is_deleted, is_shared;
    uint64_t size;
    uint64_t code_end; /* the offset in the file at which its code ends, or 0 */
    uint64_t code_start_address, code_end_address;
};

/* The state of one pass over the maps. */
struct map_scan {
    struct mount_tables *tables;
    struct thread *first;
    struct record *record; /* may be NULL */
    struct region best;
    int best_rank;
    struct mapping found;
};

/* It leaves out hither's own libraries, and Python's extension modules, of which a job has
 * hundreds. Once the list is full, a library of a known family replaces one of no family. Returns
 * the library's index, or RECORD_LIBRARIES. */
static size_t note_library(struct record *record, const struct region *region)
{
    const char *name = library_name(region->path);
    if (strlen(region->path) >= RECORD_PATH || starts_with(name, "libhither") ||
        strstr(name, ".cpython-") || strstr(name, ".abi3."))
        return RECORD_LIBRARIES;
    size_t spare = RECORD_LIBRARIES;
    for (size_t i = 0; i < record->library_count; i++) {
        if (strcmp(record->libraries[i].path, region->path) == 0)
            return i;
        if (record->library_count == RECORD_LIBRARIES && library_family(name) &&
            !library_family(record->libraries[i].path))
            spare = i;
    }
    size_t at = record->library_count < RECORD_LIBRARIES ? record->library_count++ : spare;
    if (at < RECORD_LIBRARIES) {
        record->libraries[at] = (struct library){.size = region->code_end};
        memcpy(record->libraries[at].path, region->path, strlen(region->path));
    }
    return at;
}

static void note_code(struct map_scan *scan, const struct region *region)
{
    struct thread *first = scan->first;
    size_t library = note_library(scan->record, region);
    const char *family = library_family(region->path);
    if (library < RECORD_LIBRARIES && first->code_count < CODE_RANGES && family &&
        strcmp(family, "BLAS") == 0)
        first->code[first->code_count++] =
            (struct code_range){region->code_start_address, region->code_end_address, library};
}

static void take_region(struct map_scan *scan, const struct region *region)
{
    const struct mount *mount =
        *region->path ? locate_mount(scan->tables, scan->first->pid, region->path) : NULL;
    if (scan->record && !region->is_deleted && starts_with(region->path, "/dev/shm/"))
        scan->record->work.shares_memory |= region->is_shared;
    if (!mount || region->is_deleted || starts_with(region->path, "/dev/"))
        return;
    const char *name = library_name(region->path);
    scan->found.has_loader |= starts_with(name, "ld-");
    scan->found.has_meter |= strcmp(name, METER_LIBRARY) == 0;
    scan->found.has_cache |= strcmp(name, RUN_LIBRARY) == 0;
    scan->found.is_followed |= strcmp(name, RANK_LIBRARY) == 0;
    if (scan->record && region->code_end)
        note_code(scan, region);
    bool is_data =
        !region->code_end && region->size >= LEAST_DATA && !strstr(region->path, "/lib/locale/");
    int rank = 1 + 2 * (mount->kind == MOUNT_REMOTE) + is_data;
    if (mount->kind != MOUNT_MEMORY &&
        (rank > scan->best_rank || (rank == scan->best_rank && region->size > scan->best.size))) {
        scan->best = *region;
        scan->best_rank = rank;
    }
}

static void read_maps(struct map_scan *scan)
{
    char buffer[PATH_MAX + MAP_LINE_OVERHEAD];
    AUTO_CLOSE int fd = proc_open(scan->first->pid, "maps");
    struct map_reader reader = {.fd = fd, .buffer = buffer, .size = sizeof buffer};
    struct region region = {0};
    for (struct map_entry map; map_reader_next(&reader, &map);) {
        if (*map.path != '/')
            continue;
        if (strcmp(map.path, region.path) != 0 || map.is_deleted != region.is_deleted) {
            take_region(scan, &region);
            snprintf(region.path, sizeof region.path, "%s", map.path);
            region.is_deleted = map.is_deleted;
            region.is_shared = map.sharing == MAP_SHARED;
            region.size = region.code_end = 0;
        }
        region.size += map.end - map.start;
        if (!(map.protection & PROT_EXEC))
            continue;
        if (!region.code_end)
            region.code_start_address = map.start;
        region.code_end_address = map.end;
        region.code_end = map.offset + map.end - map.start;
    }
    take_region(scan, &region);

    struct mapping *found = &scan->found;
    found->path = scan->best_rank ? strdup(scan->best.path) : NULL;
    found->is_code = scan->best.code_end;
    found->size = scan->best.size;
    found->read_at = time_now();
    found->is_read = *region.path;
    free(scan->first->mapping.path);
    scan->first->mapping = *found;
}

static void note_setting(char *entry, uint64_t weight, uint64_t *weights, struct record *record)
{
    const char *name = strsep(&entry, "=");
    if (!entry || !setting_is_recorded(name))
        return;
    size_t at = 0;
    while (at < record->setting_count && strcmp(record->settings[at].name, name) != 0)
        at++;
    if (at == RECORD_SETTINGS || weight < weights[at])
        return;
    record->setting_count += at == record->setting_count;
    weights[at] = weight;
    snprintf(record->settings[at].name, RECORD_NAME, "%s", name);
    snprintf(record->settings[at].value, RECORD_PATH, "%s", entry);
}

static void note_launcher(struct thread *first, struct record *record)
{
    char name[LAUNCHER_NAME + 1];
    (void)kernel_read(name, sizeof name, "/proc/%d/comm", first->pid);
    const struct launcher *launcher = first->mapping.is_followed ? NULL : launcher_at(name);
    record->work.has_launched |= first->mapping.is_followed;
    first->is_unfollowed_launcher = launcher && launcher->starts != FOLLOW_LAUNCHERS;
    if (first->is_unfollowed_launcher)
        memcpy(record->work.launcher, launcher->name, LAUNCHER_NAME);
}

void software_record(struct mount_tables *tables, struct thread *first,
                     uint64_t weights[static RECORD_SETTINGS], struct record *record)
{
    first->code_count = 0;
    read_maps(&(struct map_scan){tables, first, record, .best_rank = 0});
    record->sped_up |= first->mapping.has_cache;
    note_launcher(first, record);
    char text[MAX_ENVIRONMENT];
    ssize_t length = kernel_read(text, sizeof text, "/proc/%d/environ", first->pid);
    for (ssize_t at = 0, size; at < length; at += size) {
        size = (ssize_t)strlen(text + at) + 1;
        note_setting(text + at, first->ran, weights, record);
    }
}

const struct mapping *software_mapping(struct mount_tables *tables, struct thread *first)
{
    usec_t now = time_now();
    if (now - first->mapping.read_at > mapping_life + (now - first->found_at) / 20)
        read_maps(&(struct map_scan){tables, first, .best_rank = 0});
    return &first->mapping;
}
