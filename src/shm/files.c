#include "shm/files.h"

#include "shm/frozen.h"
#include "shm/mappers.h"
#include "shm/names.h"
#include "shm/runs.h"

#include <string.h>

/* The state of an entry is, from its low end: the flags, the copy's state and the keeper. */
enum { STATE_SHIFT = 16, KEEPER_SHIFT = STATE_SHIFT + 3, FLAGS_MASK = (1 << STATE_SHIFT) - 1 };
enum { STATE_MASK = 7 << STATE_SHIFT, FORGOTTEN = FILE_DEAD | FILE_EVICTED };

_Static_assert(KEEPER_SHIFT + RUN_SHORT_ID_BITS <= (int)ENTRY_STATE_BITS, "the keeper fits");

/* CELL_CONTENT is a database's change counter, above the bits of the file's first blocks. */
enum { CELL_CHECKED, CELL_VOUCHED, CELL_COPY, CELL_CONTENT, CELL_COUNT };

enum { BY_INODE, BY_KEY };
enum { DEV_HASH_MASK = (1 << 12) - 1, LANE_LINKS = 2, MOST_LANE_BITS = 15 };
enum { ATIME, BTIME, CTIME, MTIME, TIME_COUNT };

/* The attributes that many files have in common. They are stored once, with text_add. */
struct common_attrs {
    uint64_t dev, mnt_id, attributes, attributes_mask;
    uint32_t mask, blksize, uid, gid, mode, nlink;
    uint32_t high_seconds[TIME_COUNT];
};

/* The body of an entry. With its header and cells it fills two cache lines. */
union record {
    struct {
        uint64_t ino, size, blocks;
        uint64_t only_since : 48, dev_hash : 12, lane_bits : 4;
        struct key key;
        struct {
            uint32_t low_seconds, nanoseconds;
        } times[TIME_COUNT];
        handle_t path, common;
    };
    uint64_t words[ENTRY_BODY_MAX];
};

_Static_assert(sizeof(union record) == ENTRY_BODY_MAX * sizeof(uint64_t), "it has no padding");

static unsigned hash_dev(uint64_t dev)
{
    return hash_mix(0, dev) & DEV_HASH_MASK;
}

/* Each hard link has a record of its own, and the two buckets of one hash hold only a few. So the
 * records of an inode with many links are spread, by their keys, over 2^lane_bits hashes: its
 * lanes. */
static unsigned lane_bits_for(uint32_t links)
{
    unsigned bits = 0;
    while (bits < MOST_LANE_BITS && links > (uint32_t)LANE_LINKS << bits)
        bits++;
    return bits;
}

static uint64_t hash_lane(const union record *record, uint64_t lane)
{
    return hash_mix(hash_mix(lane, record->dev_hash), record->ino);
}

/* The last lane that this inode, or one with a like number, has had. It is raised before a record
 * is added. */
static _Atomic uint64_t *lanes_of(struct shm *shm, const union record *record)
{
    return &shm->last_lanes[record->ino % SHM_LANE_HINTS];
}

static union record record_in(const uint64_t *body)
{
    union record record;
    memcpy(record.words, body, sizeof record);
    return record;
}

static uint64_t hash_record(const uint64_t *body, unsigned index)
{
    union record record = record_in(body);
    uint64_t lane = record.key.low >> 32 & ((1U << record.lane_bits) - 1);
    return index == BY_KEY ? record.key.low : hash_lane(&record, lane);
}

static bool same_key(struct key a, struct key b)
{
    return a.high == b.high && a.low == b.low;
}

/* The key covers the path, the size and the times of change. */
static bool is_same_record(struct entry entry, const uint64_t *a, const uint64_t *b)
{
    union record left = record_in(a), right = record_in(b);
    uint64_t state;
    return same_key(left.key, right.key) && left.ino == right.ino && left.size == right.size &&
           left.dev_hash == right.dev_hash &&
           memcmp(&left.times[CTIME], &right.times[CTIME], 2 * sizeof *left.times) == 0 &&
           entry_state(entry, &state) && !(state & FILE_DEAD);
}

static enum worth worth_of_record(struct shm *shm, struct entry entry)
{
    (void)shm;
    uint64_t state;
    return entry_state(entry, &state) && state & FILE_DEAD ? WORTH_NOTHING : WORTH_USUAL;
}

/* A writer finds the maps of a copy through its record, so they must go before the record does. */
static bool may_forget_record(struct shm *shm, struct entry entry, uint64_t state)
{
    struct file file = {.shm = shm, .entry = entry, .id = entry_handle(entry)};
    union record record;
    if (state & FILE_MAPPED && entry_body(entry, &files_table, record.words)) {
        file.attrs.id.ino = record.ino;
        (void)file_set_flags(&file, FORGOTTEN);
        mappers_alert_file(&file);
    }
    return !(state & FILE_MAPPED);
}

