#include "shm/names.h"

#include "shm/files.h"
#include "shm/runs.h"
#include "sys/check.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* From the low end: flags, file, and the time in steps of 128 microseconds, for two years. */
enum { FLAG_BITS = 5, FILE_BITS = 20, TIME_STEP = 128 };

_Static_assert(SHM_MAX_FILES <= 1 << FILE_BITS, "a binding holds a file's id");

struct name *name_at(struct shm *shm, uint32_t id)
{
    ENTRY_WANTED(shm->names);
    return (struct name *)shm_part(shm, shm->names.offset) + id;
}

const char *name_path(struct shm *shm, uint32_t id)
{
    return shm_text(shm, name_at(shm, id)->text);
}

static _Atomic uint32_t *bucket_of(struct shm *shm, uint64_t hash)
{
    return (_Atomic uint32_t *)shm_part(shm, shm->name_index) + (hash & (shm->buckets - 1));
}

static uint32_t search(struct shm *shm, uint32_t id, uint64_t hash, const char *path)
{
    while (id && (name_at(shm, id)->hash != hash || strcmp(name_path(shm, id), path) != 0))
        id = name_at(shm, id)->next;
    return id;
}

uint32_t name_find(struct shm *shm, const struct run *run, const char *path)
{
    uint64_t hash = hash_text(path, strlen(path)) ^ run->view;
    return search(shm, *bucket_of(shm, hash), hash, path);
}

uint32_t name_add(struct shm *shm, const struct run *run, const char *path)
{
    size_t length = strlen(path);
    uint64_t hash = hash_text(path, length) ^ run->view;
    _Atomic uint32_t *bucket = bucket_of(shm, hash);
    uint32_t head = *bucket;
    uint32_t found = search(shm, head, hash, path);
    if (found || length >= SHORT_PATH_MAX)
        return found;

    uint32_t id = (uint32_t)region_take(&shm->names, 1);
    uint32_t text = id ? shm_add_text(shm, path, length) : 0;
    if (!text)
        return 0;
    struct name *name = name_at(shm, id);
    name->text = text;
    name->hash = hash;
    ENTRY_FILLED(shm->names);
    name->next = head;
    while (!atomic_compare_exchange_weak(bucket, &head, id)) {
        found = search(shm, head, hash, path);
        if (found)
            return found;
        name->next = head;
    }
    return id;
}

static struct binding unpack(uint64_t word)
{
    return (struct binding){
        .checked = (word >> (FLAG_BITS + FILE_BITS)) * TIME_STEP,
        .file = (uint32_t)(word >> FLAG_BITS) & ((1U << FILE_BITS) - 1),
        .flags = (uint32_t)word & ((1U << FLAG_BITS) - 1),
    };
}

struct binding name_binding(struct shm *shm, uint32_t id)
{
    return unpack(name_at(shm, id)->binding);
}

void name_bind(struct shm *shm, uint32_t id, struct binding binding)
{
    uint64_t word = (binding.checked / TIME_STEP) << (FLAG_BITS + FILE_BITS) |
                    (uint64_t)binding.file << FLAG_BITS | binding.flags;
    _Atomic uint64_t *cell = &name_at(shm, id)->binding;
    uint64_t old = *cell;
    while (unpack(old).checked <= binding.checked &&
           !atomic_compare_exchange_weak(cell, &old, word))
        continue;
}

bool name_renew(struct shm *shm, const struct run *run, uint32_t id, struct binding binding,
                bool may_open)
{
    struct attrs seen;
    struct file *file = file_at(shm, binding.file);
    binding.checked = shm_begin_check(shm);
    int status = attrs_check(run_device_traits(run, file->attrs.id.dev), name_path(shm, id),
                             binding.flags & NAME_IS_LINK, may_open, &seen);
    bool holds = status == 0 && same_inode(seen.id, file->attrs.id) &&
                 file_confirm(shm, file, &seen, binding.checked);
    name_bind(shm, id, holds ? binding : (struct binding){.checked = binding.checked});
    if (status == -ENOENT)
        name_note_missing(shm, run, id);
    return holds;
}

void name_note_missing(struct shm *shm, const struct run *run, uint32_t id)
{
    char path[SHORT_PATH_MAX];
    struct attrs attrs;
    const char *name = name_path(shm, id);
    memcpy(path, name, strlen(name) + 1);
    shm->has_missing_names = true;
    while (id) {
        name_bind(shm, id, (struct binding){.checked = shm_now(shm), .flags = NAME_MISSING});
        *strrchr(path, '/') = '\0';
        bool is_missing = *path && attrs_get(AT_FDCWD, path, STATX_CACHED, &attrs) == -ENOENT;
        id = is_missing ? name_add(shm, run, path) : 0;
    }
}

void name_drop_negative_dentry(struct shm *shm, uint32_t id)
{
    uint64_t began = shm_now(shm);
    negative_dentry_drop(name_path(shm, id));
    name_bind(shm, id, (struct binding){.checked = began});
}
