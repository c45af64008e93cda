#include "shm/files.h"

#include "shm/frozen.h"
#include "shm/runs.h"
#include "sys/raw.h"

#include <string.h>

struct file *file_at(struct shm *shm, uint32_t id)
{
    ENTRY_WANTED(shm->files);
    return id ? (struct file *)shm_part(shm, shm->files.offset) + id : NULL;
}

uint32_t file_id(struct shm *shm, const struct file *file)
{
    return file ? (uint32_t)(file - (struct file *)shm_part(shm, shm->files.offset)) : 0;
}

static _Atomic uint32_t *bucket_of(struct shm *shm, uint64_t index, uint64_t hash)
{
    return (_Atomic uint32_t *)shm_part(shm, index) + (hash & (shm->buckets - 1));
}

static bool same_key(struct key a, struct key b)
{
    return a.high == b.high && a.low == b.low;
}

struct file *file_next_of_inode(struct shm *shm, struct inode_id id, const struct file *after)
{
    struct file *file = file_at(shm, after ? after->next_by_inode
                                           : *bucket_of(shm, shm->inode_index, hash_inode(id)));
    while (file && !same_inode(file->attrs.id, id))
        file = file_at(shm, file->next_by_inode);
    return file;
}

struct file *file_next_of_key(struct shm *shm, struct key key, const struct file *after)
{
    struct file *file =
        file_at(shm, after ? after->next_by_key : *bucket_of(shm, shm->key_index, key.low));
    while (file && !same_key(file->key, key))
        file = file_at(shm, file->next_by_key);
    return file;
}

static struct file *find_living(struct shm *shm, uint32_t first, const struct attrs *attrs,
                                struct key key)
{
    for (struct file *file = file_at(shm, first); file; file = file_at(shm, file->next_by_key))
        if (!file->dead && same_key(file->key, key) && attrs_same_version(&file->attrs, attrs))
            return file;
    return NULL;
}

struct file *file_add(struct shm *shm, const struct attrs *attrs, struct key key, const char *path,
                      uint32_t likely_text, uint64_t only_since)
{
    _Atomic uint32_t *by_key = bucket_of(shm, shm->key_index, key.low);
    uint32_t head = *by_key;
    struct file *found = find_living(shm, head, attrs, key);
    if (found)
        return found;

    uint32_t id = (uint32_t)region_take(&shm->files, 1);
    if (!id)
        return NULL;
    uint32_t text = likely_text && strcmp(shm_text(shm, likely_text), path) == 0
                        ? likely_text
                        : shm_add_text(shm, path, strlen(path));
    if (!text)
        return NULL;
    struct file *file = file_at(shm, id);
    file->attrs = *attrs;
    file->key = key;
    file->path = text;
    file->only_since = only_since;
    ENTRY_FILLED(shm->files);

    /* Writers must be able to find it by inode before anyone else can find it by key. */
    _Atomic uint32_t *by_inode = bucket_of(shm, shm->inode_index, hash_inode(attrs->id));
    uint32_t next = *by_inode;
    do
        file->next_by_inode = next;
    while (!atomic_compare_exchange_weak(by_inode, &next, id));

    file->next_by_key = head;
    while (!atomic_compare_exchange_weak(by_key, &head, id)) {
        found = find_living(shm, head, attrs, key);
        if (found) {
            file->dead = true;
            return found;
        }
        file->next_by_key = head;
    }
    return file;
}

void file_kill(struct shm *shm, struct file *file)
{
    if (!atomic_exchange(&file->dead, true))
        waitq_wake(shm, file_id(shm, file));
}

bool file_admits(struct shm *shm, struct file *file, const struct run *run)
{
    if (file->only_since && file->only_since < run->started &&
        !(file->vouched > run->started && frozen_dir_of(shm, run, shm_text(shm, file->path))))
        file_kill(shm, file);
    return !file->dead;
}

void files_kill_inode(struct shm *shm, struct inode_id id)
{
    for (struct file *file = NULL; (file = file_next_of_inode(shm, id, file));)
        file_kill(shm, file);
}

void files_kill_written(struct shm *shm, struct inode_id id)
{
    bool is_news = false;
    for (struct file *file = NULL; (file = file_next_of_inode(shm, id, file));) {
        is_news |= !(atomic_fetch_or(&file->flags, FILE_WRITTEN) & FILE_WRITTEN);
        file_kill(shm, file);
    }
    if (is_news)
        shm->writes++;
}

bool file_agrees(struct shm *shm, struct file *file, const struct attrs *seen)
{
    if (attrs_same_version(&file->attrs, seen))
        return !file->dead;
    if (same_inode(seen->id, file->attrs.id) && !attrs_same_bytes(&file->attrs, seen) &&
        !(atomic_fetch_or(&file->flags, FILE_WRITTEN) & FILE_WRITTEN))
        shm->writes++;
    file_kill(shm, file);
    return false;
}

bool file_confirm(struct shm *shm, struct file *file, const struct attrs *seen, uint64_t when)
{
    bool agrees = file_agrees(shm, file, seen);
    if (agrees)
        atomic_raise(&file->checked, when);
    return agrees;
}

bool file_has_all_commits(const struct file *file, int fd)
{
    uint32_t commits = 0;
    return SYS(SYS_pread64, fd, &commits, sizeof commits, 24) == sizeof commits &&
           commits == file->commits;
}

bool check_counts(struct shm *shm, const struct run *run, uint64_t checked, uint64_t lease)
{
    uint64_t now = shm_now(shm);
    return checked > run->started && checked > run->epoch && checked > shm->epoch &&
           checked <= now && now - checked < lease;
}

_Atomic uint8_t *file_blocks(struct shm *shm, const struct file *file)
{
    return shm_part(shm, shm->blocks.offset + file->blocks);
}

bool block_on_its_way(struct shm *shm, uint8_t block, uint64_t now)
{
    return block != BLOCK_ABSENT && block != BLOCK_PRESENT &&
           run_has_helper(&shm->runs[block - 1], now);
}
