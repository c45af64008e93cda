#include "why/differences.h"

#include "util/quote.h"
#include "util/units.h"
#include "why/known.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MOST_NAMED = 3 };

/* A job that ends sooner may have had libraries that no look found. */
static const double long_enough = 1;

static const char *name_of(const struct library *library)
{
    return library_name(library->path);
}

/* Its family, or else its name up to the version. */
static bool are_alike(const struct library *a, const struct library *b)
{
    const char *family = library_family(a->path);
    size_t length = strcspn(name_of(a), ".-");
    if (family)
        return family == library_family(b->path);
    return length == strcspn(name_of(b), ".-") && strncmp(name_of(a), name_of(b), length) == 0;
}

/* A copy in another directory is the same library. */
static bool has(const struct record *record, const struct library *library)
{
    for (size_t i = 0; i < record->library_count; i++)
        if (record->libraries[i].size == library->size &&
            strcmp(name_of(&record->libraries[i]), name_of(library)) == 0)
            return true;
    return false;
}

/* The largest library like `like` that `record` has. With an `other`, one that this lacks. */
static const struct library *largest(const struct record *record, const struct library *like,
                                     const struct record *other)
{
    const struct library *found = NULL;
    for (const struct library *at = record->libraries;
         at < record->libraries + record->library_count; at++)
        if (are_alike(at, like) && !(other && has(other, at)) && (!found || at->size > found->size))
            found = at;
    return found;
}

static void separate(char text[static REPORT_TEXT])
{
    if (*text && text[strlen(text) - 1] != ' ')
        tell(text, " ");
}

/* Tells of the libraries like `library`, unless another of them stands for all. */
static bool tell_change(struct pair pair, const struct library *library,
                        char text[static REPORT_TEXT], const struct library **was)
{
    const char *family = library_family(library->path);
    const struct library *gone = largest(pair.good, library, pair.bad);
    const struct library *come = largest(pair.bad, library, pair.good);
    const struct library *before = gone ? gone : largest(pair.good, library, NULL);
    const struct library *after = come ? come : largest(pair.bad, library, NULL);
    bool believed =
        (before && after) || (family && fmin(pair.good->elapsed, pair.bad->elapsed) >= long_enough);
    if (library != (come ? come : gone) || !believed)
        return false;
    separate(text);
    tell(text, "%s was %s, and is now %s.", family ? family : "A library",
         before ? show(before->path).text : "not loaded",
         !after                                             ? "not loaded"
         : before && strcmp(before->path, after->path) == 0 ? "another build there"
                                                            : show(after->path).text);
    *was = *was ? *was : gone;
    return true;
}

bool libraries_differ(struct pair pair, bool known_families, char text[static REPORT_TEXT],
                      const struct library **was)
{
    const struct record *records[] = {pair.bad, pair.good};
    unsigned named = 0;
    *was = NULL;
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = 0; i < records[side]->library_count && named < MOST_NAMED; i++) {
            const struct library *library = &records[side]->libraries[i];
            if ((library_family(library->path) != NULL) == known_families)
                named += tell_change(pair, library, text, was);
        }
    }
    return named;
}

static const char *value_in(const struct record *record, const char *name)
{
    for (size_t i = 0; i < record->setting_count; i++)
        if (strcmp(record->settings[i].name, name) == 0)
            return record->settings[i].value;
    return NULL;
}

/* `env` wants what it removes before what it sets. */
bool settings_differ(struct pair pair, char text[static REPORT_TEXT], char undo[static REPORT_TEXT])
{
    bool found = false;
    for (size_t i = 0; i < pair.bad->setting_count; i++) {
        const struct named_value *now = &pair.bad->settings[i];
        if (!setting_tunes(now->name) || value_in(pair.good, now->name))
            continue;
        separate(text);
        tell(text, "%s was not set, and is now %s.", now->name, show_word(now->value).text);
        tell(undo, " -u %s", now->name);
        found = true;
    }
    for (size_t i = 0; i < pair.good->setting_count; i++) {
        const struct named_value *was = &pair.good->settings[i];
        const char *now = value_in(pair.bad, was->name);
        if (!setting_tunes(was->name) || (now && strcmp(now, was->value) == 0))
            continue;
        separate(text);
        tell(text, "%s was %s, and is now %s.", was->name, show_word(was->value).text,
             now ? show_word(now).text : "not set");
        tell(undo, " %s=%s", was->name, show_word(was->value).text);
        found = true;
    }
    return found;
}

bool limits_differ(struct pair pair, char text[static REPORT_TEXT])
{
    const struct record_cpu *was = &pair.good->cpu;
    const struct record_cpu *now = &pair.bad->cpu;
    size_t length = strlen(text);
    if (now->allowed < was->allowed) {
        separate(text);
        tell(text, "It could use %" PRIu64 " CPUs, and now %" PRIu64 ".", was->allowed,
             now->allowed);
    }
    if (now->quota > 0 && (was->quota <= 0 || now->quota < was->quota)) {
        separate(text);
        tell(text, "Its quota is now %.3g CPUs, and was ", now->quota);
        tell(text, was->quota > 0 ? "%.3g." : "not set.", was->quota);
    }
    if ((double)pair.bad->memory.limit < (double)pair.good->memory.limit * 0.9) {
        separate(text);
        tell(text, "It had %s of memory, and now %s.", format_size(pair.good->memory.limit).text,
             format_size(pair.bad->memory.limit).text);
    }
    return strlen(text) > length;
}

bool nodes_differ(struct pair pair, char text[static REPORT_TEXT])
{
    const struct {
        const char *what, *was, *now;
    } facts[] = {
        {"The node", pair.good->host, pair.bad->host},
        {"The CPU", pair.good->cpu.model, pair.bad->cpu.model},
        {"The kernel", pair.good->kernel, pair.bad->kernel},
    };
    size_t length = strlen(text);
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++) {
        if (strcmp(facts[i].was, facts[i].now) != 0) {
            separate(text);
            tell(text, "%s was %s, and is now %s.", facts[i].what, show(facts[i].was).text,
                 show(facts[i].now).text);
        }
    }
    return strlen(text) > length;
}
