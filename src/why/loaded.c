#include "why/loaded.h"

#include "job/library.h"
#include "node/kernel.h"
#include "util/clock.h"
#include "util/text.h"
#include "why/known.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Seconds for which a process's mappings are believed, and the share of its age beyond that. */
static const double mapping_life = 0.05, mapping_ageing = 0.05;

enum { MAX_ENVIRONMENT = 64 * 1024 };

/* The neighbouring lines of /proc/PID/maps that are of one file. */
struct region {
    char path[PATH_MAX];
    uint64_t size, code_end;
};

struct survey {
    struct places *places;
    struct thread *first;
    struct record *record; /* may be NULL */
    struct region best;
    int best_rank;
    bool has_loader, has_meter, has_cache;
};

static void note_library(struct record *record, const struct region *region)
{
    const char *name = library_name(region->path);
    if (strlen(region->path) >= RECORD_PATH || !library_is_worth_noting(name))
        return;
    size_t spare = RECORD_LIBRARIES;
    for (size_t i = 0; i < record->library_count; i++) {
        if (strcmp(record->libraries[i].path, region->path) == 0)
            return;
        if (record->library_count == RECORD_LIBRARIES && library_family(name) &&
            !library_family(record->libraries[i].path))
            spare = i;
    }
    size_t at = record->library_count < RECORD_LIBRARIES ? record->library_count++ : spare;
    if (at < RECORD_LIBRARIES) {
        record->libraries[at] = (struct library){.size = region->code_end};
        memcpy(record->libraries[at].path, region->path, strlen(region->path));
    }
}

static void weigh(struct survey *survey, const struct region *region)
{
    const struct mount *mount =
        *region->path ? places_mount(survey->places, survey->first->pid, region->path) : NULL;
    if (!mount || strstr(region->path, " (deleted)") || starts_with(region->path, "/dev/"))
        return;
    const char *name = library_name(region->path);
    survey->has_loader |= starts_with(name, "ld-");
    survey->has_meter |= strcmp(name, METER_LIBRARY) == 0;
    survey->has_cache |= strcmp(name, RUN_LIBRARY) == 0;
    if (survey->record && region->code_end)
        note_library(survey->record, region);
    int rank = 1 + 2 * (mount->kind == MOUNT_REMOTE) + !region->code_end;
    if (mount->kind != MOUNT_MEMORY &&
        (rank > survey->best_rank ||
         (rank == survey->best_rank && region->size > survey->best.size))) {
        survey->best = *region;
        survey->best_rank = rank;
    }
}

/* "START-END PERMISSIONS OFFSET DEVICE INODE PATH" */
static void take_line(struct survey *survey, char *line, struct region *region)
{
    char *path = strchr(line, '/');
    if (!path)
        return;
    path[strcspn(path, "\n")] = '\0';
    if (strcmp(path, region->path) != 0) {
        weigh(survey, region);
        region->size = region->code_end = 0;
        snprintf(region->path, sizeof region->path, "%s", path);
    }
    char *at;
    uint64_t start = strtoull(line, &at, 16);
    uint64_t size = strtoull(at + 1, &at, 16) - start;
    region->size += size;
    if (path - at > (long)strlen(" r-xp ") && at[3] == 'x')
        region->code_end = strtoull(at + strlen(" r-xp "), NULL, 16) + size;
}

static void read_maps(struct survey *survey)
{
    char line[PATH_MAX + 128];
    struct region region = {0};
    struct mapping *mapping = &survey->first->mapping;
    snprintf(line, sizeof line, "/proc/%d/maps", survey->first->pid);
    FILE *maps = fopen(line, "re");
    while (maps && fgets(line, sizeof line, maps))
        take_line(survey, line, &region);
    if (maps)
        (void)fclose(maps);
    weigh(survey, &region);
    free(mapping->path);
    *mapping = (struct mapping){survey->best_rank ? strdup(survey->best.path) : NULL,
                                survey->best.code_end != 0,
                                survey->best.size,
                                clock_now(),
                                *region.path,
                                survey->has_loader,
                                survey->has_meter,
                                survey->has_cache};
}

static void note_setting(char *entry, uint64_t weight, struct setting_weights *weights,
                         struct record *record)
{
    const char *name = strsep(&entry, "=");
    if (!entry || !setting_is_allowed(name))
        return;
    size_t at = 0;
    while (at < record->setting_count && strcmp(record->settings[at].name, name) != 0)
        at++;
    if (at == RECORD_SETTINGS || weight < weights->of[at])
        return;
    record->setting_count += at == record->setting_count;
    weights->of[at] = weight;
    snprintf(record->settings[at].name, RECORD_NAME, "%s", name);
    snprintf(record->settings[at].value, RECORD_PATH, "%s", entry);
}

void loaded_note(struct places *places, struct thread *first, struct setting_weights *weights,
                 struct record *record)
{
    read_maps(&(struct survey){places, first, record, .best_rank = 0});
    record->sped_up |= first->mapping.has_cache;
    char text[MAX_ENVIRONMENT];
    ssize_t length = kernel_read(text, sizeof text, "/proc/%d/environ", first->pid);
    for (ssize_t at = 0, size; at < length; at += size) {
        size = (ssize_t)strlen(text + at) + 1;
        note_setting(text + at, first->ran, weights, record);
    }
}

const struct mapping *loaded_mapping(struct places *places, struct thread *first)
{
    double now = clock_now();
    if (now - first->mapping.read_at > mapping_life + (now - first->found_at) * mapping_ageing)
        read_maps(&(struct survey){places, first, .best_rank = 0});
    return &first->mapping;
}
