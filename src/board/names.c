#include "board/names.h"

#include "board/check.h"
#include "board/files.h"
#include "board/runs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* From the low end: flags, file, and the time in steps of 128 microseconds, for two years. */
enum { FLAG_BITS = 5, FILE_BITS = 20, TIME_STEP = 128 };

_Static_assert(BOARD_MAX_FILES <= 1 << FILE_BITS, "a binding holds a file's id");

struct name *name_at(struct board *board, uint32_t id)
{
    ENTRY_WANTED(board->names);
    return (struct name *)board_part(board, board->names.offset) + id;
}

const char *name_path(struct board *board, uint32_t id)
{
    return board_text(board, name_at(board, id)->text);
}

static _Atomic uint32_t *bucket_of(struct board *board, uint64_t hash)
{
    return (_Atomic uint32_t *)board_part(board, board->name_index) + (hash & (board->buckets - 1));
}

static uint32_t search(struct board *board, uint32_t id, uint64_t hash, const char *path)
{
    while (id && (name_at(board, id)->hash != hash || strcmp(name_path(board, id), path) != 0))
        id = name_at(board, id)->next;
    return id;
}

uint32_t name_find(struct board *board, const struct run *run, const char *path)
{
    uint64_t hash = hash_text(path, strlen(path)) ^ run->view;
    return search(board, *bucket_of(board, hash), hash, path);
}

uint32_t name_add(struct board *board, const struct run *run, const char *path)
{
    size_t length = strlen(path);
    uint64_t hash = hash_text(path, length) ^ run->view;
    _Atomic uint32_t *bucket = bucket_of(board, hash);
    uint32_t head = *bucket;
    uint32_t found = search(board, head, hash, path);
    if (found || length >= BOARD_PATH_MAX)
        return found;

    uint32_t id = (uint32_t)region_take(&board->names, 1);
    uint32_t text = id ? board_add_text(board, path, length) : 0;
    if (!text)
        return 0;
    struct name *name = name_at(board, id);
    name->text = text;
    name->hash = hash;
    ENTRY_FILLED(board->names);
    name->next = head;
    while (!atomic_compare_exchange_weak(bucket, &head, id)) {
        found = search(board, head, hash, path);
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

struct binding name_binding(struct board *board, uint32_t id)
{
    return unpack(name_at(board, id)->binding);
}

void name_bind(struct board *board, uint32_t id, struct binding binding)
{
    uint64_t word = (binding.checked / TIME_STEP) << (FLAG_BITS + FILE_BITS) |
                    (uint64_t)binding.file << FLAG_BITS | binding.flags;
    _Atomic uint64_t *cell = &name_at(board, id)->binding;
    uint64_t old = *cell;
    while (unpack(old).checked <= binding.checked &&
           !atomic_compare_exchange_weak(cell, &old, word))
        continue;
}

bool name_renew(struct board *board, const struct run *run, uint32_t id, struct binding binding,
                bool may_open)
{
    struct attrs seen;
    struct file *file = file_at(board, binding.file);
    binding.checked = board_begin_check(board);
    int status = attrs_check(run_device_traits(run, file->attrs.id.dev), name_path(board, id),
                             binding.flags & NAME_IS_LINK, may_open, &seen);
    bool holds = status == 0 && same_inode(seen.id, file->attrs.id) &&
                 file_confirm(board, file, &seen, binding.checked);
    name_bind(board, id, holds ? binding : (struct binding){.checked = binding.checked});
    if (status == -ENOENT)
        name_note_lack(board, run, id);
    return holds;
}

void name_note_lack(struct board *board, const struct run *run, uint32_t id)
{
    char path[BOARD_PATH_MAX];
    struct attrs attrs;
    const char *name = name_path(board, id);
    memcpy(path, name, strlen(name) + 1);
    board->has_missing_names = true;
    while (id) {
        name_bind(board, id, (struct binding){.checked = board_now(board), .flags = NAME_MISSING});
        *strrchr(path, '/') = '\0';
        bool is_missing = *path && attrs_get(AT_FDCWD, path, STATX_CACHED, &attrs) == -ENOENT;
        id = is_missing ? name_add(board, run, path) : 0;
    }
}

void name_forget_lack(struct board *board, uint32_t id)
{
    uint64_t began = board_now(board);
    forget_lack(name_path(board, id));
    name_bind(board, id, (struct binding){.checked = began});
}
