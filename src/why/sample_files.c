#include "why/sample_files.h"

#include "shm/blocks.h"
#include "sys/numbers.h"
#include "sys/path.h"

#include <math.h>
#include <unistd.h>

/* Without a count of opens, the estimate is at most this many times the files that were seen. */
enum { MAX_UNSEEN = 16 };

static void note_large(struct working_set *files, const char *path, uint64_t size)
{
    struct large_file *least = files->largest;
    for (struct large_file *at = least; at < files->largest + BANDWIDTH_READERS; at++)
        least = at->size < least->size ? at : least;
    if (size <= least->size)
        return;
    free(least->path);
    *least = (struct large_file){strdup(path), size};
}

void working_set_add(struct working_set *files, const char *path, uint64_t hash, uint64_t size)
{
    if (files->seen >= WORKING_SET_SLOTS * 3 / 4)
        return;
    size_t slot = hash % WORKING_SET_SLOTS;
    while (files->visits[slot] && files->hashes[slot] != hash)
        slot = (slot + 1) % WORKING_SET_SLOTS;
    files->hashes[slot] = hash;
    if (files->visits[slot] == 0) {
        files->seen++;
        files->seen_once++;
        files->bytes += size;
        note_large(files, path, size);
    } else if (files->visits[slot] == 1) {
        files->seen_once--;
        files->seen_twice++;
    } else if (files->visits[slot] == 2) {
        files->seen_twice--;
    } else {
        return;
    }
    files->visits[slot]++;
}

/* The Chao1 estimator: the more files were seen just once, the more were never seen. */
void working_set_estimate(const struct working_set *files, uint64_t opens, struct record_work *out)
{
    double seen = (double)files->seen;
    double once = (double)files->seen_once;
    double estimate = seen + once * (once - 1) / (2 * ((double)files->seen_twice + 1));
    estimate = fmax(seen, fmin(estimate, opens ? (double)opens : seen * MAX_UNSEEN));
    out->files = (uint64_t)estimate;
    out->footprint = seen > 0 ? (uint64_t)fmin((double)files->bytes * estimate / seen, 1e18) : 0;
}

void working_set_free(struct working_set *files)
{
    for (size_t i = 0; i < BANDWIDTH_READERS; i++)
        free(files->largest[i].path);
}

void file_times_add(struct file_times *times, const struct meter *meter,
                    const struct thread *thread, double seconds)
{
    const struct meter_holding *holding = &meter->files.holdings[thread->tid % METER_HOLDINGS];
    uint32_t file = holding->file;
    if (holding->tid == thread->tid && file)
        times->computing[(file - 1) % METER_FILES] += seconds;
}

/* A large file counts as densely read from this part of it on. */
enum { DENSE_PART = 8 };

static enum file_use use_of(const struct meter_file *file)
{
    if (file->flags & FILE_IS_DIR)
        return USE_LISTED;
    if (file->flags & FILE_IS_WRITTEN)
        return file->flags & FILE_IS_MADE ? USE_MADE : USE_UPDATED;
    if (file->size <= SMALL_FILE)
        return USE_SMALL;
    return file->read_bytes >= file->size / DENSE_PART ? USE_DENSE : USE_SPARSE;
}

static void scale_group(struct file_group *group, double factor)
{
    uint64_t *counts[] = {&group->count, &group->size, &group->opens, &group->read_bytes};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        *counts[i] = (uint64_t)fmin(1e18, (double)*counts[i] * factor);
    group->opening *= factor;
    group->reading *= factor;
}

/* The files that had no room in the table are taken to be like those that had. */
static void add_groups(const struct meter_files *files, const struct mount_tables *tables,
                       struct record *record)
{
    double opens = 0;
    uint64_t device = 0;
    bool is_remote = false;
    for (size_t i = 0; i < min_u64(files->count, METER_FILES); i++) {
        const struct meter_file *file = &files->each[i];
        opens += (double)file->opens;
        if (file->device != device)
            is_remote = is_remote_device(tables, device = file->device);
        if (!is_remote || !file->opens)
            continue;
        struct file_group *group = &record->groups[use_of(file)];
        group->count++;
        group->size += file->size;
        group->opens += file->opens;
        group->read_bytes += file->read_bytes;
        group->opening += (double)file->opening / 1e6;
        group->reading += (double)file->reading / 1e6;
    }
    for (enum file_use use = 0; use < USE_COUNT && opens > 0; use++)
        scale_group(&record->groups[use], 1 + (double)files->unlisted_opens / opens);
}

static double cost_of(const struct busy_file *file)
{
    return file->waiting + file->computing;
}

/* Files that are opened often for little each time, as particle stacks are, do not count. */
static bool read_name(const struct file_times *times, const struct meter_files *files,
                      struct meter_name *name, struct busy_file *out)
{
    if (!name->file || atomic_exchange(&name->is_busy, true))
        return false;
    size_t index = (name->file - 1) % METER_FILES;
    const struct meter_file *file = &files->each[index];
    *out = (struct busy_file){.is_dir = file->flags & FILE_IS_DIR,
                              .size = file->size,
                              .opens = file->opens,
                              .read_bytes = file->read_bytes,
                              .waiting = (double)(file->opening + file->reading) / 1e6,
                              .computing = times->computing[index]};
    memcpy(out->path, name->path, RECORD_PATH - 1);
    name->is_busy = false;
    return out->is_dir || (!(file->flags & FILE_IS_WRITTEN) && out->read_bytes > 2 * out->size);
}

/* The meter does not time listings, so the samples' time is added to rank a directory. */
static void add_busy(struct record *record, struct busy_file *file)
{
    for (size_t i = 0; file->is_dir && i < record->dir_count; i++)
        if (strcmp(record->dirs[i].location.path, file->path) == 0)
            file->waiting += record->dirs[i].seconds[ACT_LIST];
    size_t at = record->busy_count;
    if (cost_of(file) <= 0 ||
        (at == RECORD_BUSY_FILES && cost_of(&record->busy[--at]) >= cost_of(file)))
        return;
    record->busy_count = at + 1;
    for (; at > 0 && cost_of(&record->busy[at - 1]) < cost_of(file); at--)
        record->busy[at] = record->busy[at - 1];
    record->busy[at] = *file;
}

static bool was_made(const struct meter_files *files, const char *name, size_t length)
{
    uint64_t hash = hash_text(name, length);
    for (size_t i = 0; i < min_u64(files->made_count, METER_MADE_DIRS); i++)
        if (files->made[i] == hash)
            return true;
    return false;
}

/* Counts from the first part that has the name of a directory that the job made. */
static uint64_t count_made_parts(const struct meter_files *files, const struct location *location)
{
    uint64_t count = 0;
    for (const char *at = path_below(location->path, location->mount); at && at[0] && at[1];) {
        size_t length = strcspn(at + 1, "/");
        count += count || was_made(files, at + 1, length);
        at += 1 + length;
    }
    return count;
}

void files_report(const struct file_times *times, struct meter *meter, struct mount_tables *tables,
                  struct record *record)
{
    struct meter_files *files = &meter->files;
    add_groups(files, tables, record);
    record->work.made_dirs = files->made_count;
    for (size_t i = 0; files->count && i < METER_NAMES; i++) {
        struct busy_file file;
        if (read_name(times, files, &files->names[i], &file) &&
            locate_path(tables, getpid(), file.path, file.is_dir, &file.location))
            add_busy(record, &file);
    }
    for (size_t i = 0; i < record->dir_count; i++)
        record->dirs[i].made_parts = count_made_parts(files, &record->dirs[i].location);
}
