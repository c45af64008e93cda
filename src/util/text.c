#include "util/text.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* The length of the well-formed UTF-8 character at `bytes`, or 0. mbrtowc would need a UTF-8
 * locale, which batch jobs often lack. */
static size_t decode(const unsigned char *bytes, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = 0;
    while (length < 5 && (bytes[0] & (0x80U >> length)))
        length++;
    *code = bytes[0] & (0x7fU >> length);
    if (length == 0)
        return 1;
    if (length == 1 || length == 5)
        return 0;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0U) != 0x80)
            return 0;
        *code = *code << 6U | (bytes[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

bool is_utf8(const char *text)
{
    uint32_t code;
    for (size_t length; *text; text += length)
        if (!(length = decode((const unsigned char *)text, &code)))
            return false;
    return true;
}

/* Controls, and the characters that are invisible, break a line or reverse its direction. */
static bool disturbs(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0xa0) || code == 0x200b || code == 0xfeff ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

struct glyph glyph_at(const char *text)
{
    static const char named[] = "\n\r\t";
    struct glyph glyph = {.taken = 1};
    uint32_t code = 0;
    size_t length = decode((const unsigned char *)text, &code);
    const char *name = strchr(named, *text);
    if (length && !disturbs(code)) {
        memcpy(glyph.text, text, length);
        glyph.taken = length;
    } else if (name) {
        (void)snprintf(glyph.text, sizeof glyph.text, "\\%c", "nrt"[name - named]);
    } else {
        (void)snprintf(glyph.text, sizeof glyph.text, "\\x%02x", (unsigned char)*text);
    }
    glyph.length = strlen(glyph.text);
    return glyph;
}

static size_t shown_length(const char *text)
{
    size_t length = 0;
    while (*text) {
        struct glyph glyph = glyph_at(text);
        length += glyph.length;
        text += glyph.taken;
    }
    return length;
}

struct shown show(const char *text)
{
    static const char gap[] = "...";
    struct shown out = {""};
    const size_t total = shown_length(text);
    const size_t kept = total < sizeof out.text ? total : (sizeof out.text - sizeof gap) / 2;
    char *end = out.text;
    bool cut = false;
    for (size_t position = 0; *text;) {
        struct glyph glyph = glyph_at(text);
        if (position + glyph.length <= kept || total - position <= kept) {
            end = stpcpy(end, glyph.text);
        } else if (!cut) {
            end = stpcpy(end, gap);
            cut = true;
        }
        position += glyph.length;
        text += glyph.taken;
    }
    return out;
}
