#include "cluster/agent.h"

#include "cluster/data_view.h"
#include "cluster/room.h"
#include "cluster/work_dir.h"
#include "job/job.h"
#include "node/kernel.h"
#include "node/scratch.h"
#include "probe/node_probe.h"
#include "probe/path_probe.h"
#include "util/json.h"
#include "util/paths.h"
#include "why/record_file.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Starts each line of the agent's, since a login script may print too. */
#define MARK "hither-agent-1 "

enum { EXIT_TIMED_OUT = 124, JOB_POLL_INTERVAL = 20 * MILLISECOND, JOB_GRACE = 2 * SECOND };

/* The node most likely has this very program on a shared path, or else one on its PATH. */
void agent_add_command(struct args *args)
{
    args_add(args, "/bin/sh", "-c",
             "for h in \"$0\" hither; do command -v \"$h\" >/dev/null && exec \"$h\" "
             "agent \"$@\"; done; "
             "echo \"hither is neither at $0 nor on its PATH\" >&2; exit 125",
             NULL);
    args_add_self(args);
}

json_t *agent_parse_line(const char *line)
{
    const char *mark = strstr(line, MARK);
    return mark ? json_loads(mark + strlen(MARK), 0, NULL) : NULL;
}

int agent_enter_dir(const char *dir)
{
    return chdir(dir) < 0 || setenv("PWD", dir, 1) < 0 ? -errno : 0;
}

bool agent_set_variables(char *const *words)
{
    for (; words && *words && strcmp(*words, "--") != 0; words++) {
        AUTO_FREE char *name = strndup(*words, strcspn(*words, "="));
        const char *equals = strchr(*words, '=');
        if (!name || (equals && setenv(name, equals + 1, 1) < 0))
            return false;
    }
    return true;
}

static void unpack_words(const json_t *array, struct args *out)
{
    out->failed |= !json_words_value(array, &out->words);
}

static json_t *pack_current_dir(void)
{
    AUTO_FREE char *dir = getcwd(NULL, 0);
    return dir ? json_bytes(dir, strlen(dir)) : json_string("/");
}

/* No request comes before the last is answered, so anything readable on stdin is its end. */
static bool is_cancelled(const struct agent_hooks *hooks)
{
    return hooks->is_interrupted() || poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0;
}

json_t *agent_request_node(void)
{
    return json_pack("{ss}", "do", "node");
}

static json_t *serve_node(const json_t *request, const struct agent_hooks *hooks)
{
    struct node_result result;
    (void)request;
    (void)hooks;
    probe_node(&result);
    return node_result_json(&result);
}

json_t *agent_request_path(const char *path, usec_t duration, bool read_only, bool load)
{
    return json_pack("{ss so sf sb sb}", "do", "path", "path", json_bytes(path, strlen(path)),
                     "seconds", usec_to_seconds(duration), "read_only", read_only, "load", load);
}

static const char *best_scratch(void)
{
    static struct scratch found[SCRATCH_MAX];
    AUTO_MOUNTS struct mounts *mounts = NULL;
    size_t count = mounts_read(NULL, &mounts) == 0 ? scratch_find(mounts, found) : 0;
    return count ? found[0].path : "/tmp";
}

static bool probe_goes_on(void *hooks, const char *doing)
{
    (void)doing;
    return !is_cancelled(hooks);
}

static json_t *serve_path(const json_t *request, const struct agent_hooks *hooks)
{
    static struct path_result result;
    AUTO_FREE char *path = json_bytes_value(json_object_get(request, "path"));
    struct probe_plan plan = {
        .duration = usec_from_seconds(json_number_value(json_object_get(request, "seconds"))),
        .read_only = json_is_true(json_object_get(request, "read_only")),
        .load = json_is_true(json_object_get(request, "load")),
        .progress = probe_goes_on,
        .context = (void *)hooks,
    };
    probe_path(path && *path ? path : best_scratch(), &plan, &result);
    return path_result_json(&result);
}

json_t *agent_request_job(char *const *command, usec_t timeout)
{
    return json_pack("{ss so so sf}", "do", "job", "words", json_words(command), "folder",
                     pack_current_dir(), "seconds", usec_to_seconds(timeout));
}

