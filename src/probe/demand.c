#include "probe/demand.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* A bare number is in the figure's own unit. */
static bool parse_bound(const char *text, enum unit unit, double *out)
{
    char word[RESULT_NAME];
    size_t length = (size_t)snprintf(word, sizeof word, "%s", text + strspn(text, " \t"));
    if (length >= sizeof word)
        return false;
    while (length && isspace((unsigned char)word[length - 1]))
        word[--length] = '\0';
    if ((unit == UNIT_BYTE_RATE || unit == UNIT_RATE) && length > 2 &&
        strcasecmp(word + length - 2, "/s") == 0)
        word[length - 2] = '\0';
    char *end;
    uint64_t amount = 0;
    *out = strtod(word, &end);
    if (end == word || !isfinite(*out) || *out < 0)
        return false;
    if (!*end)
        return true;
    if (unit == UNIT_SHARE) {
        *out /= 100;
        return strcmp(end, "%") == 0;
    }
    int error = unit == UNIT_MS                                ? parse_duration(word, &amount)
                : unit == UNIT_BYTES || unit == UNIT_BYTE_RATE ? parse_size(word, &amount)
                                                               : -EINVAL;
    *out = (double)amount / (unit == UNIT_MS ? 1000 : 1);
    return !error;
}

int demand_parse(const char *text, struct demand *out, char key[static RESULT_NAME])
{
    text += strspn(text, " \t");
    size_t length = strcspn(text, " \t<>=");
    snprintf(key, RESULT_NAME, "%.*s", (int)length, text);
    for (char *letter = key; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : tolower((unsigned char)*letter));
    text += length + strspn(text + length, " \t");
    *out = (struct demand){.local = strcmp(key, "local") == 0, .below = *text == '<'};
    if (out->local)
        return *text ? -EINVAL : 0;
    while (out->figure < FIG_NODE_END && strcmp(figure_facts[out->figure].key, key) != 0)
        out->figure++;
    if (out->figure == FIG_NODE_END)
        return -ENOENT;
    if (*text != '<' && *text != '>')
        return -EINVAL;
    out->or_equal = text[1] == '=';
    return parse_bound(text + 1 + out->or_equal, figure_facts[out->figure].unit, &out->bound)
               ? 0
               : -EINVAL;
}

bool demand_is_on_node(const struct demand *demand)
{
    return !demand->local && demand->figure >= FIG_PATH_END;
}

bool demand_bound_holds(const struct demand *demand, const double figures[static FIG_COUNT])
{
    double value = figures[demand->figure];
    if (demand->figure == FIG_CPU_QUOTA && isnan(value)) /* there is none */
        value = INFINITY;
    if (demand->or_equal)
        return demand->below ? value <= demand->bound : value >= demand->bound;
    return demand->below ? value < demand->bound : value > demand->bound;
}
