#include "shm/names.h"

#include "shm/files.h"
#include "shm/runs.h"
#include "sys/check.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

enum { PIECE_BYTES = 27, PIECE_WORDS = 4 };

/* The body of an entry. A path's first piece holds the run's view. */
union piece {
    struct {
        handle_t parent; /* 0 in the first piece */
        uint8_t size;
        char bytes[PIECE_BYTES]; /* padded with zeros */
    };
    uint64_t words[PIECE_WORDS];
};

_Static_assert(sizeof(union piece) == PIECE_WORDS * sizeof(uint64_t), "a piece has no padding");

/* The pieces that others build on outlast those others, since forgetting one loses them all. */
enum { OWN_CREDIT = 1, SHARED_CREDIT = 2 };

/* The state is the time of the last use, above the short id of the checker. That time is 0 for
 * "never", or else 1 + the second, modulo USE_PERIOD. */
enum { USE_SHIFT = RUN_SHORT_ID_BITS, USE_PERIOD = (1 << (ENTRY_STATE_BITS - USE_SHIFT)) - 1 };

/* A binding takes two cells: the time of the check, and its target, which is the flags above the
 * file. Each ends in a serial number, and they count only if the two agree. A new target first gets
 * the next serial in the time's cell. */
enum { CELL_TIME, CELL_TARGET, CELL_COUNT };
enum { SERIAL_BITS = 8, SERIAL_MASK = (1 << SERIAL_BITS) - 1, TIME_STEP = 128, READ_TRIES = 64 };

enum { NEGATIVE_DENTRY_LASTS = 65 * SECOND };

