#include "fetch/frozen.h"

#include "cache/frozen_store.h"
#include "fetch/scope.h"
#include "util/cleanup.h"

#include <fcntl.h>

bool frozen_spares_check(struct cache *cache, handle_t name, bool attrs_only)
{
    struct shm *shm = cache->shm;
    char path[SHORT_PATH_MAX];
    if (!cache->run->frozen.count || !name_path(shm, cache->run, name, path) ||
        !frozen_recall(shm, cache->run, path, NULL))
        return false;
    struct binding binding = name_binding(shm, name);
    const struct file *file = file_load(shm, binding.file, &(struct file){0});
    return file &&
           (attrs_only || (file_state(file) == COPY_WHOLE && binding.flags & NAME_READABLE));
}

static bool find(struct cache *cache, const struct frozen_dir *dir, const char *path,
                 struct frozen_record *out)
{
    AUTO_CLOSE int table = dir ? frozen_table_open(cache->shm, dir, O_RDONLY) : -1;
    return table >= 0 && frozen_table_find(table, dir->viewer, path, out);
}

static bool has_key(const struct frozen_record *record, struct key key)
{
    return record->key.high == key.high && record->key.low == key.low;
}

bool frozen_vouches(struct cache *cache, const char *path, struct key key)
{
    struct frozen_record record;
    return find(cache, frozen_dir_of(cache->run, path), path, &record) && has_key(&record, key);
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
            frozen_add_spelling(cache->run, dir, start);
            return;
        }
    }
}

/* Whether --frozen covers every step from `name` to the file at `path`, in `dir`. */
static bool is_covered(struct cache *cache, const struct frozen_dir *dir, const char *name,
                       const char *path, char respelled[static SHORT_PATH_MAX])
{
    const struct frozen_dir *start = frozen_respell(cache->run, name, respelled);
    if (!start) {
        learn_spelling(cache, dir, name);
        start = frozen_respell(cache->run, name, respelled);
    }
    return start == dir &&
           (strcmp(respelled, path) == 0 ||
            scope_links_lie_in(cache->shm, respelled, frozen_dir_path(cache->run, dir)));
}

static void store_file(struct cache *cache, const struct frozen_dir *dir, const struct file *file,
                       const char *path, bool is_readable)
{
    struct frozen_record record;
    /* A file that was readable stays so if another name has only had its attributes checked. */
    is_readable =
        is_readable || (find(cache, dir, path, &record) && has_key(&record, file->key) &&
                        record.attrs.mode == file->attrs.mode && record.flags & RECORD_READABLE);
    record = (struct frozen_record){
        .flags = (is_readable ? RECORD_READABLE : 0U) |
                 (file_state(file) == COPY_WHOLE ? RECORD_WHOLE : 0U) |
                 (file->only_since ? RECORD_UNCHECKABLE : 0U),
        .viewer = dir->viewer,
        .key = file->key,
        .attrs = file->attrs,
    };
    record.file_flags = file_flags(file) & FILE_DATABASE_FLAGS;
    record.commits = file_commits(file);
    record.attrs.id = (struct inode_id){0, dir->is_renumbered ? 0 : file->attrs.id.ino};
    record.attrs.mnt_id = 0;
    if (frozen_record_seal(&record, path, NULL))
        (void)frozen_store_add(cache->shm, dir, &record);
}

static void store_alias(struct cache *cache, const struct frozen_dir *dir, const char *name,
                        const char *path, bool is_link)
{
    struct frozen_record record = {.flags = RECORD_ALIAS | (is_link ? RECORD_LINK : 0U),
                                   .viewer = dir->viewer};
    if (frozen_record_seal(&record, name, path))
        (void)frozen_store_add(cache->shm, dir, &record);
}

/* Erases a name's record. That is no change of the run's, so the directory keeps its stamp. */
static void erase(struct cache *cache, const struct frozen_dir *dir, const char *name)
{
    AUTO_CLOSE int table = frozen_table_open(cache->shm, dir, O_RDWR);
    if (table >= 0 && !frozen_table_erase(table, frozen_name_hash(name)))
        frozen_drop(cache->shm, dir);
    cache->shm->frozen_erasures++;
}