/* The child leads a process group, so that the whole job can be ended. Returns its pid, or a
 * negative errno. */
static pid_t start_job(const struct agent_hooks *hooks, char *const *command, const char *dir,
                       FILE *record, FILE *errors)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? -errno : pid;
    char record_path[64];
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    (void)setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    dup2(fileno(errors), STDERR_FILENO);
    snprintf(record_path, sizeof record_path, "/proc/self/fd/%d", fileno(record));
    _exit(hooks->run_job(command, dir, record_path));
}

/* Returns the job's status as a shell gives it, or -ETIMEDOUT if the job had to be ended. */
static int wait_for_job(const struct agent_hooks *hooks, pid_t pid, usec_t timeout)
{
    int status = 0;
    bool is_terminated = false;
    for (usec_t deadline = time_now() + timeout; waitpid(pid, &status, WNOHANG) == 0;
         usleep(JOB_POLL_INTERVAL)) {
        if (is_terminated && !time_until(deadline))
            break;
        if (!is_terminated && (!time_until(deadline) || is_cancelled(hooks))) {
            kill(-pid, SIGTERM);
            is_terminated = true;
            deadline = time_now() + JOB_GRACE;
        }
    }
    kill(-pid, SIGKILL); /* what it left in the background would disturb the next node */
    return is_terminated ? -ETIMEDOUT : job_shell_status(status);
}

/* The last `most` bytes of a file without newlines at the end, which the caller frees; or NULL. */
static char *read_tail(FILE *file, off_t most)
{
    struct stat st;
    if (fstat(fileno(file), &st) < 0)
        return NULL;
    off_t size = st.st_size < most ? st.st_size : most;
    char *text = calloc((size_t)size + 1, 1);
    ssize_t got = text ? pread(fileno(file), text, (size_t)size, st.st_size - size) : 0;
    while (got > 0 && text[got - 1] == '\n')
        text[--got] = '\0';
    return text;
}

static json_t *job_answer(int status, FILE *record_file, FILE *errors_file)
{
    static struct record record;
    AUTO_FREE char *text = read_tail(record_file, RECORD_MAX_SIZE);
    AUTO_FREE char *errors = read_tail(errors_file, RESULT_TEXT / 2);
    const char *newline = errors ? strrchr(errors, '\n') : NULL;
    json_t *answer = json_pack("{si}", "status", status < 0 ? EXIT_TIMED_OUT : status);
    if (text && record_parse(text, strlen(text), &record) == 0) {
        json_put(answer, figure_facts[FIG_JOB].key, json_number(record.elapsed));
        json_put(answer, "record", json_text(text));
    }
    if (status < 0)
        json_put(answer, "error", json_string("It was ended at the --timeout."));
    else if (status)
        json_put(answer, "error", json_text_or_null(newline ? newline + 1 : errors));
    return answer;
}

static json_t *serve_job(const json_t *request, const struct agent_hooks *hooks)
{
    usec_t timeout = usec_from_seconds(json_number_value(json_object_get(request, "seconds")));
    AUTO_FREE char *dir = json_bytes_value(json_object_get(request, "folder"));
    AUTO_FCLOSE FILE *record = tmpfile();
    AUTO_FCLOSE FILE *errors = record ? tmpfile() : NULL;
    pid_t pid = errors ? -EINVAL : -errno;
    AUTO_ARGS struct args command = {0};
    unpack_words(json_object_get(request, "words"), &command);
    if (errors && dir && command.words.count && !command.failed)
        pid = start_job(hooks, command.words.items, dir, record, errors);
    if (pid < 0)
        return json_pack("{si ss}", "status", EXIT_HITHER_FAILED, "error", strerror(-pid));
    return job_answer(wait_for_job(hooks, pid, timeout), record, errors);
}

json_t *agent_request_hither(char *const *words, char *const *variables)
{
    return json_pack("{ss so so so}", "do", "hither", "words", json_words(words), "variables",
                     json_words(variables), "folder", pack_current_dir());
}

