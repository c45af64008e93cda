#include "fetch/frozen_check.h"

#include "cache/frozen_store.h"
#include "fetch/frozen_versions.h"
#include "shm/frozen.h"
#include "shm/runs.h"
#include "util/cleanup.h"
#include "util/pool.h"
#include "util/timeout.h"

#include <fcntl.h>
#include <unistd.h>

/* The check of one directory. It runs in a child, since the mount may hang. */
struct inspection {
    struct shm *shm;
    const struct mounts *mounts;
    const char *state;
    uint64_t viewer; /* but for the directory's version */
    const char *path;

    char real[SHORT_PATH_MAX];
    struct frozen_dir dir;
    uint64_t stamp;
    bool has_stable_inodes;
    struct frozen_verdict verdict;
};

/* The check of one record of the sample. */
struct sample {
    const char *name;
    struct attrs recorded, seen;
    int error;
};

static void ask_storage(void *samples, size_t index)
{
    struct sample *sample = (struct sample *)samples + index;
    sample->error = attrs_fresh(sample->name, !path_is_of_link(sample->name), true, &sample->seen);
}

/* It goes by the path, since the child has closed the descriptors of the cache. */
static bool has_copy(const struct shm *shm, struct key key)
{
    char path[SHORT_PATH_MAX + KEY_TEXT + 1];
    snprintf(path, sizeof path, "%s/%s", shm->copies, copy_name(key).text);
    return access(path, F_OK) == 0;
}

/* A file that was opened and is no longer cached is free to change, so it is left out. */
static size_t choose_samples(const struct inspection *inspection, struct frozen_record *records,
                             struct sample *samples)
{
    const struct shm *shm = inspection->shm;
    uint64_t viewer = inspection->dir.viewer;
    AUTO_CLOSE int table = frozen_table_open(shm, &inspection->dir, O_RDONLY);
    if (table < 0)
        return 0;
    size_t drawn = frozen_store_sample(table, viewer, hash_mix(shm->token, shm_now(shm)), records,
                                       FROZEN_SAMPLE);
    size_t count = 0;
    for (const struct frozen_record *record = records; record < records + drawn; record++) {
        char path[SHORT_PATH_MAX];
        struct frozen_record file;
        snprintf(path, sizeof path, "%s", record->text);
        if (frozen_table_follow(table, viewer, path, &file) &&
            (!(file.flags & (RECORD_WHOLE | RECORD_READABLE)) || has_copy(shm, file.key)))
            samples[count++] = (struct sample){.name = record->text, .recorded = file.attrs};
    }
    return count;
}

static void compare_sample(struct inspection *inspection, struct sample *sample)
{
    int error = sample->error;
    if (error && error != -ENOENT && error != -ENOTDIR && error != -EACCES && error != -ELOOP) {
        inspection->verdict.error = error;
        return;
    }
    sample->recorded.id.dev = inspection->dir.id.dev;
    bool keeps_number = same_inode(sample->recorded.id, sample->seen.id);
    if (error || !attrs_same_content(&sample->recorded, &sample->seen) ||
        (inspection->has_stable_inodes && !keeps_number))
        snprintf(inspection->verdict.changed, SHORT_PATH_MAX, "%s", sample->name);
    else if (!keeps_number)
        inspection->dir.is_renumbered = true;
}

/* A hash of the attributes that show a change of the directory itself. Object stores make up a
 * directory's times, often at each mount, so those are left out there. */
static uint64_t stamp_of(const struct attrs *attrs, fs_traits traits)
{
    bool has_times = traits & FS_DIR_TIMES || !(traits & FS_FALSE_CTIME);
    struct {
        uint64_t rights[3], ino;
        struct file_time mtime, ctime;
    } parts = {{attrs->mode, attrs->uid, attrs->gid},
               traits & FS_STABLE_INODES ? attrs->id.ino : 0,
               has_times ? attrs->mtime : (struct file_time){0},
               has_times ? attrs->ctime : (struct file_time){0}};
    return hash_text((const char *)&parts, sizeof parts) | 1;
}

