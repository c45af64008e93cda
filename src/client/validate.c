#include "client/validate.h"

#include "client/drafting.h"
#include "client/external.h"
#include "client/frozen.h"
#include "client/maps.h"
#include "client/observations.h"
#include "client/report.h"
#include "shm/marks.h"
#include "shm/runs.h"
#include "sys/check.h"

#include <fcntl.h>

enum {
    HELD_LEASE_MIN = 100 * MILLISECOND, /* a check at every read would be slower than no cache */
    BINDING_TIMEOUT = SECOND,
    ORIGINAL_LEASE = SECOND, /* as long as clients commonly trust their own attributes */
    WAIT_SLICE = 20 * MILLISECOND,
};

static bool is_servable(struct file *file, bool is_frozen)
{
    if (file && file_flags(file) & FILE_IS_START &&
        (file_is_marked(file, MARK_DATABASE) || !file_is_in_frozen_dir(file, session.run)))
        return false;
    return file && file_admits(file, session.run) &&
           (is_frozen || session.run->config.never_rechecks || !(file_flags(file) & FILE_GUARDED));
}

/* Whether hither may open and close the original, which would drop the program's POSIX locks. */
static bool may_close(const struct file *file)
{
    return !file_is_marked(file, MARK_LOCKED);
}

/* Why the cache lacks some or all of a file of this size. */
static enum reason why_absent(uint64_t size)
{
    const struct run *run = session.run;
    if (run->stats.is_published && size > run->stats.cache_size)
        return REASON_TOO_LARGE;
    if (run->outcome.cache_error)
        return REASON_CACHE_FAILED;
    if (run->outcome.cache_slow)
        return REASON_CACHE_SLOW;
    if (run->outcome.cache_full)
        return REASON_CACHE_FULL;
    return run_has_helper(run, now()) ? REASON_FIRST_READ : REASON_NO_HELPER;
}

enum reason why_not_hand_out(const struct file *file)
{
    if (file_state(file) != COPY_WHOLE)
        return why_absent(file->attrs.size);
    if (file_flags(file) & FILE_IS_START)
        return REASON_CHANGED_LATELY;
    if (!may_close(file))
        return REASON_LOCKED;
    return session.is_bypassed ? REASON_BYPASSED : REASON_NONE;
}

/* Why a name that is bound so leads to no file that can be served. */
static enum reason why_unbound(struct binding binding)
{
    const struct file *file = file_load(session.shm, binding.file, &(struct file){0});
    if (binding.flags & NAME_IGNORED)
        return REASON_SKIPPED;
    if (binding.checked <= session.run->started && !(file && file_flags(file) & FILE_GUARDED))
        return run_has_helper(session.run, now()) ? REASON_FIRST_LOOKUP : REASON_NO_HELPER;
    return file && !file_is_dead(file) ? REASON_LIVE_DATABASE : REASON_CHANGED;
}

enum reason why_unless_database(struct inode_id id, enum reason reason)
{
    if (mark_is_set(session.shm, id, MARK_LMDB_LOCK))
        return REASON_LMDB_LOCK;
    return mark_is_set(session.shm, id, MARK_DATABASE) ? REASON_LIVE_DATABASE : reason;
}

enum reason why_not_served(const struct slot *slot, enum reason otherwise)
{
    if (session.state == SESSION_UNSERVED)
        return REASON_OTHER_RIGHTS;
    if (slot->writing == WRITING_MAYBE || mark_is_set(session.shm, slot_inode(slot), MARK_WRITTEN))
        return why_unless_database(slot_inode(slot), REASON_WRITTEN);
    if (slot->residence == RESIDENCE_SEEN)
        return REASON_IN_MEMORY;
    if (!slot->name || slot->is_changing)
        return slot->refusal ? slot->refusal : otherwise;
    struct binding binding = name_binding(session.shm, slot->name);
    const struct file *file = file_load(session.shm, binding.file, &(struct file){0});
    if (!file || file_is_dead(file) || file_flags(file) & FILE_GUARDED) {
        enum reason reason = why_unbound(binding);
        if (reason != REASON_FIRST_LOOKUP)
            return reason;
        reason = why_absent(0); /* the helper has yet to find out whether there is a copy */
        return reason == REASON_FIRST_READ ? REASON_EARLY_READ : reason;
    }
    if (file_state(file) != COPY_WHOLE)
        return why_absent(file->attrs.size);
    return file_flags(file) & FILE_IS_START ? REASON_CHANGED_LATELY : otherwise;
}

