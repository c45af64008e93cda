/* hither agent: the far end of cluster/rpc.h. It answers each line of its input, and ends with
 * it. It is not for users, and its requests may change in any release. */
#include "cli/agent_job.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/remote.h"
#include "cli/submit.h"
#include "cluster/rpc.h"
#include "job/library.h"
#include "node/kernel.h"
#include "node/scratch.h"
#include "probe/node_probe.h"
#include "probe/path_probe.h"
#include "util/json.h"
#include "view/message.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* No request comes before the last is answered, so any news on the input is its end. */
static bool is_still_wanted(void)
{
    return !interrupt_came() && poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) <= 0;
}

static bool goes_on(void *context, const char *doing)
{
    (void)context;
    (void)doing;
    return is_still_wanted();
}

static json_t *do_node(const json_t *request)
{
    struct node_result result;
    (void)request;
    probe_node(&result);
    return node_result_json(&result);
}

static const char *best_scratch(void)
{
    static struct scratch found[SCRATCH_MAX];
    struct mounts *mounts = NULL;
    size_t count = mounts_read(NULL, &mounts) == 0 ? scratch_find(mounts, found) : 0;
    mounts_free(mounts);
    return count ? found[0].path : "/tmp";
}

static json_t *do_path(const json_t *request)
{
    static struct path_result result;
    char *path = json_bytes_value(json_object_get(request, "path"));
    struct probe_plan plan = {
        .seconds = fmax(0, json_number_value(json_object_get(request, "seconds"))),
        .read_only = json_is_true(json_object_get(request, "read_only")),
        .load = json_is_true(json_object_get(request, "load")),
        .progress = goes_on,
    };
    (void)probe_path(path && *path ? path : best_scratch(), &plan, &result);
    free(path);
    return path_result_json(&result);
}

static json_t *do_job(const json_t *request)
{
    return agent_job(request, is_still_wanted);
}

static json_t *do_hither(const json_t *request)
{
    return remote_answer(request, is_still_wanted);
}

static json_t *answer(const json_t *request)
{
    static const struct {
        const char *name;
        json_t *(*run)(const json_t *request);
    } errands[] = {{"node", do_node}, {"path", do_path}, {"job", do_job}, {"hither", do_hither}};
    const char *name = json_string_value(json_object_get(request, "do"));
    for (size_t i = 0; name && i < sizeof errands / sizeof *errands; i++)
        if (strcmp(name, errands[i].name) == 0)
            return errands[i].run(request);
    say("this node's hither, " HITHER_VERSION ", does not know the request");
    return NULL;
}

static bool reply(json_t *json)
{
    char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;
    bool sent = text && printf(AGENT_MARK "%s\n", text) > 0 && fflush(stdout) == 0;
    free(text);
    json_decref(json);
    return sent;
}

int agent_main(int argc, char **argv)
{
    char machine[FLEET_WORD];
    char *line = NULL;
    size_t capacity = 0;
    if (argc > 1)
        return strcmp(argv[1], "tether") == 0 ? tether(argv + 2) : EXIT_USAGE;
    library_leave_outer_run();
    interrupt_catch();
    (void)kernel_read(machine, sizeof machine, "/proc/sys/kernel/random/boot_id");
    bool fine = reply(json_pack("{so}", "machine", json_text(machine)));
    while (fine && !interrupt_came() && getline(&line, &capacity, stdin) > 0) {
        json_t *request = json_loads(line, 0, NULL);
        fine = reply(answer(request));
        json_decref(request);
    }
    free(line);
    return fine ? EXIT_SUCCESS : EXIT_FAILURE;
}
