#include "shm/key.h"

#include <string.h>

static const char digits[] = "0123456789abcdef";

/* By the low half, since the files of one archive share the high half. */
static unsigned dir_of(struct key key)
{
    return key.low % KEY_DIRS;
}

static void format_digits(uint64_t number, int count, char *text)
{
    for (text[count] = '\0'; count-- > 0; number >>= 4)
        text[count] = digits[number & 0xf];
}

static bool parse_digits(const char *text, int count, uint64_t *number)
{
    *number = 0;
    for (int digit = 0; digit < count; digit++) {
        const char *found = text[digit] ? strchr(digits, text[digit]) : NULL;
        if (!found)
            return false;
        *number = *number << 4 | (uint64_t)(found - digits);
    }
    return true;
}

static bool parse_name(const char *name, struct key *key)
{
    return parse_digits(name, HASH_TEXT, &key->high) &&
           parse_digits(name + HASH_TEXT, HASH_TEXT, &key->low);
}

void hash_format(uint64_t hash, char text[static HASH_TEXT + 1])
{
    format_digits(hash, HASH_TEXT, text);
}

void key_dir_format(unsigned number, char text[static KEY_DIR_TEXT + 1])
{
    format_digits(number, KEY_DIR_TEXT, text);
}

void key_format(struct key key, char text[static KEY_TEXT + 1])
{
    key_dir_format(dir_of(key), text);
    text[KEY_DIR_TEXT] = '/';
    hash_format(key.high, text + KEY_DIR_TEXT + 1);
    hash_format(key.low, text + KEY_DIR_TEXT + 1 + HASH_TEXT);
}

bool key_parse(const char *text, struct key *key)
{
    uint64_t dir;
    return parse_digits(text, KEY_DIR_TEXT, &dir) && text[KEY_DIR_TEXT] == '/' &&
           parse_name(text + KEY_DIR_TEXT + 1, key) && dir == dir_of(*key);
}

bool key_parse_entry(unsigned number, const char *name, struct key *key)
{
    return parse_name(name, key) && strlen(name) == (size_t)2 * HASH_TEXT && number == dir_of(*key);
}