/* Where attributes cannot distinguish two versions of a file, a later check says nothing about the
 * bytes. */
static bool is_outdated(const struct cache *cache, const struct file *file, usec_t checked)
{
    if (file->only_since)
        checked = min_u64(checked, max_u64(file->only_since, file_vouched(file)));
    return file_flags(file) & (FILE_DEAD | FILE_WATCHED) || checked <= cache->shm->epoch;
}

/* A binding, with the file that it leads to. */
struct bound {
    struct binding binding;
    struct file file;
    char path[SHORT_PATH_MAX];
};

/* Records the check behind a binding. */
static void store(struct cache *cache, const struct frozen_dir *dir, const char *name,
                  const struct bound *bound)
{
    struct binding binding = bound->binding;
    const struct file *file = &bound->file;
    const char *path = bound->path;
    bool is_readable = binding.flags & NAME_READABLE;
    if (is_outdated(cache, file, binding.checked))
        return;
    bool was_whole;
    do { /* another thread may finish the copy, and record that just before we do */
        was_whole = file_state(file) == COPY_WHOLE;
        store_file(cache, dir, file, path, is_readable);
    } while (was_whole != (file_state(file) == COPY_WHOLE));
    if (strcmp(name, path) != 0)
        store_alias(cache, dir, name, path, binding.flags & NAME_IS_LINK);
    /* The job may have changed the file meanwhile, and looked for these records too early. */
    if (is_outdated(cache, file, binding.checked)) {
        erase(cache, dir, path);
        erase(cache, dir, name);
        struct file other;
        for (uint32_t cursor = 0; file_next_of_key(cache->shm, file->key, &cursor, &other);)
            if (other.id != file->id)
                file_kill(&other);
    }
}

/* Loads the file of a binding. Returns the frozen directory that it lies in, or NULL. */
static const struct frozen_dir *load(struct cache *cache, struct binding binding, struct bound *out)
{
    out->binding = binding;
    return file_load(cache->shm, binding.file, &out->file) &&
                   !(file_flags(&out->file) & FILE_IS_START) && file_path(&out->file, out->path)
               ? frozen_dir_of(cache->run, out->path)
               : NULL;
}

/* The same for a name that is bound as frozen. */
static const struct frozen_dir *load_frozen(struct cache *cache, handle_t name, struct bound *out)
{
    const struct frozen_dir *dir =
        cache->run->frozen.count ? load(cache, name_binding(cache->shm, name), out) : NULL;
    return dir && frozen_covers(cache->shm, cache->run, name, &out->file) ? dir : NULL;
}

void frozen_keep(struct cache *cache, handle_t name, struct binding *binding)
{
    char spelled[SHORT_PATH_MAX], respelled[SHORT_PATH_MAX];
    struct bound bound;
    if (!cache->run->frozen.count || !name_path(cache->shm, cache->run, name, spelled))
        return;
    const struct frozen_dir *dir = load(cache, *binding, &bound);
    if (dir && bound.file.attrs.id.dev == dir->id.dev &&
        is_covered(cache, dir, spelled, bound.path, respelled)) {
        binding->flags |= NAME_FROZEN;
        store(cache, dir, respelled, &bound);
    } else if ((dir = frozen_respell(cache->run, spelled, respelled))) {
        erase(cache, dir, respelled);
    }
}

void frozen_keep_whole(struct cache *cache, handle_t name)
{
    struct bound bound;
    const struct frozen_dir *dir = load_frozen(cache, name, &bound);
    if (!dir)
        return;
    bound.binding.checked = max_u64(bound.binding.checked, file_checked(&bound.file));
    store(cache, dir, bound.path, &bound);
}

void frozen_keep_link(struct cache *cache, handle_t name, const char *link)
{
    struct stat st;
    char respelled[SHORT_PATH_MAX];
    struct frozen_record known;
    struct bound bound;
    const struct frozen_dir *dir = load_frozen(cache, name, &bound);
    if (!dir || find(cache, dir, link, &known) ||
        !is_covered(cache, dir, link, bound.path, respelled) || lstat(link, &st) < 0)
        return;
    bound.binding.flags |= S_ISLNK(st.st_mode) ? NAME_IS_LINK : 0U;
    store(cache, dir, respelled, &bound);
}