static json_t *run_hither(const struct args *command, const struct agent_hooks *hooks)
{
    AUTO(coprocess_close) struct coprocess child = {.channel = -1, .errors = -1};
    int code = coprocess_start(command, NULL, &child);
    if (code)
        return json_pack("{sb ss}", "ok", false, "error", strerror(-code));
    coprocess_close_input(&child);
    for (bool is_terminated = false; !coprocess_poll(&child);)
        if (!is_terminated && is_cancelled(hooks))
            is_terminated = kill(child.pid, SIGTERM) == 0;
    const char *failure = child.status ? coprocess_last_error(&child, "it failed") : NULL;
    json_t *result = child.output ? json_loadb(child.output, child.length, 0, NULL) : NULL;
    return json_pack("{sb so so}", "ok", !failure, "error", json_text_or_null(failure), "result",
                     result ? result : json_null());
}

/* The agent takes on the directory and the variables itself, and the command inherits them. */
static json_t *serve_hither_in(const char *dir, const json_t *request,
                               const struct agent_hooks *hooks)
{
    AUTO_ARGS struct args variables = {0};
    AUTO_ARGS struct args command = {0};
    unpack_words(json_object_get(request, "variables"), &variables);
    args_add_self(&command);
    unpack_words(json_object_get(request, "words"), &command);
    command.failed |= variables.failed || !agent_set_variables(variables.words.items);
    bool has_dir = dir && agent_enter_dir(dir) == 0;
    json_t *answer = run_hither(&command, hooks);
    json_put(answer, "has_folder", json_boolean(has_dir));
    return answer;
}

static json_t *serve_hither(const json_t *request, const struct agent_hooks *hooks)
{
    AUTO_FREE char *dir = json_bytes_value(json_object_get(request, "folder"));
    return serve_hither_in(dir, request, hooks);
}

json_t *agent_request_room(const struct needs *needs, usec_t timeout)
{
    return json_pack("{ss sI sI sI sf}", "do", "room", "cpus", (json_int_t)needs->cpus, "memory",
                     (json_int_t)needs->memory, "gpus", (json_int_t)needs->gpus, "seconds",
                     usec_to_seconds(timeout));
}

static json_t *serve_room(const json_t *request, const struct agent_hooks *hooks)
{
    const struct needs needs = {(uint64_t)json_get_integer(request, "cpus"),
                                (uint64_t)json_get_integer(request, "memory"),
                                (uint64_t)json_get_integer(request, "gpus")};
    usec_t timeout = usec_from_seconds(json_number_value(json_object_get(request, "seconds")));
    struct room room;
    struct error error;
    (void)hooks;
    return room_await(&needs, timeout, STDIN_FILENO, &room, &error) < 0
               ? json_pack("{so}", "problem", json_text(error.text))
               : json_pack("{so}", "room", room_json(&room));
}

json_t *agent_request_host(const struct host_question *question)
{
    json_t *request = agent_request_hither(question->manifest_command, question->variables);
    json_t *exports = json_array();
    for (size_t i = 0; i < question->paths->count; i++)
        json_array_append_new(exports, export_json(&question->exports[i]));
    json_auto_t *room = agent_request_room(question->needs, 0);
    json_object_update(request, room);
    json_put(request, "do", json_string("host"));
    json_put(request, "dir", work_dir_json(question->dirs));
    json_put(request, "paths", json_words(question->paths->items));
    json_put(request, "exports", exports);
    json_put(request, "settled_before", json_integer(question->settled_before));
    return request;
}

/* Adds the path that an export would have here to `paths`, unless that leads to a mount, which may
 * hang. */
static void add_exported(const struct mounts *mounts, const json_t *json, json_t *answer,
                         struct args *paths)
{
    struct export export;
    char real[PATH_MAX];
    if (!export_parse(json, &export) || !export_from_home(&export, getenv("HOME")) ||
        resolve_locally(mounts, export.path, real) < 0)
        return;
    args_add(paths, export.path, NULL);
    json_put(answer, "export", export_json(&export));
    json_put(answer, "is_server", json_boolean(export_is_ours(&export)));
}

