#include "util/json.h"

#include "util/cleanup.h"
#include "util/text.h"

#include <math.h>

/* With the escapes of show(), but never cut short. */
static json_t *escaped_text(const char *text)
{
    AUTO_FREE char *escaped = calloc(strlen(text) + 1, strlen("\\xNN"));
    if (!escaped)
        return NULL;
    for (char *end = escaped; *text;) {
        struct glyph glyph = glyph_at(text);
        end = stpcpy(end, glyph.text);
        text += glyph.taken;
    }
    return json_string(escaped);
}

json_t *json_text(const char *text)
{
    json_t *string = json_string(text);
    return string ? string : escaped_text(text);
}

json_t *json_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_count(uint64_t value)
{
    return json_integer(value > INT64_MAX ? INT64_MAX : (json_int_t)value);
}

void json_print(json_t *value, FILE *out)
{
    /* ASCII only, so that no control character from beyond ASCII reaches a terminal. */
    (void)json_dumpf(value, out, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(13));
    (void)fputc('\n', out);
    json_decref(value);
}

json_t *json_bytes(const char *text, size_t length)
{
    json_t *json = json_stringn(text, length);
    AUTO_FREE char *digits = json ? NULL : calloc(length + 1, 2);
    if (!digits)
        return json;
    for (size_t i = 0; i < length; i++)
        snprintf(digits + 2 * i, 3, "%02x", (unsigned char)text[i]);
    return json_pack("{ss}", "hex", digits);
}

char *json_bytes_value(const json_t *json)
{
    if (json_is_string(json))
        return strdup(json_string_value(json));
    const char *digits = json_string_value(json_object_get(json, "hex"));
    size_t length = digits ? strlen(digits) : 0;
    if (!digits || length % 2 || strspn(digits, "0123456789abcdefABCDEF") < length)
        return NULL;
    AUTO_FREE char *text = calloc(length / 2 + 1, 1);
    for (size_t i = 0; text && i < length / 2; i++) {
        text[i] = (char)strtoul((char[]){digits[2 * i], digits[2 * i + 1], '\0'}, NULL, 16);
        if (!text[i])
            return NULL;
    }
    return TAKE(text);
}

void json_get_text(const json_t *object, const char *key, char *out, size_t size)
{
    const char *text = json_string_value(json_object_get(object, key));
    snprintf(out, size, "%s", text ? text : "");
}

json_t *json_text_or_null(const char *text)
{
    return text && *text ? json_text(text) : json_null();
}

json_t *json_words(char *const *words)
{
    json_t *array = json_array();
    for (; words && *words; words++)
        json_array_append_new(array, json_bytes(*words, strlen(*words)));
    return array;
}

bool json_words_value(const json_t *array, struct string_list *out)
{
    bool is_whole = true;
    for (size_t i = 0; i < json_array_size(array); i++)
        is_whole &= string_list_take(out, json_bytes_value(json_array_get(array, i)));
    return is_whole;
}
