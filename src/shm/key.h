/* The names of copies in the cache. This is the one place that turns a key into a path. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    /* The copies are spread over this many subdirectories, so that none grows huge and threads that
     * make copies seldom wait for the same directory's lock. */
    KEY_DIRS = 64,

    /* Lengths of text, without the NUL. */
    HASH_TEXT = 16,
    KEY_DIR_TEXT = 2,
    KEY_TEXT = KEY_DIR_TEXT + 1 + 2 * HASH_TEXT,
};

/* What names a copy on disk: a hash of the file system, the path and the version. */
struct key {
    uint64_t high, low;
};

/* Writes a hash as hexadecimal digits. */
void hash_format(uint64_t hash, char text[static HASH_TEXT + 1]);

/* Writes the name of a subdirectory. `number` is below KEY_DIRS. */
void key_dir_format(unsigned number, char text[static KEY_DIR_TEXT + 1]);

/* Writes the path of the copy, relative to the directory of copies: "XX/" and 32 digits. */
void key_format(struct key key, char text[static KEY_TEXT + 1]);

/* Whether `text` starts with such a path, whose key it then stores. */
bool key_parse(const char *text, struct key *key);

/* Whether `name`, an entry of subdirectory `number`, is that of a copy, whose key it then stores.
 */
bool key_parse_entry(unsigned number, const char *name, struct key *key);
