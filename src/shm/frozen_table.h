/* The table of a frozen directory: what each name in it leads to, kept on the cache's disk.
 *
 * It is one sparse file beside the copies: a hash index, and then records that are only ever
 * appended. A record counts only while a cell of the index points to it and its checksum holds. So
 * a lookup takes a few reads and no memory, damage loses records but never changes them, and one
 * unlink drops them all. cache/frozen_store.h adds records; the library only finds and erases them.
 */
#pragma once

#include "shm/files.h"

enum record_flag {
    RECORD_ALIAS = 1,       /* the name leads through links or ".." to the path that follows it */
    RECORD_LINK = 2,        /* and its last part is a symbolic link */
    RECORD_READABLE = 4,    /* the file was opened for reading */
    RECORD_WHOLE = 8,       /* its copy was whole, so `file_flags` and `commits` are known */
    RECORD_UNCHECKABLE = 16 /* another version may have the same attributes; see file_admits */
};

/* On disk it ends with its text, padded to RECORD_ALIGN. An alias has no more than its flags. */
struct frozen_record {
    uint64_t checksum; /* of the rest */
    uint32_t size, flags;
    uint64_t viewer; /* as in struct run_frozen */
    struct key key;
    struct attrs attrs; /* no device or mount id; no inode number where those do not last */
    uint32_t file_flags, commits;
    char text[SHORT_PATH_MAX]; /* absolute names, each ended by a NUL */
};

/* A cell holds a part of a hash, which is never 0, and where its record is, in RECORD_ALIGNs. A
 * free cell is all zeros, and an erased one has place 0. */
struct frozen_cell {
    uint32_t tag, place;
};

/* A hash goes into the first level whose bucket has room, so a small table touches few pages. */
enum {
    RECORD_ALIGN = 32,
    BUCKET_CELLS = 32,
    INDEX_BUCKETS = 32 + 512 + 8192 + 131072, /* each level has 16 times those of the last */
    RECORDS_START = INDEX_BUCKETS * BUCKET_CELLS * (int)sizeof(struct frozen_cell),
};

#define FROZEN_TABLE ".table"
#define FROZEN_STAMP ".stamp" /* the directory's own attributes, when it was last checked */

/* The path of one of those two files. Its name is no longer than a copy's. */
void frozen_path(const struct shm *shm, const struct frozen_dir *dir, const char *suffix,
                 char out[static SHORT_PATH_MAX]);

/* Opens the table. Returns the descriptor or a negative errno. */
int frozen_table_open(const struct shm *shm, const struct frozen_dir *dir, int flags);

/* The index has two kinds of hashes. That of a name leads to its record. That of an inode number
 * leads to the first record made since the inode was last changed, and voids the earlier ones: the
 * job may change a file through a hard link or a bind mount that lies elsewhere. */
uint64_t frozen_name_hash(const char *name);
uint64_t frozen_inode_hash(uint64_t ino);

/* Where a hash has its cell, or would get one. */
struct frozen_spot {
    uint64_t offset;         /* of the cell; RECORDS_START if there is no room, or the disk fails */
    struct frozen_cell cell; /* with the hash's tag, also if it is free */
    bool is_free;
};
struct frozen_spot frozen_table_seek(int table, uint64_t hash);

/* The checksum of all that follows it in a record. */
uint64_t frozen_checksum(const struct frozen_record *record);

/* Reads the record at `place`, if a sound one starts there. */
bool frozen_table_read(int table, uint32_t place, struct frozen_record *out);

/* Finds the record of a name, which may be an alias. Returns its place, or 0. */
uint32_t frozen_table_find(int table, uint64_t viewer, const char *name, struct frozen_record *out);

/* Finds the record of the file that a name leads to, with the RECORD_LINK of the name. `name` is
 * replaced by the file's real path. */
bool frozen_table_follow(int table, uint64_t viewer, char name[static SHORT_PATH_MAX],
                         struct frozen_record *out);

/* Erases what a hash leads to. False if it may still lead to a record. */
bool frozen_table_erase(int table, uint64_t hash);