static int identify(struct inspection *inspection)
{
    char real[PATH_MAX];
    struct attrs attrs;
    if (!realpath(inspection->path, real))
        return -errno;
    if (snprintf(inspection->real, SHORT_PATH_MAX, "%s", real) >= SHORT_PATH_MAX)
        return -ENAMETOOLONG;
    int error = attrs_fresh(real, true, true, &attrs);
    const struct mount *mount = mounts_find(inspection->mounts, real);
    if (error || !mount)
        return error ? error : -ENODEV;
    const char *texts[] = {mount->type, mount->source, mount->root, real};
    inspection->dir = (struct frozen_dir){.id = attrs.id, .mount = attrs.mnt_id};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        inspection->dir.hash =
            hash_mix(inspection->dir.hash, hash_text(texts[i], strlen(texts[i])));
    inspection->dir.version = frozen_version_read(inspection->state, real);
    inspection->dir.viewer = inspection->viewer ^ inspection->dir.version;
    inspection->stamp = stamp_of(&attrs, mount->traits);
    inspection->has_stable_inodes = mount->traits & FS_STABLE_INODES;
    return 0;
}

static void inspect(void *context)
{
    static struct frozen_record records[FROZEN_SAMPLE];
    struct inspection *inspection = context;
    struct sample samples[FROZEN_SAMPLE];
    if ((inspection->verdict.error = identify(inspection)) < 0)
        return;
    size_t count = choose_samples(inspection, records, samples);
    uint64_t stamp = frozen_stamp_read(inspection->shm, &inspection->dir);
    if (count && stamp && stamp != inspection->stamp)
        memcpy(inspection->verdict.changed, inspection->real, SHORT_PATH_MAX);
    pool_run(count, FROZEN_SAMPLE, ask_storage, samples);
    for (size_t i = 0; i < count; i++)
        compare_sample(inspection, &samples[i]);
}

/* Adds the path that the user gave, as the library spells it: without "." and doubled slashes. */
static void add_spelling(struct cache *cache, const struct frozen_dir *dir, const char *path)
{
    char name[SHORT_PATH_MAX] = "";
    size_t length = 0;
    for (size_t size; *(path += strspn(path, "/")) && length < sizeof name; path += size) {
        size = strcspn(path, "/");
        if (size != 1 || *path != '.')
            length +=
                (size_t)snprintf(name + length, sizeof name - length, "/%.*s", (int)size, path);
    }
    if (length && length < sizeof name && strcmp(name, frozen_dir_path(cache->run, dir)) != 0)
        frozen_add_spelling(cache->run, dir, name);
}

static int inner_first(const void *left, const void *right)
{
    return strcmp(((const struct inspection *)right)->real,
                  ((const struct inspection *)left)->real);
}

/* The directory becomes part of the run's view, so that names which are bound without a check are
 * shared only with runs that have frozen the same directories. */
static void publish(struct cache *cache, struct inspection *inspection)
{
    struct run *run = cache->run;
    if (inspection->verdict.error || run_device_kind(run, inspection->dir.id.dev) == DEVICE_LOCAL)
        return;
    inspection->dir.path = frozen_add_text(run, inspection->real);
    if (!inspection->dir.path)
        return;
    struct frozen_dir *dir = &run->frozen.dirs[run->frozen.count++];
    *dir = inspection->dir;
    add_spelling(cache, dir, inspection->path);
    frozen_stamp_write(cache->shm, dir, inspection->stamp);
    run->config.view = hash_mix(run->config.view, dir->hash);
    run->hints.serving = true;
}

void frozen_check(struct cache *cache, const struct mounts *mounts, struct scope_rules rules,
                  const char *state, char *const *dirs, size_t count,
                  struct frozen_verdict *verdicts)
{
    static struct inspection inspections[RUN_FROZEN_DIRS];
    uint64_t viewer = cache->run->config.rights;
    for (size_t i = 0; i < rules.skip_count; i++)
        viewer = hash_mix(viewer, hash_text(rules.skips[i], strlen(rules.skips[i])));

    for (size_t i = 0; i < count; i++) {
        struct inspection *inspection = &inspections[i];
        *inspection = (struct inspection){cache->shm, mounts, state, viewer, .path = dirs[i]};
        int error = call_within(inspect, inspection, sizeof *inspection, FROZEN_TIMEOUT);
        if (error)
            inspection->verdict.error = error;
        if (*inspection->verdict.changed)
            frozen_drop(cache->shm, &inspection->dir);
        verdicts[i] = inspection->verdict;
    }
    qsort(inspections, count, sizeof *inspections, inner_first);
    for (size_t i = 0; i < count; i++)
        publish(cache, &inspections[i]);
}