enum reason why_not_found(enum reason reason, const struct attrs *found)
{
    if (S_ISDIR(found->mode))
        return REASON_DIRECTORY;
    if (S_ISREG(found->mode) &&
        mark_may_be_set(session.shm, found->id, &found->ctime, MARK_WRITTEN))
        return why_unless_database(found->id, REASON_WRITTEN);
    if (!S_ISREG(found->mode) || !found->size)
        return REASON_NO_CONTENT;
    return run_may_cache(session.shm, session.run, found) ? reason : REASON_CHANGED_LATELY;
}

/* Whether a check from that time is recent enough, provided that the run has had no input from
 * outside since. It counts for `least_lease`, even if --recheck says less. */
static bool is_current(usec_t checked, usec_t least_lease)
{
    return check_counts(session.shm, session.run, checked,
                        max_u64(session.run->config.recheck, least_lease));
}

/* Why a check from that time, which no longer holds, has to be made again. */
static enum reason why_check(usec_t checked)
{
    return is_current(checked, 0) && checked <= last_external_input() ? REASON_OUTSIDE_INPUT
                                                                      : REASON_CHECK_DUE;
}

/* Asks the server whether `file` is unchanged: through `path`, or through `fd` if that is NULL. */
static bool check(struct file *file, int fd, const char *path, enum reason reason)
{
    struct attrs seen;
    usec_t began = shm_begin_check(session.shm);
    fs_traits traits = run_device_traits(session.run, file->attrs.id.dev);
    bool opens = path && attrs_fresh_opens();
    bool has_locked = opens && origin_lock();
    int status = path ? attrs_check(traits, path, false, opens && may_close(file), &seen)
                      : attrs_check_fd(traits, fd, &seen);
    origin_unlock(&has_locked);
    report_check(reason, about_fd(fd), began);
    return status == 0 && same_inode(seen.id, file->attrs.id) && file_confirm(file, &seen, began);
}

/* Close-to-open says nothing about a descriptor that stays open, so that need be no fresher than
 * the client's own attributes. They show at once what a process of this node has written. */
static bool client_agrees(struct slot *slot, struct file *file, int fd, const char *path)
{
    struct attrs seen;
    usec_t began = shm_begin_check(session.shm);
    int status = path ? attrs_of_client(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, &seen)
                      : attrs_of_client(fd, "", AT_EMPTY_PATH, &seen);
    report_check(REASON_OUTSIDE_INPUT, about_fd(fd), began);
    if (status < 0 || !same_inode(seen.id, file->attrs.id) || !file_agrees(file, &seen))
        return false;
    slot->client_agreed = began;
    return true;
}

/* Whether a record that is FILE_WATCHED still holds, going by the attributes of `path` from
 * `dirfd`. It is given up once nobody has the file open for writing, so that its successor needs no
 * watching.
 */
static bool survives_watch(struct file *file, int dirfd, const char *path)
{
    struct attrs seen;
    if (attrs_of_client(dirfd, path, AT_EMPTY_PATH, &seen) < 0 ||
        !same_inode(seen.id, file->attrs.id) || !file_agrees(file, &seen))
        return false;
    if (!file_is_marked(file, MARK_WRITABLE))
        file_kill(file);
    return !file_is_dead(file);
}

static bool renew_name(handle_t name, struct binding binding, const struct file *file)
{
    enum reason reason = why_check(binding.checked);
    usec_t began = now();
    bool opens = attrs_fresh_opens();
    bool has_locked = opens && origin_lock();
    bool is_same = name_renew(session.shm, session.run, name, binding, opens && may_close(file));
    origin_unlock(&has_locked);
    report_check(reason, about_name(name), began);
    /* The job is about to find a change, which may not look new by its timestamps. */
    if (!is_same) {
        session.run->external.has_found_change = true;
        note_external_input();
    }
    return is_same;
}

static bool is_rebound(handle_t name, struct binding before)
{
    struct binding binding = name_binding(session.shm, name);
    return binding.checked != before.checked || binding.file != before.file ||
           !name_exists(session.shm, name);
}

static bool is_being_checked(handle_t name)
{
    const struct run *run = name_checker(session.shm, name);
    return run && run_has_helper(run, now());
}

void await_binding(handle_t name, struct binding before, bool only_while_checked)
{
    usec_t began = now();
    for (usec_t at = began; at < began + BINDING_TIMEOUT && run_has_helper(session.run, at);) {
        uint32_t sequence = waitq_sequence(session.shm, name);
        if (is_rebound(name, before) || (only_while_checked && !is_being_checked(name)))
            break;
        (void)waitq_wait(session.shm, name, sequence, WAIT_SLICE);
        at = now();
    }
    enum reason reason =
        before.checked > session.run->started ? why_check(before.checked) : REASON_FIRST_LOOKUP;
    report("check", ACTION_WAIT, reason, about_name(name), storage_wait(began, 0));
}

