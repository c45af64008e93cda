#include "client/lookup.h"

#include "client/copies.h"
#include "client/missing.h"
#include "client/observations.h"
#include "client/original.h"
#include "client/report.h"
#include "client/revert.h"
#include "client/sqlite.h"
#include "shm/frozen.h"
#include "shm/runs.h"

#include <errno.h>
#include <unistd.h>

static struct subject subject_of(const struct lookup *lookup)
{
    return (struct subject){lookup->name, lookup->dirfd, lookup->path};
}

struct verdict decide_lookup(struct lookup *lookup, unsigned needs)
{
    revert_if_named(lookup->path);
    drop_negative_dentry(lookup->dirfd, lookup->path);
    if (lookup->flags & AT_SYMLINK_NOFOLLOW)
        needs |= NEED_NO_LINK | (needs & NEED_READABLE ? 0 : NEED_OF_LINK);
    struct verdict verdict = lookup->answerable ? validate_path(lookup->dirfd, lookup->path, needs,
                                                                &lookup->name, &lookup->file)
                                                : refuse(REASON_FLAGS);
    if (verdict.file) {
        lookup->answer = &verdict.file->attrs;
        COUNT(cached_lookups, 1);
        report_served("stat", subject_of(lookup));
    } else {
        lookup->reason = verdict.reason;
        lookup->began = now();
    }
    return verdict;
}

/* Answers with these attributes of an open original, and the block size that the job is to use. */
static void answer_for_original(struct lookup *lookup, const struct attrs *attrs)
{
    lookup->file.attrs = *attrs;
    lookup->file.attrs.blksize = run_block_size(session.run, attrs->blksize);
    lookup->answer = &lookup->file.attrs;
}

static int begin_stat_of_fd(struct lookup *lookup, struct slot *slot)
{
    if (slot->kind == SLOT_COPY) {
        if (!lookup->answerable)
            (void)revert_to_origin(lookup->dirfd);
        int status = keep_current(slot, lookup->dirfd);
        bool cannot_revert =
            slot->kind == SLOT_COPY && (now() < slot->retry_after || slot->lacks_spare_fd);
        if (!cannot_revert || original_attrs(slot, &lookup->file.attrs) < 0)
            return status;
        lookup->answer = &lookup->file.attrs;
        return 0;
    }
    const struct file *database = sqlite_read_file(slot, &lookup->file);
    if (database && lookup->answerable && slot_holds_original(slot, lookup->dirfd))
        lookup->answer = &database->attrs;
    else if (slot->is_from_store && lookup->answerable &&
             validate_attrs(slot, lookup->dirfd, &lookup->file))
        answer_for_original(lookup, &lookup->file.attrs);
    lookup->began = now();
    return 0;
}

/* For a file whose check has run out. This asks the client as a plain stat would, but not for the
 * access time, which the client would have to fetch anew after each read. */
static void ask_client(struct lookup *lookup)
{
    struct attrs seen;
    if (attrs_of_client(lookup->dirfd, lookup->path, lookup->flags & AT_SYMLINK_NOFOLLOW, &seen) <
            0 ||
        !same_inode(seen.id, lookup->file.attrs.id) || !file_agrees(&lookup->file, &seen))
        return;
    lookup_end(lookup, &seen);
    lookup->answer = &lookup->file.attrs;
}

static bool is_missing(struct lookup *lookup)
{
    const int known = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH | AT_EACCESS;
    bool is_known = !(lookup->flags & ~known) && name_is_missing(lookup->dirfd, lookup->path);
    lookup->began = now();
    return is_known;
}

int lookup_begin_stat(struct lookup *lookup)
{
    if (!attached())
        return 0;
    if (lookup_is_of_fd(lookup)) {
        struct slot *slot = slot_of(lookup->dirfd);
        return slot ? begin_stat_of_fd(lookup, slot) : 0;
    }
    if (sqlite_hides_path(lookup->path))
        return -ENOENT;
    struct verdict verdict = decide_lookup(lookup, NEED_ATTRS);
    if (!verdict.file && is_missing(lookup))
        return -ENOENT;
    if (!verdict.file &&
        (verdict.reason == REASON_OUTSIDE_INPUT || verdict.reason == REASON_CHECK_DUE) &&
        file_state(&lookup->file) != COPY_WHOLE)
        ask_client(lookup);
    return 0;
}

int lookup_begin_access(struct lookup *lookup, int mode)
{
    if (!attached())
        return 0;
    if (sqlite_hides_path(lookup->path))
        return -ENOENT;
    if (lookup->path && lookup_is_of_fd(lookup))
        (void)revert_to_origin(lookup->dirfd);
    lookup->answerable = !(mode & ~R_OK) && !(lookup->flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW));
    if (decide_lookup(lookup, mode ? NEED_READABLE : NEED_ATTRS).file)
        return 0;
    if (!(mode & ~(R_OK | W_OK | X_OK)) && is_missing(lookup))
        return -ENOENT;
    (void)post_event(&(struct event){.kind = EVENT_STAT, .name = lookup->name}, false);
    return 0;
}

