#include "cli/remote.h"

#include "cli/interrupt.h"
#include "cluster/rpc.h"
#include "node/cpu.h"
#include "node/kernel.h"
#include "util/json.h"
#include "util/text.h"
#include "view/message.h"
#include "view/progress.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct trip {
    json_t *nodes;
    struct progress progress;
};

bool remote_variables(struct string_list *out)
{
    bool fine = true;
    for (char **variable = environ; fine && *variable; variable++) {
        char name[64];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*variable, "="), *variable);
        if (strncmp(name, "HITHER_", strlen("HITHER_")) == 0 &&
            option_named(name + strlen("HITHER_")))
            fine = string_list_add(out, *variable);
    }
    return fine;
}

static json_t *texts_json(const struct string_list *texts)
{
    json_t *array = json_array();
    for (size_t i = 0; i < texts->count; i++)
        json_array_append_new(array, json_bytes(texts->items[i], strlen(texts->items[i])));
    return array;
}

static bool concerns_all(void *context, size_t node, size_t request)
{
    (void)context;
    (void)node;
    (void)request;
    return true;
}

static void answered(void *context, size_t node, size_t request, const json_t *answer)
{
    const struct trip *trip = context;
    json_t *copy = json_deep_copy(answer);
    (void)request;
    json_object_del(copy, "name");
    json_object_update(json_array_get(trip->nodes, node), copy);
    json_decref(copy);
}

static bool show_progress(void *context, size_t done, size_t all)
{
    progress_show(&((struct trip *)context)->progress, "nodes that are done: %zu of %zu", done,
                  all);
    return !interrupt_came();
}

static int travel(struct fleet *fleet, const struct string_list *words, double seconds,
                  struct trip *trip)
{
    struct string_list variables = {0};
    char *dir = getcwd(NULL, 0);
    const char *here = dir ? dir : "/";
    (void)remote_variables(&variables);
    struct request request = {json_pack("{ss so so so}", "do", "hither", "words", texts_json(words),
                                        "variables", texts_json(&variables), "folder",
                                        json_bytes(here, strlen(here))),
                              PACE_FREE, 0, seconds};
    struct fleet_needs needs = {seconds < REMOTE_NO_LIMIT ? seconds + 60 : 0,
                                seconds < REMOTE_NO_LIMIT, true};
    int error = rpc_run(&(struct rpcs){fleet, NULL, &request, 1, needs, concerns_all, answered,
                                       show_progress, trip});
    json_decref(request.json);
    string_list_clear(&variables);
    free(dir);
    return error;
}

json_t *remote_run(const struct settings *settings, const struct fleet_choice *choice,
                   const struct string_list *words, double seconds)
{
    struct fleet fleet;
    char problem[LINK_COMPLAINT];
    if (!fleet_open(choice, &fleet, problem)) {
        say("cannot list the nodes: %s", show(problem).text);
        return NULL;
    }
    struct trip trip = {json_array(), {.quiet = settings->quiet}};
    for (size_t i = 0; i < fleet.count; i++)
        json_array_append_new(trip.nodes,
                              json_pack("{so sb sn sn}", "name", json_text(fleet.nodes[i].name),
                                        "ok", false, "error", "result"));
    interrupt_catch();
    int error = travel(&fleet, words, seconds, &trip);
    progress_clear(&trip.progress);
    interrupt_obey();
    interrupt_release();
    for (size_t i = 0; i < fleet.count; i++) {
        char reason[2 * LINK_COMPLAINT];
        snprintf(reason, sizeof reason, "%s (%s)", node_state_name(fleet.nodes[i].state),
                 fleet.nodes[i].reason);
        if (error || fleet.nodes[i].state != NODE_READY)
            json_put(json_array_get(trip.nodes, i), "error",
                     json_text(error ? strerror(-error) : reason));
    }
    fleet_close(&fleet);
    return trip.nodes;
}

bool remote_all_succeeded(const json_t *nodes)
{
    for (size_t i = 0; i < json_array_size(nodes); i++)
        if (!json_is_true(json_object_get(json_array_get(nodes, i), "ok")))
            return false;
    return true;
}

static bool take_texts(const json_t *array, struct string_list *out)
{
    bool fine = true;
    for (size_t i = 0; fine && i < json_array_size(array); i++)
        fine = string_list_take(out, json_bytes_value(json_array_get(array, i)));
    return fine;
}

static json_t *see_through(struct link *link, bool (*is_wanted)(void))
{
    link_hang_up(link);
    for (bool told = false; !link_is_over(link); link_listen(link)) {
        struct pollfd events[2];
        link_watch(link, events);
        (void)poll(events, 2, link->channel < 0 ? 2 : 100);
        if (!told && !is_wanted())
            told = kill(link->pid, SIGTERM) == 0;
    }
    const char *words = link_last_words(link);
    json_t *result = link->text ? json_loadb(link->text, link->length, 0, NULL) : NULL;
    return json_pack("{sb so so}", "ok", link->status == 0, "error",
                     json_text_or_null(!link->status ? ""
                                       : *words      ? words
                                                     : "it failed"),
                     "result", result ? result : json_null());
}

/* How many CPUs this process may use, and how many of those are idle. */
static void add_load(json_t *answer)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) < 0)
        return;
    struct cpu_times before = cpu_times(&cpus);
    usleep(200000);
    struct cpu_times after = cpu_times(&cpus);
    double load = 0;
    double busy =
        after.all > before.all ? (after.busy - before.busy) / (after.all - before.all) : 0;
    (void)getloadavg(&load, 1);
    json_put(answer, "cpus", json_integer(CPU_COUNT(&cpus)));
    json_put(answer, "busy_cpus", json_number(busy * CPU_COUNT(&cpus)));
    json_put(answer, "load", json_number(load));
}

json_t *remote_answer(const json_t *request, bool (*is_wanted)(void))
{
    char self[PATH_MAX];
    struct string_list words = {0};
    struct link link;
    char *dir = json_bytes_value(json_object_get(request, "folder"));
    (void)kernel_link(self, sizeof self, "/proc/self/exe");
    /* Through env, for the variables. It takes a word with "=" for one, so a shell starts hither.
     */
    bool fine = string_list_add(&words, "env") &&
                take_texts(json_object_get(request, "variables"), &words) &&
                string_list_add(&words, "/bin/sh") && string_list_add(&words, "-c") &&
                string_list_add(&words, "exec \"$0\" \"$@\"") && string_list_add(&words, self) &&
                take_texts(json_object_get(request, "words"), &words);
    bool has_dir = dir && chdir(dir) == 0;
    int error = fine ? link_start(words.items, NULL, &link) : -ENOMEM;
    json_t *answer = error ? json_pack("{sb ss}", "ok", false, "error", strerror(-error))
                           : see_through(&link, is_wanted);
    json_put(answer, "has_folder", json_boolean(has_dir));
    add_load(answer);
    if (!error)
        link_close(&link);
    string_list_clear(&words);
    free(dir);
    return answer;
}
