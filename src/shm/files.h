/* Files: one record for each version of a remote file, and the state of its copy in the cache.
 *
 * A record never comes to mean another version. When the file changes, when its copy is removed or
 * when the index forgets the record, it is dead for good. So whoever has read from a copy, and then
 * finds its record alive, has read the right bytes.
 *
 * The index owns the records. A struct file is a private copy of the part that never changes, and
 * the rest is read and written through the functions here, by any process and in sequentially
 * consistent order. All of them are safe on a record that has been forgotten. */
#pragma once

#include "shm/key.h"
#include "shm/shm.h"

enum { COPY_MODE_WHOLE = 0400, COPY_MODE_PARTIAL = 0600 };

/* Only helpers move a record from one state to the next, apart from frozen.c, which may take it
 * from the first to COPY_WHOLE. */
enum copy_state {
    COPY_UNKNOWN, /* nobody has looked in the cache yet, or the record has been forgotten */
    COPY_ABSENT,
    COPY_PARTIAL,
    COPY_WHOLE,
    COPY_BUSY, /* the record's keeper is finding or making it */
};

/* There is no room for more. */
enum file_flag {
    FILE_DATABASE = 1 << 0,  /* it is SQLite's */
    FILE_COMMITTED = 1 << 1, /* a database whose copy is known to hold no unfinished transaction */
    FILE_GUARDED = 1 << 2,   /* it is in use through shared memory, so served only if frozen */
    FILE_NO_ROOM = 1 << 3,   /* no more of it will come, so nobody should wait */
    FILE_UNSYNCED = 1 << 4,  /* its copy has been written to since the disk last vouched for it */
    FILE_LISTED = 1 << 5,    /* it is in the cache's catalog */
    FILE_MADE_HERE = 1 << 6, /* its copy was made under this record, with room for a trailer */
    FILE_MAPPED = 1 << 7,    /* some process may have a map of its copy */
    FILE_DEAD = 1 << 8,
    FILE_WRITTEN = 1 << 9,  /* it is dead, and the original may have other bytes by now */
    FILE_EVICTED = 1 << 10, /* it is dead, and maps of its copy must be given up */
    FILE_WARM = 1 << 11,    /* it was read into the page cache, and then found to be unchanged */
    FILE_NOT_RESIDENT = 1 << 12, /* the client was found to lack some of its pages */
    /* A job has had it open for writing. So each use begins with a look at the client's attributes,
     * which show a write that passed no wrapper, and no map is given on its copy. */
    FILE_WATCHED = 1 << 13,
    FILE_HAS_JOURNAL = 1 << 14, /* a committed database, beside which an idle journal is kept */
    /* It stands for the start of a file that keeps growing in a frozen directory, where that is
     * taken to leave the rest as it is. It serves only reads, and only in runs that have that
     * directory. */
    FILE_IS_START = 1 << 15,
};

/* The flags that describe a database's copy, and are kept with it in a frozen directory's table. */
enum { FILE_DATABASE_FLAGS = FILE_DATABASE | FILE_COMMITTED | FILE_HAS_JOURNAL };

/* Whether a whole copy may have this size. That of a directory is its saved listing. */
static inline bool copy_size_fits(const struct attrs *original, uint64_t size)
{
    return S_ISDIR(original->mode) || size == original->size;
}

/* Whether a copy that is used should get a new access time, which eviction goes by. One in the
 * future is a pin. To set it costs as much as to read a small file, so those may lag a little. */
static inline bool copy_needs_touch(uint64_t size, int64_t age)
{
    return age > (size <= 64 * KIB ? (int64_t)(10 * MINUTE) : 0);
}

/* A hash of the device and inode number of a copy. It is never 0. */
typedef uint64_t copy_id;

struct file {
    struct shm *shm;
    struct entry entry;
    handle_t id;
    handle_t path;      /* the name that holds its path, which is free of links; see file_path */
    struct attrs attrs; /* of the original */
    struct key key;
    /* 0 if the attributes tell this version from every other. Otherwise another version may take
     * its place unseen, and this is when the original was opened; see file_admits. */
    usec_t only_since;
    /* 0, unless whoever holds a whole copy for long has noted here which inode that is. */
    copy_id held_copy;
};

extern const struct table_kind files_table;

/* Copies the record that `id` names, dead or alive. Returns `out`, or NULL if it is forgotten. */
struct file *file_load(struct shm *shm, handle_t id, struct file *out);

/* The living record of this version, which is made if need be. `path` is free of links. Returns
 * `out`, or NULL if there is no room. */
struct file *file_add(struct shm *shm, const struct run *run, const struct attrs *attrs,
                      struct key key, const char *path, usec_t only_since, struct file *out);