bool await_check(handle_t name, const char *call, enum reason reason)
{
    if (!is_being_checked(name))
        return false;
    usec_t began = now();
    for (;;) {
        uint32_t sequence = waitq_sequence(session.shm, name);
        if (!is_being_checked(name) || now() > began + BINDING_TIMEOUT)
            break;
        (void)waitq_wait(session.shm, name, sequence, WAIT_SLICE);
    }
    report(call, ACTION_WAIT, reason ? reason : why_absent(0), about_name(name),
           storage_wait(began, 0));
    return true;
}

__attribute__((noinline)) static void restore_name(struct slot *slot)
{
    char path[SHORT_PATH_MAX];
    struct attrs attrs;
    int fd = (int)(slot - fd_table);
    bool has_path = attrs_of_fd(fd, &attrs) == 0 && path_from_fd(fd, path) == 0;
    slot->name = has_path ? name_add(session.shm, session.run, path) : 0;
    slot->was_left_unbound = false;
    if (slot->name)
        (void)post_event(&(struct event){EVENT_OPEN, EVENT_MISS, slot->name, attrs.size, 0, 0},
                         true);
}

/* A descriptor may stay open for so long that the index forgets its name. */
static void keep_name(struct slot *slot)
{
    if (slot->kind == SLOT_ORIGINAL && slot->name && !name_exists(session.shm, slot->name))
        restore_name(slot);
}

void await_first_binding(struct slot *slot)
{
    if (served())
        keep_name(slot);
    if (!slot->name || name_binding(session.shm, slot->name).checked || !served() ||
        slot->was_left_unbound)
        return;
    drafting_give_up(slot);
    await_binding(slot->name, (struct binding){0}, false);
    slot->was_left_unbound = !name_binding(session.shm, slot->name).checked;
}

/* Why a name that is bound so does not meet a call's needs, whatever a check would find. */
static enum reason why_unfit(struct binding binding, struct file *file, unsigned needs)
{
    if (!is_servable(file, binding.flags & NAME_FROZEN))
        return why_unbound(binding);
    if (file_flags(file) & FILE_IS_START)
        return REASON_CHANGED_LATELY;
    /* --recheck is about files. A job that waits for a new one must see it come. */
    if (S_ISDIR(file->attrs.mode) && !session.run->config.is_close_to_open &&
        !(binding.flags & NAME_FROZEN))
        return needs & NEED_LISTING ? REASON_LISTING : REASON_DIRECTORY;
    if (needs & NEED_LISTING && (!S_ISDIR(file->attrs.mode) || file_state(file) != COPY_WHOLE))
        return file_state(file) == COPY_ABSENT ? REASON_LISTING : REASON_FIRST_LOOKUP;
    if (needs & (NEED_COPY | NEED_RECENT) && (!S_ISREG(file->attrs.mode) || !file->attrs.size))
        return REASON_NO_CONTENT;
    if (needs & NEED_DIR && !S_ISDIR(file->attrs.mode))
        return REASON_FAILED;
    if (needs & NEED_NO_LINK && binding.flags & NAME_IS_LINK)
        return REASON_NO_CONTENT;
    if (needs & NEED_READABLE && !(binding.flags & NAME_READABLE))
        return REASON_FIRST_LOOKUP;
    return needs & NEED_COPY ? why_not_hand_out(file) : REASON_NONE;
}

static bool holds(struct binding binding)
{
    return is_current(binding.checked, 0) && !has_external_input_since(binding.checked);
}

/* A copy stays whole when its original is rewritten, but reads of the original would mix the two
 * versions. So a file that has changed during the run, and may well do so again, is checked at each
 * such open. */
static bool is_recent(struct binding binding, const struct file *file)
{
    usec_t time = now();
    return time < binding.checked + ORIGINAL_LEASE &&
           file_time_age(file->attrs.ctime) > (int64_t)(time - session.run->started);
}

static void announce_stale(handle_t name)
{
    struct external *external = &session.run->external;
    usec_t last_input = external->last_input;
    bool is_after_input =
        atomic_exchange(&external->reported, last_input) != last_input ||
        (session.run->config.is_close_to_open && run_is_opaque(session.shm, session.run));
    (void)post_event(
        &(struct event){EVENT_STALE, is_after_input ? EVENT_AFTER_INPUT : 0, name, 0, 0, 0}, true);
}

/* Renews a name whose check no longer holds, and says whether it still leads to `file`. If the
 * helper is renewing it already, that is awaited, since it will be done sooner. */
