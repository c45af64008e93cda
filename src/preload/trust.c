#include "preload/trust.h"

#include "board/marks.h"
#include "board/runs.h"
#include "preload/remap.h"

#include <fcntl.h>

enum {
    HELD_LEASE_MIN = 100 * MILLISECOND, /* a check at every read would be slower than no cache */
    BINDING_PATIENCE = SECOND,
    WAIT_SLICE = 20 * MILLISECOND,
};

static bool servable(struct file *file)
{
    return file && file_admits(session.board, file, session.run) &&
           (session.run->frozen || !(file->flags & FILE_GUARDED));
}

/* Whether we may open and close the original behind the program's back. */
static bool may_close(const struct file *file)
{
    return !mark_is_set(session.board, file->attrs.id, MARK_LOCKED);
}

bool may_hand_out(const struct file *file)
{
    return file->state == COPY_WHOLE && may_close(file);
}

static bool still_good(const struct file *file, uint64_t checked, uint64_t least_lease)
{
    return check_counts(session.board, session.run, checked,
                        max_u64(file_lease(session.run, file, checked), least_lease));
}

/* Checks `file` through `path`, or through `fd` if that is NULL. */
static bool check(struct file *file, int fd, const char *path)
{
    struct attrs seen;
    uint64_t began = now();
    int status = path ? attrs_fresh(path, false, may_close(file), &seen)
                      : attrs_get(fd, "", AT_EMPTY_PATH | STATX_FORCE, &seen);
    TALLY(waited, now() - began);
    return status == 0 && same_inode(seen.id, file->attrs.id) &&
           file_confirm(session.board, file, &seen, began);
}

static bool renew_name(uint32_t name, struct binding binding, const struct file *file)
{
    uint64_t began = now();
    (void)tell(&(struct event){.kind = EVENT_STALE, .name = name}, true);
    bool holds = name_renew(session.board, name, binding, may_close(file));
    TALLY(waited, now() - began);
    return holds;
}

static void await_name(uint32_t name, bool (*over)(uint32_t, struct binding), struct binding before)
{
    uint64_t began = now();
    for (uint64_t at = began; at < began + BINDING_PATIENCE && run_has_helper(session.run, at);) {
        uint32_t count = bell_count(session.board, name);
        if (over(name, before))
            break;
        (void)bell_wait(session.board, name, count, WAIT_SLICE);
        at = now();
    }
    TALLY(waited, now() - began);
}

static bool rebound(uint32_t name, struct binding before)
{
    struct binding binding = name_binding(session.board, name);
    return binding.checked != before.checked || binding.file != before.file;
}

static bool check_over(uint32_t name, struct binding before)
{
    const struct run *run = run_by_ticket(session.board, name_at(session.board, name)->checker);
    return rebound(name, before) || !run || !run_has_helper(run, now());
}

void await_binding(uint32_t name, struct binding before)
{
    await_name(name, rebound, before);
}

void await_first_binding(struct slot *slot)
{
    if (!slot->name || name_binding(session.board, slot->name).checked || !served() ||
        slot->was_left_unbound)
        return;
    await_binding(slot->name, (struct binding){0});
    slot->was_left_unbound = !name_binding(session.board, slot->name).checked;
}

static bool meets(struct binding binding, struct file *file, unsigned needs)
{
    return servable(file) && !(needs & NEED_NO_LINK && binding.flags & NAME_IS_LINK) &&
           !(needs & NEED_READABLE && !(binding.flags & NAME_READABLE)) &&
           !(needs & NEED_COPY && !may_hand_out(file));
}

struct file *trust_path(int dirfd, const char *path, unsigned needs, uint32_t *name)
{
    struct path full;
    *name = 0;
    if (session.state < SESSION_UNCHECKED || !session.run->serving ||
        !path_absolute(dirfd, path, &full))
        return NULL;
    uint32_t found = name_find(session.board, session.run, full.text);
    if (!found || !served())
        return NULL;
    *name = found;

    struct name *entry = name_at(session.board, *name);
    uint32_t second = (uint32_t)(now() / SECOND);
    bool is_first_use = !entry->used;
    if (entry->used != second)
        entry->used = second;
    struct binding binding = name_binding(session.board, *name);
    if (!binding.checked && entry->checker) { /* the helper began first, and will be done first */
        await_name(*name, check_over, binding);
        binding = name_binding(session.board, *name);
    }

    struct file *file = file_at(session.board, binding.file);
    if (!meets(binding, file, needs) ||
        !path_base_holds(dirfd, &full, file_lease(session.run, file, binding.checked)))
        return NULL;
    if (!still_good(file, binding.checked, 0) && !renew_name(*name, binding, file))
        return NULL;
    if (is_first_use && !(needs & NEED_COPY)) /* an open tells for itself */
        (void)tell(&(struct event){.kind = EVENT_STAT, .name = *name}, false);
    remap_grown(&file->attrs);
    return file;
}

/* A descriptor on an original takes up whichever record of its inode its name leads to by now. */
static struct file *file_of(struct slot *slot)
{
    struct file *file = file_at(session.board, slot->file);
    if (slot->kind == SLOT_COPY || (file && !file->dead) || !slot->name)
        return file;
    uint32_t bound = name_binding(session.board, slot->name).file;
    file = file_at(session.board, bound);
    if (!file || !same_inode(file->attrs.id, slot_inode(slot)))
        return NULL;
    slot->file = bound;
    return file;
}

static struct file *trust(struct slot *slot, int fd, uint64_t least_lease)
{
    struct file *file = served() && slot->writing != WRITING_MAYBE ? file_of(slot) : NULL;
    if (!servable(file))
        return NULL;
    if (still_good(file, file->checked, least_lease))
        return file;
    const char *path = slot->kind == SLOT_COPY ? board_text(session.board, file->path) : NULL;
    return check(file, fd, path) ? file : NULL;
}

struct file *trust_slot(struct slot *slot, int fd)
{
    return trust(slot, fd, HELD_LEASE_MIN);
}

struct file *trust_slot_anew(struct slot *slot, int fd)
{
    return trust(slot, fd, 0);
}

void notice(const struct attrs *seen)
{
    for (struct file *file = NULL; (file = file_next_of_inode(session.board, seen->id, file));)
        if (!file->dead && !attrs_same_version(&file->attrs, seen))
            file_kill(session.board, file);
    remap_grown(seen);
}

void maps_catch_up(int fd, struct inode_id id)
{
    struct attrs seen;
    if (remap_is_behind(id) && attrs_get(fd, "", AT_EMPTY_PATH, &seen) == 0)
        remap_grown(&seen);
}

void recheck_fd(int fd, struct inode_id id)
{
    for (struct file *file = NULL; (file = file_next_of_inode(session.board, id, file));)
        if (!file->dead && !check(file, fd, NULL))
            file_kill(session.board, file);
    maps_catch_up(fd, id);
}
