#include "fetch/dirs.h"

#include "cache/copy.h"
#include "fetch/frozen.h"
#include "fetch/listing.h"
#include "fetch/parents.h"
#include "fetch/sources.h"
#include "shm/debug_log.h"
#include "shm/drafts.h"
#include "shm/frozen.h"
#include "shm/runs.h"
#include "shm/saved_listing.h"
#include "sys/raw.h"
#include "util/array.h"
#include "util/cleanup.h"

#include <fcntl.h>
#include <unistd.h>

enum { BATCH = 32 * KIB };

struct dir_work {
    const struct fetcher *fetcher;
    struct cache *cache;
    const struct task *task;
    char path[SHORT_PATH_MAX];
    struct task_report report;
};

static bool has_dir_record(const struct source *source)
{
    return source->file && S_ISDIR(source->attrs.mode);
}

/* Reads up to about `most` bytes of entries. Returns their size, or a negative errno: -EFBIG if
 * there are more. The caller frees `*out` in any case. */
static ssize_t read_entries(const struct source *source, size_t most, char **out)
{
    AUTO_CLOSE int fd = source_reopen(source, O_DIRECTORY);
    size_t size = 0, capacity = 0;
    for (long got = fd; got >= 0; size += (size_t)got) {
        if (size > most)
            return -EFBIG;
        if (!ARRAY_RESERVE(*out, capacity, size + BATCH))
            return -ENOMEM;
        if ((got = SYS(SYS_getdents64, fd, *out + size, BATCH)) <= 0)
            return got < 0 ? got : (ssize_t)size;
    }
    return fd;
}

/* A saved listing also says which lookups fail with ENOENT, and that takes the right to search. */
static bool save(struct dir_work *work, struct source *source, char *entries, size_t size,
                 bool is_confirmed)
{
    size_t head_size = saved_listing_head_size(entries, size);
    AUTO_FREE void *head = size && size <= SAVED_LISTING_MAX ? malloc(head_size) : NULL;
    if (!head || !source_has_rights(source, R_OK | X_OK))
        return false;
    saved_listing_compose_head(entries, size, head);
    const struct iovec parts[] = {{head, head_size}, {entries, size}};
    if (copy_save(work->cache, work->fetcher->quota, source->file, parts, 2, is_confirmed) < 0)
        return false;
    debug_log_add(work->task->is_guess ? "guess" : "list", ACTION_FETCH, REASON_NONE, work->path,
                  0);
    return true;
}

/* Lists the directory if that is wanted, and checks it if it has a listing by then. Returns whether
 * it has been checked. */
static bool list_and_check(struct dir_work *work, struct source *source)
{
    const struct task *task = work->task;
    struct sources *sources = work->fetcher->sources;
    bool is_saved = file_state(source->file) == COPY_WHOLE;
    bool lists = task->length && !is_saved && source_settles(sources, source);
    work->report.asked_server = lists || is_saved;
    AUTO_FREE char *entries = NULL;
    ssize_t size = lists ? read_entries(source, task->length, &entries) : -ENOENT;
    if (is_saved)
        return source_confirm_once(sources, source);
    if (size < 0 || !source_confirm(sources, source))
        return false;
    (void)save(work, source, entries, (size_t)size, true);
    return true;
}

static bool may_list(struct sources *sources, const struct source *source)
{
    if (source_rights_are_known(sources, source, R_OK | X_OK))
        return true;
    AUTO_CLOSE int fd = source_reopen(source, O_DIRECTORY);
    bool may = fd >= 0 && source_has_rights(source, R_OK | X_OK);
    source_note_rights(sources, source, may);
    return may;
}

static void check_dir(struct dir_work *work)
{
    struct cache *cache = work->cache;
    handle_t name = work->task->name;
    struct source *source = source_get(work->fetcher->sources, name, true);
    struct binding binding = {.checked = source->opened, .flags = source->flags};
    if (has_dir_record(source) && list_and_check(work, source)) {
        binding.file = source->file->id;
        if (file_state(source->file) == COPY_WHOLE && may_list(work->fetcher->sources, source))
            binding.flags |= NAME_READABLE;
    }
    if (binding.flags & NAME_READABLE)
        cache->run->hints.has_listings = true;
    else
        work->report.result = TASK_FUTILE;
    /* An earlier check of its attributes stays good. */
    struct binding before = name_binding(cache->shm, name);
    if (binding.file || !source->file || before.file != source->file->id ||
        file_is_dead(source->file)) {
        frozen_keep(cache, name, &binding);
        name_bind(cache->shm, name, binding);
    }
    source_release(work->fetcher->sources, source, true);
}

/* The directory may have changed after the draft's attributes were seen. It then never has those
 * again, so no later check leads to this listing. That is why saving takes no request. */