static json_t *view_paths(const json_t *request, const char *dir, const json_t *manifest)
{
    AUTO_MOUNTS struct mounts *mounts = NULL;
    AUTO_ARGS struct args named = {0};
    AUTO_ARGS struct args paths = {0};
    AUTO_ARGS struct args exported = {0};
    json_auto_t *answers = json_array();
    unpack_words(json_object_get(request, "paths"), &named);
    for (size_t i = 0; i < named.words.count; i++) {
        const char *path = named.words.items[i];
        paths.failed |=
            !string_list_take(&paths.words, *path == '/' ? strdup(path) : join_path(dir, path));
    }
    if (named.failed || paths.failed || mounts_read(NULL, &mounts) < 0)
        return NULL;
    int64_t settled_before = json_get_integer(request, "settled_before");
    AUTO_FREE struct data_view *views = data_views_take(&paths.words, settled_before, manifest);
    for (size_t i = 0; views && i < paths.words.count; i++) {
        struct export source;
        json_t *answer = json_pack("{so}", "view", data_view_json(&views[i]));
        if (*views[i].real == '/' && !views[i].error &&
            export_find(mounts, views[i].real, &source)) {
            source.is_read_only |= views[i].is_read_only;
            json_put(answer, "source", export_json(&source));
        }
        add_exported(mounts, json_array_get(json_object_get(request, "exports"), i), answer,
                     &exported);
        json_array_append_new(answers, answer);
    }
    AUTO_FREE struct data_view *more =
        exported.failed ? NULL : data_views_take(&exported.words, settled_before, NULL);
    for (size_t i = 0, next = 0; more && i < json_array_size(answers); i++)
        if (json_object_get(json_array_get(answers, i), "export"))
            json_put(json_array_get(answers, i), "exported_view", data_view_json(&more[next++]));
    return json_incref(answers);
}

/* The room comes last, so that it is fresh and the listing does not count as load. */
static json_t *serve_host(const json_t *request, const struct agent_hooks *hooks)
{
    AUTO(string_list_clear) struct string_list names = {0};
    bool is_same = false;
    int chosen = work_dir_choose(json_object_get(request, "dir"), &names, &is_same);
    const char *dir = names.count ? names.items[chosen < 0 ? 0 : chosen] : "/";
    json_t *answer = serve_hither_in(dir, request, hooks);
    json_put(answer, "dir", json_integer(chosen));
    json_put(answer, "is_same_dir", json_boolean(is_same));
    json_put(answer, "paths", view_paths(request, dir, json_object_get(answer, "result")));
    json_auto_t *room = serve_room(request, hooks);
    json_object_update(answer, room);
    return answer;
}

int agent_send(json_t *message, struct error *error)
{
    AUTO_FREE char *text = json_dumps(message, JSON_COMPACT);
    json_decref(message);
    if (!text || dprintf(STDOUT_FILENO, MARK "%s\n", text) < 0)
        return error_set(error, -EIO, "this node's hither cannot send its answer");
    return 0;
}

static int serve_line(const char *line, const struct agent_hooks *hooks, struct error *error)
{
    static const struct {
        const char *name;
        json_t *(*serve)(const json_t *request, const struct agent_hooks *hooks);
    } methods[] = {{"node", serve_node},     {"path", serve_path}, {"job", serve_job},
                   {"hither", serve_hither}, {"room", serve_room}, {"host", serve_host}};
    json_auto_t *request = json_loads(line, 0, NULL);
    const char *name = json_string_value(json_object_get(request, "do"));
    for (size_t i = 0; name && i < sizeof methods / sizeof *methods; i++)
        if (strcmp(name, methods[i].name) == 0)
            return agent_send(methods[i].serve(request, hooks), error);
    return error_set(error, -ENOSYS,
                     "this node's hither, " HITHER_VERSION ", does not know the request");
}

int agent_serve(const struct agent_hooks *hooks, struct error *error)
{
    char machine[64];
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    (void)kernel_read(machine, sizeof machine, "/proc/sys/kernel/random/boot_id");
    int code = agent_send(json_pack("{so}", "machine", json_text(machine)), error);
    while (!code && !hooks->is_interrupted() && getline(&line, &capacity, stdin) > 0)
        code = serve_line(line, hooks, error);
    return code;
}
