#include "client/validate.h"

#include "client/external.h"
#include "client/frozen.h"
#include "client/maps.h"
#include "client/observations.h"
#include "shm/marks.h"
#include "shm/runs.h"
#include "sys/check.h"

#include <fcntl.h>

enum {
    HELD_LEASE_MIN = 100 * MILLISECOND, /* a check at every read would be slower than no cache */
    BINDING_PATIENCE = SECOND,
    WAIT_SLICE = 20 * MILLISECOND,
};

static bool servable(struct file *file, bool is_frozen)
{
    return file && file_admits(session.shm, file, session.run) &&
           (is_frozen || session.run->never_rechecks || !(file->flags & FILE_GUARDED));
}

/* Whether we may open and close the original behind the program's back. */
static bool may_close(const struct file *file)
{
    return !mark_is_set(session.shm, file->attrs.id, MARK_LOCKED);
}

bool may_hand_out(const struct file *file)
{
    return file->state == COPY_WHOLE && may_close(file) && !session.is_bypassed;
}

/* Whether a check from that time is recent enough, if the run has heard nothing since. */
static bool is_current(uint64_t checked, uint64_t least_lease)
{
    return check_counts(session.shm, session.run, checked,
                        max_u64(session.run->recheck, least_lease));
}

/* Checks `file` through `path`, or through `fd` if that is NULL. */
static bool check(struct file *file, int fd, const char *path)
{
    struct attrs seen;
    uint64_t began = shm_begin_check(session.shm);
    fs_traits traits = run_device_traits(session.run, file->attrs.id.dev);
    bool opens = path && attrs_fresh_opens();
    bool turn = opens && turn_take();
    int status = path ? attrs_check(traits, path, false, opens && may_close(file), &seen)
                      : attrs_check_fd(traits, fd, &seen);
    turn_end(turn);
    count_check(began);
    return status == 0 && same_inode(seen.id, file->attrs.id) &&
           file_confirm(session.shm, file, &seen, began);
}

/* Close-to-open says nothing about a descriptor that stays open, so that need be no fresher than
 * the client's own attributes. They show at once what a process of this node has written. */
static bool glance(struct slot *slot, struct file *file, int fd, const char *path)
{
    struct attrs seen;
    uint64_t began = shm_begin_check(session.shm);
    int status = path ? attrs_of_client(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, &seen)
                      : attrs_of_client(fd, "", AT_EMPTY_PATH, &seen);
    count_check(began);
    if (status < 0 || !same_inode(seen.id, file->attrs.id) ||
        !file_agrees(session.shm, file, &seen))
        return false;
    slot->client_agreed = began;
    return true;
}

static bool renew_name(uint32_t name, struct binding binding, const struct file *file)
{
    uint64_t began = now();
    bool opens = attrs_fresh_opens();
    bool turn = opens && turn_take();
    bool is_same = name_renew(session.shm, session.run, name, binding, opens && may_close(file));
    turn_end(turn);
    count_check(began);
    /* The job is about to find a change, which may not look new by its timestamps. */
    if (!is_same) {
        session.run->external.has_found_change = true;
        note_external_input();
    }
    return is_same;
}

static void await_name(uint32_t name, bool (*over)(uint32_t, struct binding), struct binding before)
{
    uint64_t began = now();
    for (uint64_t at = began; at < began + BINDING_PATIENCE && run_has_helper(session.run, at);) {
        uint32_t count = waitq_sequence(session.shm, name);
        if (over(name, before))
            break;
        (void)waitq_wait(session.shm, name, count, WAIT_SLICE);
        at = now();
    }
    COUNT(waited, now() - began);
}

static bool rebound(uint32_t name, struct binding before)
{
    struct binding binding = name_binding(session.shm, name);
    return binding.checked != before.checked || binding.file != before.file;
}

static bool check_over(uint32_t name, struct binding before)
{
    const struct run *run = run_by_id(session.shm, name_at(session.shm, name)->checker);
    return rebound(name, before) || !run || !run_has_helper(run, now());
}

void await_binding(uint32_t name, struct binding before)
{
    await_name(name, rebound, before);
}

void await_first_binding(struct slot *slot)
{
    if (!slot->name || name_binding(session.shm, slot->name).checked || !served() ||
        slot->was_left_unbound)
        return;
    await_binding(slot->name, (struct binding){0});
    slot->was_left_unbound = !name_binding(session.shm, slot->name).checked;
}

static bool meets(struct binding binding, struct file *file, unsigned needs)
{
    return servable(file, binding.flags & NAME_FROZEN) &&
           !(needs & NEED_NO_LINK && binding.flags & NAME_IS_LINK) &&
           !(needs & NEED_READABLE && !(binding.flags & NAME_READABLE)) &&
           !(needs & NEED_COPY && !may_hand_out(file));
}

static bool holds(struct binding binding)
{
    return is_current(binding.checked, 0) && !has_external_input_since(binding.checked);
}

static void report_stale(uint32_t name)
{
    struct external *external = &session.run->external;
    uint64_t heard = external->heard;
    bool is_news = atomic_exchange(&external->reported, heard) != heard ||
                   (session.run->is_close_to_open && run_is_opaque(session.shm, session.run));
    (void)post_event(&(struct event){EVENT_STALE, is_news ? EVENT_AFTER_INPUT : 0, name, 0, 0, 0},
                     true);
}

