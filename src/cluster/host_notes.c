#include "cluster/host_notes.h"

#include "sys/numbers.h"
#include "util/text.h"
#include "util/units.h"

#include <math.h>
#include <stdarg.h>

enum { MOST_NAMED = 10 };

__attribute__((format(printf, 2, 3))) static void append(struct note *note, const char *format, ...)
{
    size_t length = strlen(note->text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(note->text + length, sizeof note->text - length, format, arguments);
    va_end(arguments);
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* In the kind of unit in which the job has `asked`: "25G" is binary, and "25GB" is not. */
static struct quantity format_memory(uint64_t bytes, uint64_t asked)
{
    bool is_decimal = asked % 1000000 == 0 && asked % MIB != 0;
    const double step = is_decimal ? 1000 : 1024;
    const char *prefix = "MGTPE";
    double value = (double)bytes / step / step;
    for (; value >= step; prefix++)
        value /= step;
    struct quantity out;
    snprintf(out.text, sizeof out.text, "%g %c%s", round(value * 100) / 100, *prefix,
             is_decimal ? "B" : "iB");
    return out;
}

/* A need of the job's, or else the same of a host: "2 CPUs, 8 GiB of memory and 1 GPU". With
 * `all`, each is like "2 of 8 CPUs". Only what the job has asked for is listed. */
static void append_amounts(struct note *note, const struct needs *asked, const struct needs *some,
                           const struct needs *all)
{
    const struct {
        bool is_asked;
        struct quantity some, all;
        const char *what, *ending;
    } rows[] = {
        {asked->cpus != NEED_UNSTATED, format_count(some->cpus), format_count(all ? all->cpus : 0),
         "CPU", plural(all ? all->cpus : some->cpus)},
        {asked->memory != NEED_UNSTATED, format_memory(some->memory, asked->memory),
         format_memory(all ? all->memory : 0, asked->memory), "of memory", ""},
        {need_or(asked->gpus, 0), format_count(some->gpus), format_count(all ? all->gpus : 0),
         "GPU", plural(all ? all->gpus : some->gpus)},
    };
    int left = rows[0].is_asked + rows[1].is_asked + rows[2].is_asked;
    for (size_t i = 0; left; i++) {
        if (!rows[i].is_asked)
            continue;
        left--;
        append(note, "%s%s%s %s%s%s", rows[i].some.text, all ? " of " : "",
               all ? rows[i].all.text : "", rows[i].what, rows[i].ending,
               left > 1 ? ", "
               : left   ? " and "
                        : "");
    }
}

static void append_room(struct note *note, const struct needs *asked, const struct room *room)
{
    const struct needs all = {(uint64_t)room->cpus, room->memory, room->gpus};
    const struct needs free = {room->free_cpus > 0 ? (uint64_t)room->free_cpus : 0,
                               room->free_memory, room->free_gpus};
    bool could = room_fits_ever(room, asked);
    append_amounts(note, asked, could ? &free : &all, could ? &all : NULL);
    append(note, could ? " free" : " in all");
}

static void append_share(struct note *note, const struct inquiry *inquiry, const struct host *host)
{
    const double rounding = 1e-9;
    append(note, "%s, which has %.0f%% of the %s%s", host->name, floor(host->held * 100 + rounding),
           format_size(inquiry->bytes).text,
           host->owned > 0 && host->owned >= host->held ? " on its own disk" : "");
}

struct note note_running(const struct inquiry *inquiry, const struct host *host, const char *gpus)
{
    struct note note = {"running on "};
    struct needs shown = inquiry->job->needs;
    shown.cpus = need_or(shown.cpus, 1);
    if (inquiry->bytes)
        append_share(&note, inquiry, host);
    append(&note, "%s%s", inquiry->bytes ? "" : host->name,
           inquiry->bytes ? ", and " : ", which has ");
    append_room(&note, &shown, &host->room);
    if (*gpus)
        append(&note, "; the job gets GPU%s %s", strchr(gpus, ',') ? "s" : "", gpus);
    const struct string_list *pairs = &inquiry->replacements[host - inquiry->hosts];
    for (size_t i = 0; i + 1 < pairs->count; i += 2)
        append(&note, "; %s is replaced by %s", pairs->items[i], pairs->items[i + 1]);
    return note;
}

struct note note_waiting(const struct inquiry *inquiry, const struct host_choice *choice)
{
    struct note note = {"waiting "};
    const struct needs *needs = &inquiry->job->needs;
    if (choice->action == CHOICE_AWAIT_DATA) {
        append(&note, "up to %s for ", format_duration(choice->patience).text);
        append_share(&note, inquiry, choice->host);
    } else if (choice->action == CHOICE_AWAIT_ROOM) {
        append(&note, "for a host with ");
        append_amounts(&note, needs, needs, NULL);
        append(&note, " free");
    } else {
        append(&note, "for a host that can take the job again");
    }
    return note;
}

void note_each_host(const struct inquiry *inquiry, void (*say)(const char *format, ...))
{
    size_t count = inquiry->cluster.count;
    const struct needs *needs = &inquiry->job->needs;
    for (const struct host *host = inquiry->hosts;
         host < inquiry->hosts + count && host < inquiry->hosts + MOST_NAMED; host++) {
        struct note note = {""};
        append(&note, "%s: %s", host->name, *host->problem ? host->problem : "it has ");
        if (!*host->problem)
            append_room(&note, needs, &host->room);
        if (!*host->problem && !room_fits_ever(&host->room, needs)) {
            append(&note, ", and the job needs ");
            append_amounts(&note, needs, needs, NULL);
        }
        say("  %s", show(note.text).text);
    }
    if (count > MOST_NAMED)
        say("  and %zu more", count - MOST_NAMED);
}
