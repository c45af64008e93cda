#include "base/json.h"

#include "base/text.h"

#include <math.h>

json_t *json_text(const char *text)
{
    json_t *string = json_string(text);
    return string ? string : json_string(show(text).text);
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
