#include "client/reopen.h"

#include "client/observations.h"
#include "client/report.h"
#include "shm/blocks.h"
#include "shm/fd_store.h"
#include "shm/runs.h"
#include "sys/cleanup.h"

#include <errno.h>
#include <unistd.h>

enum {
    PLAIN_FLAGS = O_CLOEXEC | O_NOCTTY | KERNEL_LARGEFILE, /* none shows in F_GETFL but the last */
    MOST_TRIES = 100, /* a file system may learn of a close only some time after it */
    TRIES_PER_SHRINK = 10,
};

/* Any thread changes these, in sequentially consistent order. */
static _Atomic uint32_t children; /* it moves whenever a child may have inherited descriptors */
static _Atomic uint32_t forks_under_way;

void reopen_note_child(void)
{
    children++;
}

void reopen_fork_begin(void)
{
    forks_under_way++;
}

void reopen_fork_end(void)
{
    children++;
    forks_under_way--;
}

void reopen_forked(void)
{
    children++;
    forks_under_way = 0;
}

/* As fd_store_ask, for the record that the name is bound to, which is left in the opening. */
static int ask(struct opening *opening)
{
    const struct file *file =
        file_load(session.shm, name_binding(session.shm, opening->name).file, &opening->file);
    if (!file || file_is_dead(file) || file_state(file) == COPY_WHOLE)
        return -ENOENT;
    return fd_store_ask(session.shm, session.run,
                        fd_store_key_of(session.run, opening->name, &file->attrs));
}

/* The store is asked before the server, so that no check is made for nothing. */
int reopen_from_store(struct opening *opening)
{
    if (!opening->name || opening->flags & ~PLAIN_FLAGS || !session.run->fd_store.shards ||
        session.is_bypassed || is_vfork_child())
        return -ENOENT;
    AUTO_CLOSE int socket = ask(opening);
    if (socket < 0 && await_check(opening->name, "open", REASON_NONE))
        socket = ask(opening);

    handle_t asked_for = opening->file.id, name = 0;
    const struct file *file = socket < 0
                                  ? NULL
                                  : validate_path(opening->dirfd, opening->path,
                                                  NEED_OPEN | NEED_RECENT, &name, &opening->file)
                                        .file;
    opening->began = now();
    if (!file || file->id != asked_for || name != opening->name)
        return -ENOENT;
    int fd = fd_store_receive(take_fd(&socket), opening->flags);
    opening->is_from_store = fd >= 0;
    if (fd >= 0)
        observe_reopen(name, file);
    opening->began = now();
    return fd;
}

/* The job's own limit gives the same error, and the store is no cause of that. */
static bool has_free_descriptor(void)
{
    AUTO_CLOSE int fd = sys_open("/", O_PATH | O_CLOEXEC);
    return fd != -EMFILE;
}

bool reopen_make_room(int status, unsigned *tries)
{
    if ((status != -EMFILE && status != -ENFILE) || !served() || *tries >= MOST_TRIES ||
        (!*tries && !(has_free_descriptor() && fd_store_shrink(session.shm, session.run))))
        return false;
    if (*tries % TRIES_PER_SHRINK == TRIES_PER_SHRINK - 1)
        (void)fd_store_shrink(session.shm, session.run);
    ++*tries;
    sleep_briefly();
    return true;
}

/* The count of children is part of the stamp, so a child changes all stamps at once. */
static uint64_t stamp_of(const struct slot *slot, const struct attrs *attrs)
{
    struct fd_store_key key = fd_store_key_of(session.run, slot->name, attrs);
    return hash_mix(hash_mix(key.inode, key.version), children) | 1;
}

void reopen_note_open(struct slot *slot, int flags, const struct attrs *attrs)
{
    if (slot->name && !(flags & ~PLAIN_FLAGS))
        slot->reopen_stamp = stamp_of(slot, attrs);
}

/* Both keep the stamp, so that each shows what is done through it. */
void reopen_note_duplicate(int fd, int twin, uint64_t stamp)
{
    struct slot *first = &fd_table[fd], *second = &fd_table[twin];
    second->is_from_store = first->is_from_store;
    if (fd <= STDERR_FILENO || twin <= STDERR_FILENO ||
        !atomic_compare_exchange_strong(&first->twin, &(int){0}, twin))
        return;
    second->twin = fd;
    first->reopen_stamp = second->reopen_stamp = stamp;
}

/* A file that the cache is about to hold will be opened on its copy. */
static bool may_be_reopened(const struct slot *slot, const struct attrs *attrs)
{
    struct binding binding = name_binding(session.shm, slot->name);
    const struct file *file = file_load(session.shm, binding.file, &(struct file){0});
    if (file ? file_is_dead(file) || file_state(file) == COPY_WHOLE : binding.checked > 0)
        return false;
    return run_lacks_room(session.run) ||
           (attrs->size > SMALL_FILE && slot->bytes_read < attrs->size / 2);
}

/* Whether fclose will leave the offset alone, which by then may be a new owner's. */
static bool settle(FILE *stream)
{
    int saved = errno;
    bool is_settled = !stream || fflush(stream) == 0;
    errno = saved;
    return is_settled;
}

struct closing reopen_before_close(int fd, FILE *stream)
{
    struct slot *slot = slot_of(fd);
    struct attrs attrs;
    if (!slot || !slot->reopen_stamp || slot->kind != SLOT_ORIGINAL || !served() ||
        session.is_bypassed || attrs_of_fd(fd, &attrs) < 0 || is_vfork_child() || forks_under_way ||
        atomic_exchange(&slot->reopen_stamp, 0) != stamp_of(slot, &attrs))
        return (struct closing){0};
    if (slot->twin)
        return (struct closing){fd, slot->twin, slot->group};
    if (may_be_reopened(slot, &attrs) && !mark_is_set(session.shm, attrs.id, MARK_REMOVED) &&
        SYS(SYS_fcntl, fd, F_GETFL) == (O_RDONLY | KERNEL_LARGEFILE) && settle(stream))
        (void)fd_store_put(session.shm, session.run,
                           fd_store_key_of(session.run, slot->name, &attrs), fd);
    return (struct closing){0};
}

/* A descriptor whose twin is closed in any other way, or after it has lost its stamp, keeps the
 * twin's number and so never goes to the store. */
void reopen_after_close(struct closing closing)
{
    struct slot *other = closing.twin ? slot_of(closing.twin) : NULL;
    if (other && other->group == closing.group)
        (void)atomic_compare_exchange_strong(&other->twin, &closing.fd, 0);
}