const struct table_kind files_table = {
    TABLE_FILES, CELL_COUNT,     ENTRY_BODY_MAX,  2,
    hash_record, is_same_record, worth_of_record, may_forget_record,
};

static struct file_time *time_in(struct attrs *attrs, size_t which)
{
    struct file_time *times[] = {&attrs->atime, &attrs->btime, &attrs->ctime, &attrs->mtime};
    return times[which];
}

/* Fills in `out`. False if the common attributes have been forgotten, which kills the record. */
static bool unpack(struct shm *shm, struct entry entry, const union record *record,
                   struct file *out)
{
    struct common_attrs common;
    bool is_complete = text_read(shm, record->common, &common, sizeof common);
    if (!is_complete)
        common = (struct common_attrs){0};
    *out = (struct file){shm,
                         entry,
                         entry_handle(entry),
                         record->path,
                         {.id = {common.dev, record->ino},
                          .size = record->size,
                          .blocks = record->blocks,
                          .attributes = common.attributes,
                          .attributes_mask = common.attributes_mask,
                          .mnt_id = common.mnt_id,
                          .mode = common.mode,
                          .nlink = common.nlink,
                          .uid = common.uid,
                          .gid = common.gid,
                          .blksize = common.blksize,
                          .mask = common.mask},
                         record->key,
                         record->only_since,
                         0};
    for (size_t i = 0; i < TIME_COUNT; i++) {
        uint64_t seconds = (uint64_t)common.high_seconds[i] << 32 | record->times[i].low_seconds;
        time_in(&out->attrs, i)->sec = (int64_t)seconds;
        time_in(&out->attrs, i)->nsec = record->times[i].nanoseconds;
    }
    if (!is_complete)
        file_kill(out);
    return is_complete;
}

static struct file *load(struct shm *shm, struct entry entry, struct file *out)
{
    union record record;
    return entry_body(entry, &files_table, record.words) && unpack(shm, entry, &record, out) ? out
                                                                                             : NULL;
}

struct file *file_load(struct shm *shm, handle_t id, struct file *out)
{
    struct entry entry;
    union record record;
    return table_read(shm, &files_table, id, 1, &entry, record.words) &&
                   unpack(shm, entry, &record, out)
               ? out
               : NULL;
}

struct file *file_add(struct shm *shm, const struct run *run, const struct attrs *attrs,
                      struct key key, const char *path, usec_t only_since, struct file *out)
{
    enum { TRIES = 3 };
    struct attrs given = *attrs;
    struct common_attrs common = {
        given.id.dev,
        given.mnt_id,
        given.attributes,
        given.attributes_mask,
        given.mask,
        given.blksize,
        given.uid,
        given.gid,
        given.mode,
        given.nlink,
        {0},
    };
    union record record = {.ino = given.id.ino,
                           .size = given.size,
                           .blocks = given.blocks,
                           .only_since = only_since & ((UINT64_C(1) << 48) - 1),
                           .dev_hash = hash_dev(given.id.dev) & DEV_HASH_MASK,
                           .lane_bits = lane_bits_for(given.nlink) & MOST_LANE_BITS,
                           .key = key};
    for (size_t i = 0; i < TIME_COUNT; i++) {
        const struct file_time *time = time_in(&given, i);
        common.high_seconds[i] = (uint32_t)((uint64_t)time->sec >> 32);
        record.times[i].low_seconds = (uint32_t)time->sec;
        record.times[i].nanoseconds = time->nsec;
    }
    if (S_ISDIR(given.mode))
        shm->has_dirs = true;
    atomic_raise(lanes_of(shm, &record), (1U << record.lane_bits) - 1);
    record.path = name_add(shm, run, path);
    record.common = text_add(shm, &common, sizeof common);

    /* A record that is found may differ in the common attributes, or may have lost its path. */
    struct entry entry;
    for (int try = 0; try < TRIES && record.path && record.common &&
                      table_add(shm, &files_table, record.words, 0, &entry);
         try++) {
        if (!load(shm, entry, out))
            continue;
        if (attrs_same_version(&out->attrs, attrs) && name_exists(shm, out->path))
            return out;
        file_kill(out);
    }
    return NULL;
}