/* Each lookup hashes several pieces in a row, so a piece's words are mixed side by side. */
static uint64_t fold(uint64_t a, uint64_t b)
{
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t hash_piece(const uint64_t *body, unsigned index)
{
    (void)index;
    return hash_mix(
        fold(body[0] + UINT64_C(0x9e3779b97f4a7c15), body[1] + UINT64_C(0xc2b2ae3d27d4eb4f)),
        fold(body[2] + UINT64_C(0xd6e8feb86659fd93), body[3] + UINT64_C(0xa0761d6478bd642f)));
}

static bool is_same_piece(struct entry entry, const uint64_t *a, const uint64_t *b)
{
    (void)entry;
    return memcmp(a, b, sizeof(union piece)) == 0;
}

static struct binding binding_in(struct entry entry)
{
    uint64_t time = 0, target = 0;
    for (int try = 0; try < READ_TRIES && entry_cell(entry, CELL_TIME, &time) &&
                      entry_cell(entry, CELL_TARGET, &target);
         try++)
        if ((time & SERIAL_MASK) == (target & SERIAL_MASK))
            return (struct binding){(time >> SERIAL_BITS) * TIME_STEP,
                                    (handle_t)(target >> SERIAL_BITS),
                                    (uint32_t)(target >> SERIAL_BITS >> 32)};
    return (struct binding){0};
}

/* Copies the pieces of a chain to the end of `out`, all but the first, which is left in `piece`. It
 * notes their use. Returns how many bytes of `out` are left, or -1 if a piece has been forgotten.
 */
static long read_chain(struct shm *shm, handle_t last, unsigned credit, char *out, size_t size,
                       union piece *piece)
{
    struct entry entry;
    for (handle_t at = last; table_read(shm, &names_table, at, credit, &entry, piece->words);
         at = piece->parent) {
        SHM_ASSERT(piece->size > 0 && piece->size <= PIECE_BYTES);
        if (!piece->parent)
            return (long)size;
        if (piece->size > size)
            break;
        size -= piece->size;
        if (piece->size == PIECE_BYTES) /* most are, and such a copy is no call */
            memcpy(out + size, piece->bytes, PIECE_BYTES);
        else
            memcpy(out + size, piece->bytes, piece->size);
    }
    /* What is left of it must not be kept in use by those who try to read it. */
    if (table_entry(shm, &names_table, last, &entry))
        table_forget(shm, &names_table, entry);
    return -1;
}

/* Saves all pieces of a name until the clock hand has come round to its last one. */
static void keep_chain(struct shm *shm, handle_t name)
{
    union piece piece = {.parent = name};
    for (struct entry entry;
         table_read(shm, &names_table, piece.parent, SHARED_CREDIT, &entry, piece.words);)
        continue;
}

static enum worth worth_of_name(struct shm *shm, struct entry entry)
{
    struct binding binding = binding_in(entry);
    if (!(binding.flags & NAME_MISSING) || shm_now(shm) > binding.checked + NEGATIVE_DENTRY_LASTS)
        return WORTH_USUAL;
    keep_chain(shm, entry_handle(entry));
    return WORTH_KEEPING;
}

const struct table_kind names_table = {
    TABLE_NAMES, CELL_COUNT, PIECE_WORDS, 1, hash_piece, is_same_piece, worth_of_name, NULL,
};

/* Follows `size` bytes from `*last`, which becomes their last piece. Pieces that are missing are
 * made if `adds`, and then start with no credit, so a name that is used once is soon forgotten. */
static bool extend(struct shm *shm, handle_t *last, const void *bytes, size_t size, bool adds,
                   unsigned credit)
{
    for (size_t done = 0; done < size; done += PIECE_BYTES) {
        struct entry entry;
        union piece piece = {.words = {0}};
        piece.parent = *last;
        piece.size = (uint8_t)min_u64(size - done, PIECE_BYTES);
        memcpy(piece.bytes, (const char *)bytes + done, piece.size);
        if (table_find(shm, &names_table, piece.words, &entry))
            entry_touch(entry, credit);
        else if (!adds || !table_add(shm, &names_table, piece.words, 0, &entry))
            return false;
        *last = entry_handle(entry);
    }
    return true;
}

static handle_t follow_path(struct shm *shm, const struct run *run, const char *path, bool adds)
{
    handle_t name = 0;
    const char *base = strrchr(path, '/');
    if (!base || strlen(path) >= SHORT_PATH_MAX)
        return 0;
    bool is_there =
        extend(shm, &name, &run->config.view, sizeof run->config.view, adds, SHARED_CREDIT) &&
        extend(shm, &name, path, (size_t)(base - path), adds, SHARED_CREDIT) &&
        extend(shm, &name, base, strlen(base), adds, OWN_CREDIT);
    return is_there ? name : 0;
}

handle_t name_find(struct shm *shm, const struct run *run, const char *path)
{
    return follow_path(shm, run, path, false);
}

handle_t name_add(struct shm *shm, const struct run *run, const char *path)
{
    return follow_path(shm, run, path, true);
}

bool name_exists(struct shm *shm, handle_t name)
{
    return table_entry(shm, &names_table, name, &(struct entry){0});
}

bool name_path(struct shm *shm, const struct run *run, handle_t name,
               char out[static SHORT_PATH_MAX])
{
    union piece first;
    long start = read_chain(shm, name, OWN_CREDIT, out, SHORT_PATH_MAX - 1, &first);
    bool is_there = start >= 0 && start < SHORT_PATH_MAX - 1 &&
                    first.size == sizeof run->config.view &&
                    (!run || memcmp(first.bytes, &run->config.view, first.size) == 0);
    size_t size = is_there ? (size_t)(SHORT_PATH_MAX - 1 - start) : 0;
    memmove(out, out + SHORT_PATH_MAX - 1 - size, size);
    out[size] = '\0';
    return is_there;
}

handle_t text_add(struct shm *shm, const void *bytes, size_t size)
{
    SHM_ASSERT(size >= PIECE_BYTES);
    handle_t text = 0;
    return extend(shm, &text, bytes, size, true, SHARED_CREDIT) ? text : 0;
}

bool text_read(struct shm *shm, handle_t text, void *out, size_t size)
{
    union piece first;
    bool is_there = read_chain(shm, text, SHARED_CREDIT, out, size, &first) == PIECE_BYTES &&
                    first.size == PIECE_BYTES;
    if (is_there)
        memcpy(out, first.bytes, PIECE_BYTES);
    return is_there;
}

struct binding name_binding(struct shm *shm, handle_t name)
{
    struct entry entry;
    return table_entry(shm, &names_table, name, &entry) ? binding_in(entry) : (struct binding){0};
}

void name_bind(struct shm *shm, handle_t name, struct binding binding)
{
    SHM_ASSERT(binding.flags <= UINT8_MAX);
    struct entry entry;
    uint64_t time = binding.checked / TIME_STEP << SERIAL_BITS;
    uint64_t target = ((uint64_t)binding.flags << 32 | binding.file) << SERIAL_BITS;
    uint64_t old_time, old_target, serial;
    if (!table_entry(shm, &names_table, name, &entry))
        return;
    do {
        if (!entry_cell(entry, CELL_TIME, &old_time) ||
            !entry_cell(entry, CELL_TARGET, &old_target) || old_time > (time | SERIAL_MASK))
            return;
        serial = old_time & SERIAL_MASK;
        if (old_target != (target | serial))
            serial = (serial + 1) & SERIAL_MASK;
    } while (!entry_swap_cell(entry, CELL_TIME, old_time, time | serial));
    /* It stops once a later check has taken another serial. */
    while (entry_cell(entry, CELL_TARGET, &old_target) && old_target != (target | serial) &&
           entry_cell(entry, CELL_TIME, &old_time) && (old_time & SERIAL_MASK) == serial &&
           !entry_swap_cell(entry, CELL_TARGET, old_target, target | serial))
        continue;
}

bool name_renew(struct shm *shm, const struct run *run, handle_t name, struct binding binding,
                bool may_open)
{
    char path[SHORT_PATH_MAX];
    struct attrs seen;
    struct file file;
    binding.checked = shm_begin_check(shm);
    int status = name_path(shm, run, name, path) && file_load(shm, binding.file, &file)
                     ? attrs_check(run_device_traits(run, file.attrs.id.dev), path,
                                   binding.flags & NAME_IS_LINK, may_open, &seen)
                     : -ESTALE;
    bool holds = status == 0 && same_inode(seen.id, file.attrs.id) &&
                 file_confirm(&file, &seen, binding.checked);
    name_bind(shm, name, holds ? binding : (struct binding){.checked = binding.checked});
    if (status == -ENOENT)
        name_note_missing(shm, run, path);
    return holds;
}

/* Replaces some bits of a name's state, and returns the old state, which is 0 if it is gone. */
static uint64_t change_state(struct shm *shm, handle_t name, uint64_t mask, uint64_t bits)
{
    struct entry entry;
    return table_entry(shm, &names_table, name, &entry) ? entry_change_state(entry, mask, bits, 0)
                                                        : 0;
}

static uint64_t state_of(struct shm *shm, handle_t name)
{
    return change_state(shm, name, 0, 0);
}

bool name_note_use(struct shm *shm, handle_t name)
{
    uint64_t use = 1 + shm_now(shm) / SECOND % USE_PERIOD;
    return change_state(shm, name, (uint64_t)USE_PERIOD << USE_SHIFT, use << USE_SHIFT) >>
               USE_SHIFT ==
           0;
}

bool name_was_used_after(struct shm *shm, handle_t name, usec_t time)
{
    uint64_t use = state_of(shm, name) >> USE_SHIFT;
    uint64_t second = shm_now(shm) / SECOND;
    uint64_t age = (second + USE_PERIOD - (use - 1)) % USE_PERIOD;
    return use && second > age + time / SECOND;
}

struct run *name_checker(struct shm *shm, handle_t name)
{
    return run_by_short_id(shm, run_short_id((uint32_t)state_of(shm, name)));
}

void name_begin_check(struct shm *shm, handle_t name, const struct run *run)
{
    (void)change_state(shm, name, run_short_id(UINT32_MAX), run_short_id(run->id));
}

void name_end_check(struct shm *shm, handle_t name)
{
    (void)change_state(shm, name, run_short_id(UINT32_MAX), 0);
    waitq_wake(shm, name);
}

void name_note_missing(struct shm *shm, const struct run *run, const char *path)
{
    char missing[SHORT_PATH_MAX];
    struct attrs attrs;
    handle_t name = name_add(shm, run, path);
    if (!name)
        return;
    memcpy(missing, path, strlen(path) + 1);
    shm->has_missing_names = true;
    while (name) {
        name_bind(shm, name, (struct binding){.checked = shm_now(shm), .flags = NAME_MISSING});
        keep_chain(shm, name);
        *strrchr(missing, '/') = '\0';
        bool is_missing = *missing && attrs_get(AT_FDCWD, missing, STATX_CACHED, &attrs) == -ENOENT;
        name = is_missing ? name_add(shm, run, missing) : 0;
    }
}

void name_drop_negative_dentry(struct shm *shm, const struct run *run, const char *path)
{
    handle_t name = name_find(shm, run, path);
    if (!(name_binding(shm, name).flags & NAME_MISSING))
        return;
    usec_t began = shm_now(shm);
    negative_dentry_drop(path);
    name_bind(shm, name, (struct binding){.checked = began});
}
