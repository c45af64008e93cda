#include "cli/locate.h"

#include "cache/note.h"
#include "cli/commands.h"
#include "cli/remote.h"
#include "util/clock.h"
#include "util/json.h"
#include "util/text.h"
#include "view/message.h"

#include <errno.h>
#include <string.h>

/* Seconds. A part of a huge tree tells as much as the whole. */
static const double longest_search = 5, longest_answer = 60;

json_t *locate_refresh(const struct settings *settings, const struct fleet_choice *choice)
{
    struct string_list words = {0};
    bool fine = string_list_add(&words, "cache") &&
                settings_pass_on(settings, &usage_cache, " json ", &words) &&
                string_list_add(&words, "note");
    json_t *nodes = fine ? remote_run(settings, choice, &words, longest_answer) : NULL;
    /* The state directory need not be one that the nodes share. */
    for (size_t i = 0; i < json_array_size(nodes); i++)
        (void)note_save(settings->state, json_object_get(json_array_get(nodes, i), "result"));
    string_list_clear(&words);
    return nodes;
}

/* A node is known by the name that reaches it, which need not be the one that it calls itself. */
static void take_answers(json_t *notes, const json_t *answers)
{
    for (size_t i = 0; i < json_array_size(answers); i++) {
        const json_t *answer = json_array_get(answers, i);
        json_t *note = json_deep_copy(json_object_get(answer, "result"));
        for (size_t j = json_array_size(notes); j-- > 0;)
            if (json_equal(json_object_get(json_array_get(notes, j), "node"),
                           json_object_get(note, "node")))
                json_array_remove(notes, j);
        json_object_set(note, "host", json_object_get(note, "node"));
        json_object_set(note, "node", json_object_get(answer, "name"));
        if (json_is_object(note))
            json_array_append(notes, note);
        json_decref(note);
    }
}

bool locate(const struct settings *settings, const struct string_list *paths, const json_t *answers,
            struct holders *out)
{
    struct gathering data = {.deadline = clock_now() + longest_search};
    struct mounts *mounts = NULL;
    int error = gather(&data, paths) ? mounts_read(NULL, &mounts) : -ENOMEM;
    size_t root = 0;
    while (!error && root < paths->count && !(error = data.items[root].error))
        root++;
    json_t *notes = notes_load(settings->state);
    take_answers(notes, answers);
    if (!error && !holders_find(&data, mounts, notes, out))
        error = -ENOMEM;
    if (error)
        say("cannot look at %s: %s", show(paths->items[root < paths->count ? root : 0]).text,
            strerror(-error));
    json_decref(notes);
    mounts_free(mounts);
    gathering_free(&data);
    return !error;
}
