#include "probe/requirement.h"

#include "probe/advice.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Reads a bound. A number without a unit is in the figure's own unit. */
static int parse_bound(const char *text, enum unit unit, double *out)
{
    char word[RESULT_NAME];
    size_t length = (size_t)snprintf(word, sizeof word, "%s", text + strspn(text, " \t"));
    if (length >= sizeof word)
        return -EINVAL;
    while (length && isspace((unsigned char)word[length - 1]))
        word[--length] = '\0';
    if ((unit == UNIT_BYTE_RATE || unit == UNIT_RATE) && length > 2 &&
        strcasecmp(word + length - 2, "/s") == 0)
        word[length - 2] = '\0';
    char *end;
    uint64_t amount = 0;
    *out = strtod(word, &end);
    if (end == word || !isfinite(*out) || *out < 0)
        return -EINVAL;
    if (!*end)
        return 0;
    if (unit == UNIT_SHARE) {
        *out /= 100;
        return strcmp(end, "%") == 0 ? 0 : -EINVAL;
    }
    int error = unit == UNIT_MS                                ? parse_duration(word, &amount)
                : unit == UNIT_BYTES || unit == UNIT_BYTE_RATE ? parse_size(word, &amount)
                                                               : -EINVAL;
    *out = (double)amount / (unit == UNIT_MS ? 1000 : 1);
    return error ? -EINVAL : 0;
}

int requirement_parse(const char *text, struct requirement *out, char key[static RESULT_NAME])
{
    const char *typed = text;
    text += strspn(text, " \t");
    size_t length = strcspn(text, " \t<>=");
    snprintf(key, RESULT_NAME, "%.*s", (int)length, text);
    for (char *letter = key; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : tolower((unsigned char)*letter));
    text += length + strspn(text + length, " \t");
    *out = (struct requirement){
        .text = typed, .local = strcmp(key, "local") == 0, .below = *text == '<'};
    if (out->local)
        return *text ? -EINVAL : 0;
    while (out->figure < FIG_NODE_END && strcmp(figure_facts[out->figure].key, key) != 0)
        out->figure++;
    if (out->figure == FIG_NODE_END)
        return -ENOENT;
    if (*text != '<' && *text != '>')
        return -EINVAL;
    out->or_equal = text[1] == '=';
    return parse_bound(text + 1 + out->or_equal, figure_facts[out->figure].unit, &out->bound);
}

static bool bound_holds(const struct requirement *requirement,
                        const double figures[static FIG_COUNT])
{
    double value = figures[requirement->figure];
    if (requirement->figure == FIG_CPU_QUOTA && isnan(value)) /* no quota means no limit */
        value = INFINITY;
    if (requirement->or_equal)
        return requirement->below ? value <= requirement->bound : value >= requirement->bound;
    return requirement->below ? value < requirement->bound : value > requirement->bound;
}

void requirement_check(const struct requirement *requirement, const struct path_result *paths,
                       size_t count, const struct node_result *node, struct string_list *unmet)
{
    bool on_node = !requirement->local && requirement->figure >= FIG_PATH_END;
    for (size_t i = 0; i < (on_node ? 1 : count); i++) {
        const struct path_result *path = &paths[i];
        const double *figures = on_node ? node->figures : path->figures;
        if (requirement->local && !is_really_local(path)) {
            bool is_remote =
                path->chain.kind == STORAGE_NETWORK || measured_kind(path) == STORAGE_NETWORK;
            string_list_addf(unmet, "%s is not %slocal", path->path,
                             is_remote ? "" : "known to be ");
        } else if (!requirement->local && !bound_holds(requirement, figures)) {
            double value = figures[requirement->figure];
            string_list_addf(unmet, "%s does not meet %s: it %s%s",
                             on_node ? "this node" : path->path, requirement->text,
                             isnan(value) ? "was not measured" : "has ",
                             isnan(value) ? "" : format_figure(requirement->figure, value).text);
        }
    }
}