bool file_next_of_inode(struct shm *shm, struct inode_id id, uint32_t *cursor, struct file *out)
{
    const union record wanted = {.ino = id.ino, .dev_hash = hash_dev(id.dev) & DEV_HASH_MASK};
    struct entry entry;
    union record record;
    uint32_t place = *cursor % TABLE_MATCH_END;
    for (uint32_t lane = *cursor / TABLE_MATCH_END; lane <= *lanes_of(shm, &wanted);
         lane++, place = 0) {
        while (table_next_match(shm, &files_table, BY_INODE, hash_lane(&wanted, lane), &place,
                                &entry, record.words)) {
            if (record.ino != id.ino || record.dev_hash != wanted.dev_hash)
                continue;
            if (!unpack(shm, entry, &record, out))
                out->attrs.id = id;
            *cursor = lane * TABLE_MATCH_END + place;
            if (same_inode(out->attrs.id, id))
                return true;
        }
    }
    return false;
}

bool file_next_of_key(struct shm *shm, struct key key, uint32_t *cursor, struct file *out)
{
    struct entry entry;
    union record record;
    while (table_next_match(shm, &files_table, BY_KEY, key.low, cursor, &entry, record.words)) {
        if (same_key(record.key, key)) {
            (void)unpack(shm, entry, &record, out);
            return true;
        }
    }
    return false;
}

bool file_next(struct shm *shm, uint32_t with, uint32_t without, uint32_t *cursor, struct file *out)
{
    struct entry entry;
    uint64_t state;
    while (table_next(shm, &files_table, cursor, &entry))
        if (entry_state(entry, &state) && (state & (with | without | FILE_DEAD)) == with &&
            load(shm, entry, out))
            return true;
    return false;
}

bool files_exist(const struct shm *shm)
{
    return shm->tables[TABLE_FILES].hand > 0;
}

bool files_are_forgotten(const struct shm *shm)
{
    return shm->tables[TABLE_FILES].has_forgotten;
}

bool files_know_inode(struct shm *shm, struct inode_id id)
{
    struct file file;
    return file_next_of_inode(shm, id, &(uint32_t){0}, &file);
}

bool file_path(const struct file *file, char out[static SHORT_PATH_MAX])
{
    bool is_known = name_path(file->shm, NULL, file->path, out);
    if (!is_known)
        file_kill(file);
    return is_known;
}

static uint64_t state_of(const struct file *file)
{
    uint64_t state;
    return entry_state(file->entry, &state) ? state : FORGOTTEN;
}

static uint64_t cell_of(const struct file *file, unsigned cell)
{
    uint64_t value;
    (void)entry_cell(file->entry, cell, &value);
    return value;
}

uint32_t file_flags(const struct file *file)
{
    return state_of(file) & FLAGS_MASK;
}

uint32_t file_set_flags(const struct file *file, uint32_t flags)
{
    SHM_ASSERT(!(flags & (FILE_WRITTEN | FILE_EVICTED)) || flags & FILE_DEAD);
    uint32_t old = entry_change_state(file->entry, flags, flags, FORGOTTEN) & FLAGS_MASK;
    if (flags & ~old & (FILE_DEAD | FILE_NO_ROOM))
        file_wake(file);
    return old;
}

uint32_t file_clear_flags(const struct file *file, uint32_t flags)
{
    SHM_ASSERT(!(flags & (FILE_DEAD | FILE_WRITTEN | FILE_EVICTED)));
    return entry_change_state(file->entry, flags, 0, FORGOTTEN) & FLAGS_MASK;
}

static enum copy_state copy_state_in(uint64_t state)
{
    return (enum copy_state)((state & STATE_MASK) >> STATE_SHIFT);
}

static uint64_t with_keeper(uint64_t state, const struct run *run)
{
    return (state & (FLAGS_MASK | STATE_MASK)) | (uint64_t)run_short_id(run->id) << KEEPER_SHIFT;
}

enum copy_state file_state(const struct file *file)
{
    return copy_state_in(state_of(file));
}

bool file_take_state(const struct file *file, enum copy_state from, const struct run *run)
{
    for (uint64_t old; !((old = state_of(file)) & FILE_DEAD) && copy_state_in(old) == from;)
        if (entry_swap_state(file->entry, old,
                             with_keeper((old & FLAGS_MASK) | COPY_BUSY << STATE_SHIFT, run)))
            return true;
    return false;
}

void file_found_whole(const struct file *file)
{
    for (uint64_t old; !((old = state_of(file)) & FILE_DEAD) && copy_state_in(old) == COPY_UNKNOWN;)
        if (entry_swap_state(file->entry, old, old | COPY_WHOLE << STATE_SHIFT))
            return;
}

