/* Inspecting SQLite and LMDB databases. Such a file may be at rest and yet unsafe to read from a
 * copy: it may hold an unfinished transaction, or be in use through shared memory. */
#pragma once

#include "fetch/sources.h"

/* The flags of a file that an inspection decides. */
enum { DATABASE_FLAG_MASK = FILE_DATABASE_FLAGS | FILE_GUARDED };

/* What lies beside an SQLite database that has a rollback journal. */
enum side_files {
    SIDE_FILES_NONE,
    SIDE_FILES_IDLE,   /* a journal that holds no transaction */
    SIDE_FILES_IN_USE, /* or it cannot be told */
};

enum side_files sqlite_side_files_of(const char *path);

/* Inspects a source whose copy is filled, and returns which of those flags it has. They hold for
 * the record's version only if that version is confirmed afterwards. */
uint32_t database_flags(struct cache *cache, struct source *source);

/* Whether a whole copy with these flags was found unsafe, so that it is worth inspecting again. */
static inline bool database_was_unsafe(uint32_t flags)
{
    flags &= DATABASE_FLAG_MASK & ~(uint32_t)FILE_HAS_JOURNAL;
    return flags && flags != (FILE_DATABASE | FILE_COMMITTED);
}