static bool may_have_record(const struct attrs *seen)
{
    return S_ISREG(seen->mode) || S_ISLNK(seen->mode)
               ? attrs_are_old(seen) || run_may_cache(session.shm, session.run, seen)
               : run_may_list(session.shm, session.run, seen);
}

static void count_lookup_after_listing(const struct attrs *seen)
{
    _Atomic uint32_t *count = &session.run->hints.lookups_after_listing;
    if (S_ISREG(seen->mode) && *count && *count < MOST_LOOKUPS_AFTER_LISTING &&
        run_device_traits(session.run, seen->id.dev) & FS_LISTS_ATTRS)
        ++*count;
}

/* Tells the helper of a lookup that it may be able to spare the job next time. One that the client
 * has answered from its own cache matters only if the helper has put it there. */
__attribute__((noinline)) static void announce_miss(const struct lookup *lookup,
                                                    const struct attrs *seen, usec_t waited)
{
    struct path full;
    char respelled[SHORT_PATH_MAX];
    if (waited)
        count_lookup_after_listing(seen);
    bool is_link = S_ISLNK(seen->mode);
    if (!(waited || lookup->name || session.run->frozen.count || is_link) ||
        !may_have_record(seen) || !served() ||
        path_expand(lookup->dirfd, lookup->path, &full) < 0 ||
        (is_link && !path_spell_link(full.text)) ||
        (device_kind_of(seen) == DEVICE_MIXED && !run_forces(session.run, full.text)))
        return;
    bool is_frozen = frozen_respell(session.run, full.text, respelled);
    handle_t name = is_link ? name_find(session.shm, session.run, full.text) : lookup->name;
    if (!name && (waited || is_frozen))
        name = name_add(session.shm, session.run, full.text);
    if (!name || name_binding(session.shm, name).flags & NAME_IGNORED)
        return;
    uint32_t flags = (waited ? EVENT_MISS : 0U) | (is_frozen ? EVENT_TO_FREEZE : 0U) |
                     (S_ISDIR(seen->mode) ? EVENT_OF_DIR : 0U);
    session.run->hints.serving = true;
    (void)post_event(&(struct event){EVENT_STAT, flags, name, seen->size, 0, 0}, waited);
}

void lookup_end(struct lookup *lookup, const struct attrs *seen)
{
    if (!has_joined())
        return;
    const struct slot *slot = lookup_is_of_fd(lookup) ? slot_of(lookup->dirfd) : NULL;
    /* The slot's kind does not matter here: another thread may have reverted since the call. */
    const struct file *file = slot && slot->was_copy ? slot_held_file(slot, &lookup->file) : NULL;
    if (file && copy_matches(file, seen)) {
        lookup->answer = &file->attrs;
        return;
    }
    bool is_local = device_kind_of(seen) == DEVICE_LOCAL;
    usec_t waited = is_local || !lookup->began ? 0 : storage_wait(lookup->began, 0);
    if (!is_local && (S_ISREG(seen->mode) || S_ISDIR(seen->mode) || S_ISLNK(seen->mode)))
        validate_seen(seen);
    if (lookup_is_of_fd(lookup)) {
        if (slot && waited)
            report("stat", ACTION_ORIGIN, why_not_served(slot, REASON_NEEDS_ORIGINAL),
                   about_fd(lookup->dirfd), waited);
        if (!sqlite_is_wal_file(slot))
            observe_open_file(lookup->dirfd, seen);
        if (slot && slot->name && slot->writing == WRITING_NEVER && lookup->answerable &&
            run_block_size(session.run, seen->blksize) != seen->blksize)
            answer_for_original(lookup, seen);
        return;
    }
    observe_name(lookup->dirfd, lookup->path, seen);
    if (!is_local) {
        report_lookup("stat", why_not_found(lookup->reason, seen), subject_of(lookup), seen,
                      waited);
        announce_miss(lookup, seen, waited);
    }
}

void lookup_end_without_attrs(const struct lookup *lookup, int status)
{
    if (lookup->reason && lookup->path && !status)
        report_lookup_by_path("stat", lookup->reason, subject_of(lookup),
                              storage_wait(lookup->began, 0));
    else if (lookup->reason && lookup->path && status != -EFAULT)
        report_failed_lookup("stat", lookup->dirfd, lookup->path, status,
                             storage_wait(lookup->began, 0));
    observe_lookup(lookup->dirfd, lookup->path, status);
}

bool lookup_may_repeat(const struct lookup *lookup, int status)
{
    const struct slot *slot = lookup_is_of_fd(lookup) ? slot_of(lookup->dirfd) : NULL;
    return slot && slot->kind == SLOT_COPY && copy_failed(status) && !is_vfork_child() &&
           revert_for(lookup->dirfd, REASON_CACHE_FAILED) == 0 && slot->kind == SLOT_ORIGINAL;
}
