#include "client/maps.h"

#include "client/external.h"
#include "client/remap.h"
#include "client/revert.h"
#include "client/signals.h"
#include "shm/mappers.h"
#include "sys/raw.h"

#include <errno.h>

/* A process with more mapped files than this checks at most one of them a millisecond. */
enum { FEW = 8 };

/* A bit for each file whose copy has been mapped. It is "common" for the same reason as `fd_table`.
 */
__attribute__((common)) _Atomic uint64_t mapped_files[SHM_MAX_FILES / 64];
static _Atomic uint32_t mapped_count;
static atomic_bool any_mapped;

/* Any thread writes these, with sequential consistency; `writes_seen` only under the origin lock.
 */
static struct mapper *_Atomic mapper; /* this process's entry, if it takes the signal */
static _Atomic uint32_t writes_seen;  /* the shared index's count, as of the last refresh */
static _Atomic usec_t client_agreed;  /* when the last check of all mapped files began */

static _Thread_local _Atomic unsigned signals_taken;

static _Atomic uint64_t *word_of(const struct file *file, uint64_t *bit)
{
    uint32_t number = file_id(session.shm, file);
    *bit = UINT64_C(1) << number % 64;
    return &mapped_files[number / 64];
}

static bool is_mapped(const struct file *file)
{
    uint64_t bit;
    const _Atomic uint64_t *word = word_of(file, &bit);
    return *word & bit;
}

static void register_mapper(uint64_t files)
{
    if (signal_borrow())
        mapper = mapper_add(session.run, session.pid, files, writes_seen);
}

/* The flag goes first. A writer kills the record and then looks for the flag, and the caller looks
 * at the record afterwards, so one sees the other. */
void maps_note(struct file *file)
{
    uint64_t bit;
    _Atomic uint64_t *word = word_of(file, &bit);
    mapped_count += !(atomic_fetch_or(word, bit) & bit);
    if (!atomic_exchange(&any_mapped, true) && !is_vfork_child())
        register_mapper(bit);
    struct mapper *entry = mapper;
    if (entry)
        entry->files |= bit;
    file->flags |= FILE_MAPPED;
}

bool maps_exist(void)
{
    return any_mapped;
}

/* The bit is cleared under the origin lock, so whoever takes that later and finds it clear also
 * finds the work done. Returns false if the work must wait for a spare descriptor. */
static bool revert(const struct file *file)
{
    uint64_t bit;
    _Atomic uint64_t *word = word_of(file, &bit);
    bool taken = turn_take();
    bool is_done = true;
    if (atomic_fetch_and(word, ~bit) & bit) {
        revert_inode(file->attrs.id);
        is_done = remap_file(file) != -EMFILE;
        if (is_done)
            mapped_count--;
        else
            *word |= bit;
    }
    turn_end(taken);
    return is_done;
}

static void revert_below(struct inode_id id, uint64_t size)
{
    for (struct file *file = NULL;
         any_mapped && (file = file_next_of_inode(session.shm, id, file));)
        if (file->attrs.size < size && is_mapped(file))
            (void)revert(file);
}

void maps_revert(struct inode_id id)
{
    revert_below(id, UINT64_MAX);
}

void maps_revert_shorter(const struct attrs *seen)
{
    revert_below(seen->id, seen->size);
}

bool maps_are_behind(struct inode_id id)
{
    for (struct file *file = NULL;
         any_mapped && (file = file_next_of_inode(session.shm, id, file));)
        if (file->dead && is_mapped(file))
            return true;
    return false;
}

/* Start with `after` NULL. */
static struct file *next_mapped(const struct file *after)
{
    for (uint64_t id = file_id(session.shm, after) + 1; id < session.shm->files.used;) {
        uint64_t rest = mapped_files[id / 64] >> id % 64;
        if (rest)
            return file_at(session.shm, (uint32_t)(id + (uint64_t)__builtin_ctzll(rest)));
        id += 64 - id % 64;
    }
    return NULL;
}

void maps_revert_all(void)
{
    for (const struct file *file = NULL; any_mapped && (file = next_mapped(file));)
        (void)revert(file);
}

static bool is_check_due(void)
{
    usec_t last = client_agreed;
    uint32_t count = mapped_count;
    if (count > FEW && now() < last + (usec_t)count * MILLISECOND)
        return false;
    return last <= last_external_input() ||
           !check_counts(session.shm, session.run, last, max_u64(session.run->recheck, SECOND));
}

/* Compares each mapped file with the client's attributes, to find writers outside of any run. */
static void check_mapped_files(void)
{
    usec_t began = shm_begin_check(session.shm);
    for (struct file *file = NULL; (file = next_mapped(file));) {
        struct attrs seen;
        if (max_u64(file->checked, client_agreed) > last_external_input() &&
            check_counts(session.shm, session.run, file->checked, session.run->recheck))
            continue;
        if (attrs_of_client(AT_FDCWD, shm_text(session.shm, file->path), AT_SYMLINK_NOFOLLOW,
                            &seen) == 0 &&
            same_inode(seen.id, file->attrs.id))
            (void)file_agrees(session.shm, file, &seen);
    }
    atomic_raise(&client_agreed, began);
}

static void revert_written(void)
{
    if (writes_seen == session.shm->writes)
        return;
    bool taken = turn_take();
    uint32_t writes = session.shm->writes;
    bool are_done = true;
    for (const struct file *file = NULL; (file = next_mapped(file));)
        if (file->flags & (FILE_WRITTEN | FILE_EVICTED))
            are_done &= revert(file);
    if (are_done)
        writes_seen = writes;
    struct mapper *entry = mapper;
    if (entry && entry->pid == session.pid)
        entry->writes_seen = writes;
    turn_end(taken);
}

void maps_refresh(void)
{
    if (!any_mapped)
        return;
    if (mapped_count && is_check_due())
        check_mapped_files();
    revert_written();
}

void maps_on_signal(int number)
{
    (void)number;
    signals_taken++;
    if (attached() && !is_vfork_child())
        revert_written();
}

unsigned maps_signals_taken(void)
{
    return signals_taken;
}

void maps_give_up_signal(void)
{
    if (any_mapped && !is_vfork_child() && atomic_exchange(&mapper, NULL))
        mapper_remove(session.run, session.pid);
}

void maps_forked(void)
{
    const struct mapper *parent = atomic_exchange(&mapper, NULL);
    if (parent && mapped_count) {
        register_mapper(parent->pid == SYS(SYS_getppid) ? parent->files : UINT64_MAX);
        revert_written();
    } else if (!mapped_count) {
        any_mapped = false;
    }
}