/* These go through the records of an inode or of a key, dead ones included. `*cursor`
 * starts at 0. A record whose attributes have been forgotten is dead, and has only its key, its
 * size and its inode. */
bool file_next_of_inode(struct shm *shm, struct inode_id id, uint32_t *cursor, struct file *out);
bool file_next_of_key(struct shm *shm, struct key key, uint32_t *cursor, struct file *out);

/* The same for all living records that have all flags of `with`, and none of `without`. */
bool file_next(struct shm *shm, uint32_t with, uint32_t without, uint32_t *cursor,
               struct file *out);

/* Whether the index has ever had a record, and whether it has forgotten any. */
bool files_exist(const struct shm *shm);
bool files_are_forgotten(const struct shm *shm);

/* Whether the inode has any record. */
bool files_know_inode(struct shm *shm, struct inode_id id);

/* Copies the path of the original. If that has been forgotten, the record dies. */
bool file_path(const struct file *file, char out[static SHORT_PATH_MAX]);

/* A record that has been forgotten has FILE_DEAD and FILE_EVICTED. */
uint32_t file_flags(const struct file *file);

static inline bool file_is_dead(const struct file *file)
{
    return file_flags(file) & FILE_DEAD;
}

/* Each returns the old flags. Setting FILE_DEAD or FILE_NO_ROOM wakes those who wait for it. */
uint32_t file_set_flags(const struct file *file, uint32_t flags);
uint32_t file_clear_flags(const struct file *file, uint32_t flags);

enum copy_state file_state(const struct file *file);

/* Takes a living record from `from` to COPY_BUSY, and makes `run` its keeper. */
bool file_take_state(const struct file *file, enum copy_state from, const struct run *run);

/* Takes a record from COPY_UNKNOWN straight to COPY_WHOLE. It is for the library, which may be
 * killed at any time and so must never leave one busy. */
void file_found_whole(const struct file *file);

/* Sets the state, and wakes those who wait for the file. */
void file_set_state(const struct file *file, enum copy_state state);

/* Wakes those who wait for the file, whose topic is its id. */
void file_wake(const struct file *file);

/* A living run that uses the file, or NULL. Its copy is not evicted while there is one. */
struct run *file_keeper(const struct file *file);

/* Makes `run` the keeper, unless there is one. */
void file_keep(const struct file *file, const struct run *run);

/* The inode of the copy is set before the state becomes COPY_PARTIAL or COPY_WHOLE. A record that
 * has been forgotten gives `held_copy`. */
copy_id copy_id_of(struct inode_id inode);
copy_id file_copy(const struct file *file);
void file_set_copy(const struct file *file, struct inode_id inode);

/* When the latest check that found this version began, or 0. */
usec_t file_checked(const struct file *file);

/* When a frozen directory's table last said that no other version has taken its place, or 0. */
usec_t file_vouched(const struct file *file);
void file_vouch(const struct file *file, usec_t when);

/* The change counter in the copy of a FILE_COMMITTED database. */
uint32_t file_commits(const struct file *file);
void file_set_commits(const struct file *file, uint32_t commits);

/* For blocks.c: the record itself has the bits of the file's first blocks. */
enum { FILE_OWN_BLOCKS = 16 };
uint64_t file_own_blocks(const struct file *file);
void file_add_own_blocks(const struct file *file, uint64_t bits);

/* Whether the file's inode may have a mark; see marks.h. */
static inline bool file_is_marked(const struct file *file, enum mark mark)
{
    return mark_may_be_set(file->shm, file->attrs.id, file->only_since ? NULL : &file->attrs.ctime,
                           mark);
}

/* Whether the file lies in one of the run's frozen directories. */
bool file_is_in_frozen_dir(const struct file *file, const struct run *run);

/* Whether the record lives and `run` may use it. One whose version cannot be checked is only for
 * the runs that had started when it was made. It dies when a later one comes upon it, and all then
 * share its successor, unless it lies in a frozen directory of that run's. */
bool file_admits(const struct file *file, const struct run *run);

void file_kill(const struct file *file);

/* These kill all records of an inode. The second also sets FILE_WRITTEN. */
void files_kill_inode(struct shm *shm, struct inode_id id);
void files_kill_written(struct shm *shm, struct inode_id id);

/* Compares attributes that were seen with the record, which dies if they are another version's.
 * Returns whether it still lives. */
bool file_agrees(const struct file *file, const struct attrs *seen);

/* The same for the result of a check that began at `when`, which is recorded. */
bool file_confirm(const struct file *file, const struct attrs *seen, usec_t when);

/* Whether a check at time `checked`, good for `lease`, still counts for `run`, unless that has had
 * external input since. */
bool check_counts(struct shm *shm, const struct run *run, usec_t checked, usec_t lease);