static bool renew(handle_t name, struct binding binding, const struct file *file, bool is_open)
{
    announce_stale(name);
    if (name_checker(session.shm, name)) {
        await_binding(name, binding, true);
        struct binding renewed = name_binding(session.shm, name);
        if (renewed.file != binding.file || renewed.flags != binding.flags || file_is_dead(file))
            return false;
        if (holds(renewed))
            return true;
    }
    /* A plain stat may be answered from the client's own attributes, which are often free. */
    return (is_open || !session.run->config.is_close_to_open) && renew_name(name, binding, file);
}

struct verdict validate_expanded(int dirfd, struct path *full, unsigned needs, handle_t *name,
                                 struct file *buffer)
{
    *name = 0;
    handle_t frozen = recall_frozen(full->text, NULL);
    handle_t found = frozen ? frozen : name_find(session.shm, session.run, full->text);
    if (!found)
        return refuse(REASON_FIRST_LOOKUP);
    if (!served())
        return refuse(REASON_OTHER_RIGHTS);
    *name = found;

    bool is_first_use = name_note_use(session.shm, *name);
    struct binding binding = name_binding(session.shm, *name);
    /* A helper that has begun the first check will be done before the job could be. */
    if (!binding.checked && name_checker(session.shm, *name)) {
        await_binding(*name, binding, true);
        frozen = recall_frozen(full->text, NULL);
        binding = name_binding(session.shm, *name);
    }

    struct file *file = file_load(session.shm, binding.file, buffer);
    enum reason unfit = why_unfit(binding, file, needs);
    if (unfit)
        return refuse(unfit);
    if (!path_base_holds(dirfd, full) ||
        (file_flags(file) & FILE_WATCHED && !survives_watch(file, AT_FDCWD, full->text)))
        return refuse(REASON_CHANGED);
    if (binding.flags & NAME_FROZEN) {
        if (!frozen) /* its record has been dropped, or the path to its directory has changed */
            return refuse(REASON_CHANGED);
    } else if (!(holds(binding) && (!(needs & NEED_RECENT) || is_recent(binding, file))) &&
               !renew(*name, binding, file, needs & NEED_OPEN)) {
        return refuse(file_is_dead(file) ? REASON_CHANGED : why_check(binding.checked));
    }
    observe_cached(&file->attrs);
    if (is_first_use && !(needs & (NEED_OPEN | NEED_LISTING))) /* those post their own events */
        (void)post_event(&(struct event){.kind = EVENT_STAT, .name = *name}, false);
    maps_revert_shorter(&file->attrs);
    return serve(file);
}

struct verdict validate_path(int dirfd, const char *path, unsigned needs, handle_t *name,
                             struct file *buffer)
{
    struct path full;
    *name = 0;
    if (session.state < SESSION_UNCHECKED)
        return refuse(REASON_OTHER_RIGHTS);
    if (!session.run->hints.serving)
        return refuse(REASON_FIRST_LOOKUP);
    int status = path && !*path ? -ENOENT : path_expand_file(dirfd, path, &full);
    if (status < 0 && status != -EISDIR)
        return refuse(REASON_LONG_PATH);
    if (status == -EISDIR) /* to find "." in a directory takes the right to search it */
        needs |= NEED_DIR | (path && *path_last_name(path) ? NEED_READABLE : 0);
    struct verdict verdict = validate_expanded(dirfd, &full, needs, name, buffer);
    handle_t link;
    if (verdict.file || !(needs & NEED_OF_LINK) || status < 0 || !path_spell_link(full.text))
        return verdict;
    struct file other;
    struct verdict of_link = validate_expanded(dirfd, &full, NEED_ATTRS, &link, &other);
    if (!of_link.file)
        return verdict;
    *name = link;
    *buffer = other;
    return serve(buffer);
}

void drop_negative_dentry(int dirfd, const char *path)
{
    struct path full;
    if (has_joined() && session.shm->has_missing_names && path_expand(dirfd, path, &full) == 0)
        name_drop_negative_dentry(session.shm, session.run, full.text);
}

/* A descriptor on an original takes up whichever record of its inode its name leads to by now. */
static struct file *file_of(struct slot *slot, struct file *buffer)
{
    if (slot->kind == SLOT_COPY) {
        entry_touch(slot_held_file(slot, buffer)->entry, 1);
        return buffer;
    }
    struct file *file = slot_file(slot, buffer);
    if ((file && !file_is_dead(file)) || !slot->name)
        return file;
    slot->file = name_binding(session.shm, slot->name).file;
    file = slot_file(slot, buffer);
    if (slot->is_changing && file && !file_is_dead(file)) {
        slot->is_changing = false;
        slot->refusal = REASON_NONE;
    }
    return file;
}