static void save_draft(struct dir_work *work, struct draft *draft, size_t size)
{
    const struct task *task = work->task;
    struct source *source = source_get(work->fetcher->sources, task->name, true);
    bool is_saved = has_dir_record(source) && !source->settled &&
                    attrs_same_version(&source->attrs, &draft->attrs) &&
                    save(work, source, (char *)(draft + 1), size - sizeof *draft, false);
    bool was_too_early = has_dir_record(source) && source->settled;
    source_release(work->fetcher->sources, source, true);
    /* A check puts a frozen directory in its table. It also lists one whose draft may be from
     * before its timestamps had settled. */
    char respelled[SHORT_PATH_MAX];
    if (was_too_early || (is_saved && frozen_respell(work->cache->run, work->path, respelled)))
        check_dir(work);
}

static void take_draft(struct dir_work *work)
{
    const struct task *task = work->task;
    AUTO_FREE struct draft *draft = malloc(task->length);
    if (draft && draft_get(work->cache->shm, task->offset, draft, task->length))
        save_draft(work, draft, task->length);
}

/* Whether the job will list the directory from the storage (client/listings.c), so that a guess
 * should only fill the client's caches. */
static bool is_for_client(const struct dir_work *work)
{
    char respelled[SHORT_PATH_MAX];
    const struct run *run = work->cache->run;
    return work->task->is_guess && !run->hints.seeks_missing_names &&
           sources_traits_at(work->fetcher->sources, work->path) & FS_LISTS_ATTRS &&
           !frozen_respell(run, work->path, respelled);
}

/* The listing is saved all the same, since further guesses are made from it. */
static void list_for_client(struct dir_work *work)
{
    size_t size;
    AUTO_FREE struct draft *draft = parent_list(work->path, &size);
    work->report.asked_server = true;
    if (!draft)
        return;
    save_draft(work, draft, size);
    struct shm *shm = work->cache->shm;
    name_bind(shm, work->task->name,
              (struct binding){.checked = shm_now(shm), .flags = NAME_LISTED_AHEAD});
}

static bool add_to_listing(struct listing *listing, const struct dirent64 *entry)
{
    return (entry->d_type != DT_REG && entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN) ||
           listing_add(listing, entry->d_name);
}

/* These are for guesses, so they need no check. There are none if the listing is not saved. */
static struct dir_entries saved_entries(struct dir_work *work, handle_t name)
{
    struct source *source = source_get(work->fetcher->sources, name, true);
    AUTO_CLOSE int fd = has_dir_record(source) && file_state(source->file) == COPY_WHOLE
                            ? copy_reopen(work->cache, source->file, O_RDONLY)
                            : -1;
    source_release(work->fetcher->sources, source, true);
    struct saved_listing saved;
    AUTO_FREE char *bytes = fd >= 0 && saved_listing_open(fd, &saved) ? malloc(saved.size) : NULL;
    return bytes && saved_listing_read(fd, &saved, bytes)
               ? (struct dir_entries){TAKE(bytes), saved.size}
               : (struct dir_entries){0};
}

static void list_siblings(struct dir_work *work)
{
    struct listing *listing = work->task->listing;
    char *slash = strrchr(work->path, '/');
    slash[slash == work->path] = '\0';
    handle_t name = name_find(work->cache->shm, work->cache->run, work->path);
    struct dir_entries saved = name ? saved_entries(work, name) : (struct dir_entries){0};
    for (size_t at = 0; at < saved.size && add_to_listing(listing, entry_at(saved.bytes, at));)
        at += entry_at(saved.bytes, at)->d_reclen;
    free(saved.bytes);
    AUTO_CLOSEDIR DIR *dir = saved.size ? NULL : opendir(work->path);
    for (const struct dirent64 *entry;
         dir && (entry = readdir64(dir)) && add_to_listing(listing, entry);)
        continue;
}

struct task_report dir_task_run(const struct fetcher *fetcher, const struct task *task)
{
    struct dir_work work = {fetcher, fetcher->cache, task, .path = ""};
    if (task->kind == TASK_DIR)
        name_begin_check(work.cache->shm, task->name, work.cache->run);
    if (!name_path(work.cache->shm, work.cache->run, task->name, work.path))
        work.report.result = TASK_FUTILE;
    else if (task->kind == TASK_LIST)
        list_siblings(&work);
    else if (task->kind == TASK_DRAFT)
        take_draft(&work);
    else if (task->kind == TASK_ENTRIES)
        work.report.entries = saved_entries(&work, task->name);
    else if (is_for_client(&work))
        list_for_client(&work);
    else if (!frozen_spares_check(work.cache, task->name, false))
        check_dir(&work);
    if (task->kind == TASK_DIR)
        name_end_check(work.cache->shm, task->name);
    if (task->kind == TASK_LIST)
        listing_finish(task->listing);
    return work.report;
}
