/* What hither knows about LMDB's files. A database is data.mdb with lock.mdb beside it, or else
 * NAME with NAME-lock. */
#pragma once

#include "sys/path.h"

#include <stdbool.h>

enum { LMDB_HEADER_SIZE = 20 };

/* Whether a file that starts with these bytes is a database. */
bool lmdb_is_header(const unsigned char head[static LMDB_HEADER_SIZE]);

/* Whether `path` is named as a lock file is. If so, `out` is the path of its database. */
bool lmdb_database_of(const char *path, char out[static SHORT_PATH_MAX]);

/* The reverse. It fails only if the result would be too long. */
bool lmdb_lock_file_of(const char *path, char out[static SHORT_PATH_MAX]);