void file_set_state(const struct file *file, enum copy_state state)
{
    SHM_ASSERT(state == COPY_ABSENT || file_copy(file) || file_is_dead(file));
    (void)entry_change_state(file->entry, STATE_MASK, (uint64_t)state << STATE_SHIFT, 0);
    file_wake(file);
}

void file_wake(const struct file *file)
{
    waitq_wake(file->shm, file->id);
}

struct run *file_keeper(const struct file *file)
{
    return run_by_short_id(file->shm, (uint32_t)(state_of(file) >> KEEPER_SHIFT));
}

/* The keeper of a busy record stays, so that others can tell whether the work will be finished. */
void file_keep(const struct file *file, const struct run *run)
{
    uint64_t old = state_of(file);
    if (copy_state_in(old) != COPY_BUSY && !file_keeper(file))
        (void)entry_swap_state(file->entry, old, with_keeper(old, run));
}

copy_id copy_id_of(struct inode_id inode)
{
    return hash_inode(inode) >> (64 - ENTRY_CELL_BITS) | 1;
}

copy_id file_copy(const struct file *file)
{
    return file->held_copy ? file->held_copy : cell_of(file, CELL_COPY);
}

void file_set_copy(const struct file *file, struct inode_id inode)
{
    entry_change_cell(file->entry, CELL_COPY, UINT64_MAX, copy_id_of(inode));
}

usec_t file_checked(const struct file *file)
{
    return cell_of(file, CELL_CHECKED);
}

usec_t file_vouched(const struct file *file)
{
    return cell_of(file, CELL_VOUCHED);
}

void file_vouch(const struct file *file, usec_t when)
{
    entry_raise_cell(file->entry, CELL_VOUCHED, when);
}

uint32_t file_commits(const struct file *file)
{
    return (uint32_t)(cell_of(file, CELL_CONTENT) >> FILE_OWN_BLOCKS);
}

void file_set_commits(const struct file *file, uint32_t commits)
{
    entry_change_cell(file->entry, CELL_CONTENT, UINT64_MAX << FILE_OWN_BLOCKS,
                      (uint64_t)commits << FILE_OWN_BLOCKS);
}

uint64_t file_own_blocks(const struct file *file)
{
    return cell_of(file, CELL_CONTENT) & ((1U << FILE_OWN_BLOCKS) - 1);
}

void file_add_own_blocks(const struct file *file, uint64_t bits)
{
    SHM_ASSERT(bits >> FILE_OWN_BLOCKS == 0);
    entry_change_cell(file->entry, CELL_CONTENT, bits, bits);
}

__attribute__((noinline)) bool file_is_in_frozen_dir(const struct file *file, const struct run *run)
{
    char path[SHORT_PATH_MAX];
    return file_path(file, path) && frozen_dir_of(run, path);
}

bool file_admits(const struct file *file, const struct run *run)
{
    if (file->only_since && file->only_since < run->started &&
        !(file_vouched(file) > run->started && file_is_in_frozen_dir(file, run)))
        file_kill(file);
    return !file_is_dead(file);
}

void file_kill(const struct file *file)
{
    (void)file_set_flags(file, FILE_DEAD);
}

static void kill_written(const struct file *file)
{
    if (!(file_set_flags(file, FILE_DEAD | FILE_WRITTEN) & FILE_WRITTEN))
        file->shm->writes++;
}

void files_kill_inode(struct shm *shm, struct inode_id id)
{
    struct file file;
    for (uint32_t cursor = 0; file_next_of_inode(shm, id, &cursor, &file);)
        file_kill(&file);
}

void files_kill_written(struct shm *shm, struct inode_id id)
{
    struct file file;
    for (uint32_t cursor = 0; file_next_of_inode(shm, id, &cursor, &file);)
        kill_written(&file);
}

bool file_agrees(const struct file *file, const struct attrs *seen)
{
    if (attrs_same_version(&file->attrs, seen) ||
        (file_flags(file) & FILE_IS_START && same_inode(seen->id, file->attrs.id) &&
         seen->size > file->attrs.size))
        return !file_is_dead(file);
    if (same_inode(seen->id, file->attrs.id) && !attrs_same_bytes(&file->attrs, seen))
        kill_written(file);
    else
        file_kill(file);
    return false;
}

bool file_confirm(const struct file *file, const struct attrs *seen, usec_t when)
{
    bool agrees = file_agrees(file, seen);
    if (agrees)
        entry_raise_cell(file->entry, CELL_CHECKED, when);
    return agrees;
}

bool check_counts(struct shm *shm, const struct run *run, usec_t checked, usec_t lease)
{
    usec_t now = shm_now(shm);
    return checked > run->started && checked > run->epoch && checked > shm->epoch &&
           checked <= now && now - checked < lease;
}
