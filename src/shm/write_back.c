#include "shm/write_back.h"

#include "shm/shm.h"
#include "sys/numbers.h"
#include "sys/raw.h"

#include <errno.h>
#include <linux/futex.h>

enum { LIFE_POLL = 100 * MILLISECOND, CALL_TIMEOUT = 10 * SECOND };

const struct write_back_dir *write_back_dir_of(const struct write_back *shared, const char *path)
{
    for (uint32_t i = 0; i < shared->dir_count; i++)
        if (path_below(path, shared->dirs[i].path))
            return &shared->dirs[i];
    return NULL;
}

bool write_back_has_device(const struct write_back *shared, uint64_t dev)
{
    for (uint32_t i = 0; i < shared->dir_count; i++)
        if (shared->dirs[i].attrs.id.dev == dev)
            return true;
    return false;
}

/* The kernel clears the owner's id in a robust mutex when that thread ends. */
bool write_back_is_alive(const struct write_back *shared)
{
    return __atomic_load_n(&shared->life.__data.__lock, __ATOMIC_SEQ_CST) & FUTEX_TID_MASK;
}

void write_back_wake(struct write_back *shared)
{
    shared->wakeup++;
    futex_wake(&shared->wakeup);
}

int write_back_await(struct write_back *shared, struct drains *drains)
{
    uint32_t wanted = ++drains->wanted;
    write_back_wake(shared);
    for (uint32_t done; (int32_t)((done = drains->done) - wanted) < 0;) {
        if (!write_back_is_alive(shared))
            return shared->pending ? -EIO : 0;
        (void)futex_wait(&drains->done, done, LIFE_POLL);
    }
    return shared->error;
}

enum { LOG_PROBES = 8 };

/* It is never 0, which marks a free cell. */
static uint64_t log_key(struct inode_id id)
{
    return hash_mix(hash_mix(0, id.dev), id.ino) | UINT64_C(1) << 63;
}

void write_back_add_log(struct write_back *shared, struct inode_id id)
{
    uint64_t key = log_key(id);
    for (uint64_t probe = 0; probe < LOG_PROBES; probe++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&shared->logs[(key + probe) % LOG_CELLS], &found, key) ||
            found == key)
            return;
    }
}

bool write_back_is_log(const struct write_back *shared, struct inode_id id)
{
    uint64_t key = log_key(id);
    for (uint64_t probe = 0; probe < LOG_PROBES; probe++)
        if (shared->logs[(key + probe) % LOG_CELLS] == key)
            return true;
    return false;
}

void write_back_note_logs(struct write_back *shared, const struct attrs *output,
                          const struct attrs *errors)
{
    bool is_channel = S_ISFIFO(output->mode) || S_ISSOCK(output->mode);
    if (!is_channel)
        write_back_add_log(shared, output->id);
    if (!is_channel || !same_inode(output->id, errors->id))
        write_back_add_log(shared, errors->id);
}

void open_file_await_calls(const struct open_file *file)
{
    for (usec_t waited = 0; file->calls && waited < CALL_TIMEOUT; waited += MILLISECOND) {
        struct timespec moment = usec_to_timespec(MILLISECOND);
        (void)SYS(SYS_nanosleep, &moment, NULL);
    }
}

void own_path_add(struct write_back *shared, const char *path)
{
    uint64_t hash = hash_text(path, strlen(path));
    shared->own_paths[hash % PATH_CELLS] = hash;
}

void own_path_remove(struct write_back *shared, const char *path)
{
    shared->own_paths[hash_text(path, strlen(path)) % PATH_CELLS] = 0;
}

bool path_is_own(const struct write_back *shared, const char *path, size_t length)
{
    uint64_t hash = hash_text(path, length);
    return shared->own_paths[hash % PATH_CELLS] == hash;
}

static size_t set_of(uint64_t ino)
{
    return hash_mix(0, ino) % IDENTITY_SETS;
}

/* Returns the inode's place in its set, or IDENTITY_WAYS. */
static size_t way_of(const struct write_back *shared, uint64_t ino)
{
    size_t way = 0;
    while (way < IDENTITY_WAYS && shared->identities[set_of(ino)][way].ino != ino)
        way++;
    return way;
}

void identity_add(struct write_back *shared, const struct attrs *real, const struct attrs *shown)
{
    static uint8_t next_way[IDENTITY_SETS];
    size_t set = set_of(real->id.ino), way = way_of(shared, real->id.ino);
    struct identity *identity =
        &shared->identities[set][way < IDENTITY_WAYS ? way : next_way[set]++ % IDENTITY_WAYS];
    if (way == IDENTITY_WAYS)
        identity->ino = 0;
    identity->shown_ino = shown->id.ino;
    identity->mtime = nanoseconds_of(real->mtime);
    identity->shown_ctime = nanoseconds_of(shown->ctime);
    identity->ino = real->id.ino;
}

bool identity_apply(const struct write_back *shared, struct attrs *attrs)
{
    uint64_t ino = attrs->id.ino;
    size_t way = way_of(shared, ino);
    if (!ino || way == IDENTITY_WAYS || !write_back_has_device(shared, attrs->id.dev))
        return false;
    const struct identity *identity = &shared->identities[set_of(ino)][way];
    uint64_t shown_ino = identity->shown_ino;
    int64_t ctime = identity->mtime == nanoseconds_of(attrs->mtime) ? identity->shown_ctime : 0;
    if (identity->ino != ino)
        return false;
    attrs->id.ino = shown_ino;
    attrs->ctime = ctime ? file_time_at(ctime) : attrs->ctime;
    return true;
}

void identity_note_change(struct write_back *shared, uint64_t ino)
{
    size_t way = way_of(shared, ino);
    if (way < IDENTITY_WAYS)
        shared->identities[set_of(ino)][way].shown_ctime = 0;
}