/* For a name whose check no longer holds. If the helper is renewing it, that will be done first. */
static bool renew(uint32_t name, struct binding binding, const struct file *file, bool is_open)
{
    report_stale(name);
    if (name_at(session.shm, name)->checker) {
        await_name(name, check_over, binding);
        struct binding renewed = name_binding(session.shm, name);
        if (renewed.file != binding.file || renewed.flags != binding.flags || file->dead)
            return false;
        if (holds(renewed))
            return true;
    }
    /* A plain stat may be answered from the client's own attributes, which are often free. */
    return (is_open || !session.run->is_close_to_open) && renew_name(name, binding, file);
}

struct file *validate_path(int dirfd, const char *path, unsigned needs, uint32_t *name)
{
    struct path full;
    *name = 0;
    if (session.state < SESSION_UNCHECKED || !session.run->serving ||
        !path_absolute(dirfd, path, &full))
        return NULL;
    uint32_t frozen = recall_frozen(full.text, NULL);
    uint32_t found = frozen ? frozen : name_find(session.shm, session.run, full.text);
    if (!found || !served())
        return NULL;
    *name = found;

    struct name *entry = name_at(session.shm, *name);
    uint32_t second = (uint32_t)(now() / SECOND);
    bool is_first_use = !entry->used;
    if (entry->used != second)
        entry->used = second;
    struct binding binding = name_binding(session.shm, *name);
    if (!binding.checked && entry->checker) { /* the helper began first, and will be done first */
        await_name(*name, check_over, binding);
        frozen = recall_frozen(full.text, NULL);
        binding = name_binding(session.shm, *name);
    }

    struct file *file = file_at(session.shm, binding.file);
    if (!meets(binding, file, needs) || !path_base_holds(dirfd, &full))
        return NULL;
    if (binding.flags & NAME_FROZEN) {
        if (!frozen) /* it has lapsed, or the way to its directory has changed */
            return NULL;
    } else if (!holds(binding) && !renew(*name, binding, file, needs & NEED_COPY)) {
        return NULL;
    }
    saw_cached(&file->attrs);
    if (is_first_use && !(needs & NEED_COPY)) /* an open tells for itself */
        (void)post_event(&(struct event){.kind = EVENT_STAT, .name = *name}, false);
    maps_revert_shorter(&file->attrs);
    return file;
}

void drop_negative_dentry(int dirfd, const char *path)
{
    struct path full;
    if (session.state < SESSION_UNSERVED || !session.shm->has_missing_names ||
        !path_of_any(dirfd, path, &full))
        return;
    uint32_t name = name_find(session.shm, session.run, full.text);
    if (name && name_binding(session.shm, name).flags & NAME_MISSING)
        name_drop_negative_dentry(session.shm, name);
}

/* A descriptor on an original takes up whichever record of its inode its name leads to by now. */
static struct file *file_of(struct slot *slot)
{
    struct file *file = file_at(session.shm, slot->file);
    if (slot->kind == SLOT_COPY || (file && !file->dead) || !slot->name)
        return file;
    uint32_t bound = name_binding(session.shm, slot->name).file;
    file = file_at(session.shm, bound);
    if (!file || !same_inode(file->attrs.id, slot_inode(slot)))
        return NULL;
    slot->file = bound;
    return file;
}

static struct file *servable_file(struct slot *slot)
{
    struct file *file = served() && slot->writing != WRITING_MAYBE ? file_of(slot) : NULL;
    return servable(file, slot_is_frozen(slot, file)) ? file : NULL;
}

/* What to check a descriptor's original through; NULL if that is the descriptor itself. */
static const char *path_behind(const struct slot *slot, const struct file *file)
{
    return slot->kind == SLOT_COPY ? shm_text(session.shm, file->path) : NULL;
}

/* While a file has no copy, whatever is served of it will have been fetched from now on. */
static bool may_be_outdated(const struct slot *slot, const struct file *file)
{
    return file && file->state != COPY_ABSENT && !slot_is_frozen(slot, file);
}

struct file *validate_slot(struct slot *slot, int fd)
{
    struct file *file = servable_file(slot);
    if (!may_be_outdated(slot, file))
        return file;
    uint64_t checked = file->checked;
    if (!is_current(checked, HELD_LEASE_MIN))
        return check(file, fd, path_behind(slot, file)) ? file : NULL;
    if (max_u64(checked, slot->client_agreed) > last_external_input())
        return file;
    return glance(slot, file, fd, path_behind(slot, file)) ? file : NULL;
}

struct file *validate_slot_anew(struct slot *slot, int fd, bool *has_asked)
{
    struct file *file = servable_file(slot);
    uint64_t checked = file ? file->checked : 0;
    *has_asked = may_be_outdated(slot, file) &&
                 (!is_current(checked, 0) || has_external_input_since(checked));
    return !*has_asked || check(file, fd, path_behind(slot, file)) ? file : NULL;
}

void validate_seen(const struct attrs *seen)
{
    for (struct file *file = NULL; (file = file_next_of_inode(session.shm, seen->id, file));)
        if (!file->dead)
            (void)file_agrees(session.shm, file, seen);
    maps_revert_shorter(seen);
}

void maps_catch_up(int fd, struct inode_id id)
{
    struct attrs seen;
    if (maps_are_behind(id) && attrs_get(fd, "", AT_EMPTY_PATH, &seen) == 0)
        maps_revert_shorter(&seen);
}

void recheck_fd(int fd, struct inode_id id)
{
    for (struct file *file = NULL; (file = file_next_of_inode(session.shm, id, file));)
        if (!file->dead && !check(file, fd, NULL))
            file_kill(session.shm, file);
    maps_catch_up(fd, id);
    sync_point();
}
