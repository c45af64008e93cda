/* The names of copies in the cache. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { HASH_TEXT = 16, KEY_TEXT = 32 };

/* What names a copy on disk: a hash of the file system, the path and the version. */
struct key {
    uint64_t high, low;
};

/* Writes a hash as hexadecimal digits and a NUL. */
void hash_format(uint64_t hash, char text[static HASH_TEXT + 1]);

/* The name of the copy, in the directory of copies. */
void key_format(struct key key, char text[static KEY_TEXT + 1]);

/* Reads the key that `text` starts with. */
bool key_parse(const char *text, struct key *key);