__attribute__((noinline)) static bool slot_survives_watch(const struct slot *slot,
                                                          struct file *file)
{
    char path[SHORT_PATH_MAX];
    return slot->kind == SLOT_COPY ? survives_watch(file, AT_FDCWD, slot_held_path(slot, path))
                                   : survives_watch(file, (int)(slot - fd_table), "");
}

static struct file *servable_file(struct slot *slot, struct file *buffer)
{
    if (!served() || slot->writing == WRITING_MAYBE)
        return NULL;
    keep_name(slot);
    struct file *file = file_of(slot, buffer);
    return is_servable(file, slot_is_frozen(slot, file)) &&
                   (!(file_flags(file) & FILE_WATCHED) || slot_survives_watch(slot, file))
               ? file
               : NULL;
}

/* While a file has no copy, whatever is served of it will have been fetched from now on. */
static bool may_be_outdated(const struct slot *slot, const struct file *file)
{
    return file && file_state(file) != COPY_ABSENT && !slot_is_frozen(slot, file);
}

/* These two keep their buffers off the stack of a read that needs no check. A descriptor on a copy
 * is checked through the path of its original. */
__attribute__((noinline)) static bool check_slot(struct slot *slot, int fd, struct file *file,
                                                 enum reason reason)
{
    char path[SHORT_PATH_MAX];
    return check(file, fd, slot->kind == SLOT_COPY ? slot_held_path(slot, path) : NULL, reason);
}

__attribute__((noinline)) static bool slot_agrees(struct slot *slot, int fd, struct file *file)
{
    char path[SHORT_PATH_MAX];
    return client_agrees(slot, file, fd,
                         slot->kind == SLOT_COPY ? slot_held_path(slot, path) : NULL);
}

static bool has_agreed_since_input(const struct slot *slot, usec_t checked)
{
    return max_u64(checked, slot->client_agreed) > last_external_input();
}

struct file *validate_slot(struct slot *slot, int fd, struct file *buffer)
{
    struct file *file = servable_file(slot, buffer);
    if (!may_be_outdated(slot, file))
        return file;
    usec_t checked = file_checked(file);
    if (!is_current(checked, HELD_LEASE_MIN))
        return check_slot(slot, fd, file, REASON_CHECK_DUE) ? file : NULL;
    if (has_agreed_since_input(slot, checked))
        return file;
    return slot_agrees(slot, fd, file) ? file : NULL;
}

bool validate_since(struct slot *slot, int fd, struct file *file, usec_t since)
{
    return file_checked(file) > since || check_slot(slot, fd, file, REASON_LIVE_DATABASE);
}

bool size_is_validated(const struct slot *slot, const struct file *file)
{
    usec_t checked = file_checked(file);
    return slot_is_frozen(slot, file) ||
           (!(file_flags(file) & FILE_IS_START) && is_current(checked, HELD_LEASE_MIN) &&
            has_agreed_since_input(slot, checked));
}

struct file *validate_slot_anew(struct slot *slot, int fd, bool *has_asked, struct file *buffer)
{
    struct file *file = servable_file(slot, buffer);
    usec_t checked = file ? file_checked(file) : 0;
    *has_asked = may_be_outdated(slot, file) &&
                 (!is_current(checked, 0) || has_external_input_since(checked));
    return *has_asked && !check_slot(slot, fd, file, why_check(checked)) ? NULL : file;
}

bool validate_attrs(struct slot *slot, int fd, struct file *buffer)
{
    struct attrs seen;
    struct file *file = servable_file(slot, buffer);
    if (!file || file_flags(file) & FILE_IS_START ||
        attrs_of_client(fd, "", AT_EMPTY_PATH, &seen) < 0 || !same_inode(seen.id, file->attrs.id) ||
        !file_agrees(file, &seen))
        return false;
    observe_open_file(fd, &seen);
    return true;
}

void validate_seen(const struct attrs *seen)
{
    struct file file;
    for (uint32_t cursor = 0; file_next_of_inode(session.shm, seen->id, &cursor, &file);)
        if (!file_is_dead(&file))
            (void)file_agrees(&file, seen);
    maps_revert_shorter(seen);
}

void recheck_fd(int fd, struct inode_id id)
{
    struct file file;
    for (uint32_t cursor = 0; file_next_of_inode(session.shm, id, &cursor, &file);)
        if (!file_is_dead(&file) && !check(&file, fd, NULL, REASON_LOCKED))
            file_kill(&file);
    maps_catch_up(fd, id);
    sync_point();
}
