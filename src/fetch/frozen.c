#include "fetch/frozen.h"

#include "cache/frozen_store.h"
#include "fetch/scope.h"
#include "util/cleanup.h"

#include <fcntl.h>

bool frozen_spares_check(struct cache *cache, uint32_t name, bool attrs_only)
{
    struct shm *shm = cache->shm;
    if (!frozen_recall(shm, cache->run, name_path(shm, name), NULL))
        return false;
    struct binding binding = name_binding(shm, name);
    const struct file *file = file_at(shm, binding.file);
    return file && file->state == COPY_WHOLE && (attrs_only || binding.flags & NAME_READABLE);
}

static bool find(struct cache *cache, const struct frozen_dir *dir, const char *path,
                 struct frozen_record *out)
{
    AUTO_CLOSE int table = dir ? frozen_table_open(cache->shm, dir, O_RDONLY) : -1;
    return table >= 0 && frozen_table_find(table, cache->run->frozen.viewer, path, out);
}

static bool has_key(const struct frozen_record *record, struct key key)
{
    return record->key.high == key.high && record->key.low == key.low;
}

bool frozen_vouches(struct cache *cache, const char *path, struct key key)
{
    struct frozen_record record;
    return find(cache, frozen_dir_of(cache->shm, cache->run, path), path, &record) &&
           has_key(&record, key);
}

/* The job has reached the directory by a path that is not known yet. This finds the prefix of
 * `name` that leads there, and adds it as a spelling. Only one thread may add one at a time. */
static void learn_spelling(struct cache *cache, const struct frozen_dir *dir, const char *name)
{
    static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;
    char start[SHORT_PATH_MAX];
    snprintf(start, sizeof start, "%s", name);
    for (char *slash; (slash = strrchr(start, '/')) && slash > start;) {
        *slash = '\0';
        if (frozen_is_at(dir, start)) {
            LOCK_SCOPE(&adding);
            frozen_add_spelling(cache->shm, cache->run, dir, start);
            return;
        }
    }
}

/* Whether --frozen covers every step from `name` to the file at `path`, in `dir`. */
static bool is_covered(struct cache *cache, const struct frozen_dir *dir, const char *name,
                       const char *path, char respelled[static SHORT_PATH_MAX])
{
    const struct frozen_dir *start = frozen_respell(cache->shm, cache->run, name, respelled);
    if (!start) {
        learn_spelling(cache, dir, name);
        start = frozen_respell(cache->shm, cache->run, name, respelled);
    }
    return start == dir &&
           (strcmp(respelled, path) == 0 ||
            scope_links_lie_in(cache->shm, respelled, shm_text(cache->shm, dir->path)));
}

static void store_file(struct cache *cache, const struct frozen_dir *dir, const struct file *file,
                       bool is_readable)
{
    const char *path = shm_text(cache->shm, file->path);
    struct frozen_record record;
    /* A file that was readable stays so if another name has only had its attributes checked. */
    is_readable =
        is_readable || (find(cache, dir, path, &record) && has_key(&record, file->key) &&
                        record.attrs.mode == file->attrs.mode && record.flags & RECORD_READABLE);
    record = (struct frozen_record){
        .flags = (is_readable ? RECORD_READABLE : 0U) |
                 (file->state == COPY_WHOLE ? RECORD_WHOLE : 0U) |
                 (file->only_since ? RECORD_UNCHECKABLE : 0U),
        .viewer = cache->run->frozen.viewer,
        .key = file->key,
        .attrs = file->attrs,
    };
    record.file_flags = file->flags & (FILE_DATABASE | FILE_COMMITTED);
    record.commits = file->commits;
    record.attrs.id = (struct inode_id){0, dir->is_renumbered ? 0 : file->attrs.id.ino};
    record.attrs.mnt_id = 0;
    if (frozen_record_seal(&record, path, NULL))
        (void)frozen_store_add(cache->shm, dir, &record);
}

static void store_alias(struct cache *cache, const struct frozen_dir *dir, const char *name,
                        const char *path, bool is_link)
{
    struct frozen_record record = {.flags = RECORD_ALIAS | (is_link ? RECORD_LINK : 0U),
                                   .viewer = cache->run->frozen.viewer};
    if (frozen_record_seal(&record, name, path))
        (void)frozen_store_add(cache->shm, dir, &record);
}

