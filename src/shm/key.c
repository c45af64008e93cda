#include "shm/key.h"

#include <string.h>

static const char digits[] = "0123456789abcdef";

void hash_format(uint64_t hash, char text[static HASH_TEXT + 1])
{
    for (int digit = 0; digit < HASH_TEXT; digit++)
        text[digit] = digits[hash >> (60 - 4 * digit) & 0xf];
    text[HASH_TEXT] = '\0';
}

void key_format(struct key key, char text[static KEY_TEXT + 1])
{
    hash_format(key.high, text);
    hash_format(key.low, text + HASH_TEXT);
}

bool key_parse(const char *text, struct key *key)
{
    *key = (struct key){0};
    for (int digit = 0; digit < KEY_TEXT; digit++) {
        const char *found = text[digit] ? strchr(digits, text[digit]) : NULL;
        if (!found)
            return false;
        uint64_t *half = digit < KEY_TEXT / 2 ? &key->high : &key->low;
        *half = *half << 4 | (uint64_t)(found - digits);
    }
    return true;
}
