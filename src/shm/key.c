#include "shm/key.h"

#include <string.h>

static const char digits[] = "0123456789abcdef";

void key_format(struct key key, char text[static KEY_TEXT + 1])
{
    for (int digit = 0; digit < KEY_TEXT; digit++) {
        uint64_t half = digit < KEY_TEXT / 2 ? key.high : key.low;
        text[digit] = digits[half >> (60 - 4 * (digit % (KEY_TEXT / 2))) & 0xf];
    }
    text[KEY_TEXT] = '\0';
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