/* Erases a name's record. That is no change of the run's, so the directory keeps its stamp. */
static void erase(struct cache *cache, const struct frozen_dir *dir, const char *name)
{
    AUTO_CLOSE int table = frozen_table_open(cache->shm, dir, O_RDWR);
    if (table >= 0 && !frozen_table_erase(table, frozen_name_hash(name)))
        frozen_drop(cache->shm, dir);
}

/* Where attributes cannot distinguish two versions of a file, a later check says nothing about the
 * bytes. */
static bool is_outdated(const struct cache *cache, const struct file *file, usec_t checked)
{
    if (file->only_since)
        checked = min_u64(checked, max_u64(file->only_since, file->vouched));
    return file->dead || checked <= cache->shm->epoch;
}

/* Records the check behind a binding. A file that was only looked at gets no record, since
 * there is no copy to go with it. */
static void store(struct cache *cache, const struct frozen_dir *dir, const char *name,
                  struct binding binding)
{
    struct shm *shm = cache->shm;
    const struct file *file = file_at(shm, binding.file);
    const char *path = shm_text(shm, file->path);
    bool is_readable = binding.flags & NAME_READABLE;
    if (is_outdated(cache, file, binding.checked) || (!is_readable && file->state == COPY_ABSENT))
        return;
    bool was_whole;
    do { /* another thread may finish the copy, and record that just before we do */
        was_whole = file->state == COPY_WHOLE;
        store_file(cache, dir, file, is_readable);
    } while (was_whole != (file->state == COPY_WHOLE));
    if (strcmp(name, path) != 0)
        store_alias(cache, dir, name, path, binding.flags & NAME_IS_LINK);
    /* The job may have changed the file meanwhile, and looked for these records too early. */
    if (is_outdated(cache, file, binding.checked)) {
        erase(cache, dir, path);
        erase(cache, dir, name);
        for (struct file *other = NULL; (other = file_next_of_key(shm, file->key, other));)
            if (other != file)
                file_kill(shm, other);
    }
}

void frozen_keep(struct cache *cache, uint32_t name, struct binding *binding)
{
    struct shm *shm = cache->shm;
    char respelled[SHORT_PATH_MAX];
    const struct file *file = file_at(shm, binding->file);
    const char *path = file ? shm_text(shm, file->path) : "";
    const struct frozen_dir *dir = file ? frozen_dir_of(shm, cache->run, path) : NULL;
    if (dir && file->attrs.id.dev == dir->id.dev &&
        is_covered(cache, dir, name_path(shm, name), path, respelled)) {
        binding->flags |= NAME_FROZEN;
        store(cache, dir, respelled, *binding);
    } else if ((dir = frozen_respell(shm, cache->run, name_path(shm, name), respelled))) {
        erase(cache, dir, respelled);
    }
}

void frozen_keep_whole(struct cache *cache, uint32_t name)
{
    struct binding binding = name_binding(cache->shm, name);
    const struct file *file = file_at(cache->shm, binding.file);
    if (!frozen_covers(cache->shm, cache->run, name, file))
        return;
    const char *path = shm_text(cache->shm, file->path);
    binding.checked = max_u64(binding.checked, file->checked);
    store(cache, frozen_dir_of(cache->shm, cache->run, path), path, binding);
}

void frozen_keep_link(struct cache *cache, uint32_t name, const char *link)
{
    struct stat st;
    char respelled[SHORT_PATH_MAX];
    struct binding binding = name_binding(cache->shm, name);
    const struct file *file = file_at(cache->shm, binding.file);
    if (!frozen_covers(cache->shm, cache->run, name, file))
        return;
    const char *path = shm_text(cache->shm, file->path);
    const struct frozen_dir *dir = frozen_dir_of(cache->shm, cache->run, path);
    struct frozen_record known;
    if (find(cache, dir, link, &known) || !is_covered(cache, dir, link, path, respelled) ||
        lstat(link, &st) < 0)
        return;
    binding.flags |= S_ISLNK(st.st_mode) ? NAME_IS_LINK : 0U;
    store(cache, dir, respelled, binding);
}
