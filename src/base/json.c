#include "base/json.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* As show() has it, but whole. */
static json_t *escaped_text(const char *text)
{
    char *escaped = calloc(strlen(text) + 1, strlen("\\xNN"));
    if (!escaped)
        return NULL;
    for (char *end = escaped; *text;) {
        struct glyph glyph = glyph_at(text);
        end = stpcpy(end, glyph.text);
        text += glyph.taken;
    }
    json_t *string = json_string(escaped);
    free(escaped);
    return string;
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
    /* ASCII, so that no control character of a later block reaches a terminal. */
    (void)json_dumpf(value, out, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(13));
    (void)fputc('\n', out);
    json_decref(value);
}
