#include "cluster/hostfile.h"

#include "cluster/hostlist.h"
#include "util/lines.h"
#include "util/text.h"

#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"

enum { MOST_NAMES = 1000 * 1000 }; /* with the repeats: PBS names a host once for each CPU */

/* An IPv6 address has several colons, and keeps them. */
static void drop_count(char *word)
{
    char *colon = strchr(word, ':');
    if (colon && colon[1] && !colon[1 + strspn(colon + 1, DIGITS)])
        *colon = '\0';
}

struct counters {
    size_t names, next_sort;
};

static const char *take_word(char *word, struct string_list *out, struct counters *counters)
{
    size_t first = out->count;
    const char *problem = hostlist_expand(word, out);
    for (size_t i = first; !problem && i < out->count; i++) {
        drop_count(out->items[i]);
        if (!out->items[i][strspn(out->items[i], DIGITS)])
            problem = "a number is no host";
        else if (++counters->names > MOST_NAMES)
            problem = "there are over a million names";
    }
    if (counters->names >= counters->next_sort) {
        hostlist_sort(out);
        counters->next_sort = counters->names + HOSTLIST_MOST / 16;
    }
    return problem;
}

/* Cuts off the next host with what is said of it, which ends at a comma outside brackets. */
static char *next_entry(char **rest)
{
    char *entry = *rest;
    char *end = entry;
    for (bool inside = false; *end && (inside || *end != ','); end++)
        inside = *end == '[' || (inside && *end != ']');
    *rest = *end ? end + 1 : NULL;
    *end = '\0';
    return entry;
}

/* A second name is more likely a state, as from sinfo, or an alias, as in /etc/hosts. */
static const char *take_entry(char *entry, struct string_list *out, struct counters *counters,
                              const char **culprit)
{
    for (bool has_host = false; entry;) {
        char *word = strsep(&entry, " \t\"'");
        if (!*word || (has_host && strchr(word, '=')))
            continue;
        const char *problem =
            has_host ? "write one host a line, or commas between them, and slots as slots=4"
                     : take_word(word, out, counters);
        has_host = true;
        if (problem) {
            *culprit = word;
            return problem;
        }
    }
    return NULL;
}

bool hostfile_read(const char *path, struct string_list *out, char problem[static HOSTFILE_PROBLEM])
{
    struct lines lines = lines_open(path, HOSTFILE_MEBIBYTES);
    const char *culprit = NULL;
    struct counters counters = {0};
    for (char *line; (line = lines_next(&lines));) {
        for (line = uncomment(line); line && !lines.problem;)
            lines.problem = take_entry(next_entry(&line), out, &counters, &culprit);
    }
    hostlist_sort(out);
    if (culprit)
        snprintf(problem, HOSTFILE_PROBLEM, "line %zu, '%.60s': %s", lines.number,
                 show(culprit).text, lines.problem);
    else if (lines.problem && lines.number)
        snprintf(problem, HOSTFILE_PROBLEM, "line %zu: %s", lines.number, lines.problem);
    else
        snprintf(problem, HOSTFILE_PROBLEM, "%s", lines.problem ? lines.problem : "names no host");
    bool fine = !lines.problem && out->count;
    lines_close(&lines);
    return fine;
}
