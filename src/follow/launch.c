#include "follow/launch.h"

#include "job/library.h"
#include "node/kernel.h"
#include "util/text.h"

#include <strings.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD"
#define SEARCH_PATH "LD_LIBRARY_PATH"
#define EXPORTS "SLURM_EXPORT_ENV"

/* On a node that lacks a preloaded library, as in many containers, the loader prints an error for
 * each process. So srun gets ours under the name of an idle one that comes with glibc, in a
 * directory at the end of the search path. Such a node then loads glibc's, and prints nothing.
 * mpirun cannot have that: over ssh, our search path would replace that of the node's login. */
#define ALIAS_DIR "hither-rank"
#define ALIAS "libpcprofile.so"

/* The keys that this file adds to the plan: the directory with the alias, the list of variables
 * that srun was told to pass on, and whether LD_PRELOAD is passed on only for our sake. */
#define PLAN_ALIAS_DIR "alias_dir"
#define PLAN_EXPORTS "exports"
#define PLAN_ADDS_PRELOAD "adds_preload"

enum { PROBE_TIMEOUT = 20 * SECOND };

/* An item of srun's --export, which is NAME or NAME=VALUE. */
static bool is_item_for(const char *item, const char *name)
{
    return starts_with(item, name) && strchr("=", item[strlen(name)]);
}

/* The value for srun's --export that passes on what `exports` does, and what a rank needs to be
 * followed. The caller frees it. Variables that the user has left out stay so. */
static char *widen_exports(const char *exports, const char *alias_dir)
{
    struct {
        const char *name, *item;
        bool is_listed;
    } lists[] = {{PRELOAD, ALIAS, false}, {SEARCH_PATH, alias_dir, false}};
    bool has_all = strncasecmp(exports, "ALL", 3) == 0 && strchr(",", exports[3]);
    bool has_none = strcasecmp(exports, "NONE") == 0 || strcasecmp(exports, "NIL") == 0;
    char *text = NULL;
    size_t size = 0;
    AUTO_FREE char *items = strdup(has_none ? "" : exports);
    FILE *out = items ? open_memstream(&text, &size) : NULL;
    if (!out)
        return NULL;
    for (char *rest = items, *item; rest && *rest && (item = strsep(&rest, ","));) {
        fputs(item, out);
        for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
            lists[i].is_listed |= is_item_for(item, lists[i].name);
            if (is_item_for(item, lists[i].name) && strchr(item, '='))
                fprintf(out, ":%s", lists[i].item);
        }
        fputc(',', out);
    }
    for (size_t i = 0; !has_all && i < sizeof lists / sizeof *lists; i++)
        if (!lists[i].is_listed)
            fprintf(out, "%s=%s,", lists[i].name, lists[i].item);
    fputs(FOLLOW_VARIABLE "," PLAN_VARIABLE, out);
    return fclose(out) == 0 ? text : NULL;
}

static bool has_export(char *const *words)
{
    while (*words && !starts_with(*words, "--export"))
        words++;
    return *words;
}

/* Whether srun takes the word after `option` for its value. If so it takes "--version" for that,
 * and fails, for it has no program to run. */
static bool takes_value(const char *srun, const char *option)
{
    if (starts_with(option, "--") && strchr(option, '='))
        return false;
    AUTO_ARGS struct args probe = {0};
    args_add(&probe, srun, option, "--version", NULL);
    return coprocess_run(&probe, NULL, PROBE_TIMEOUT, NULL, &(struct error){0}) < 0;
}

/* A batch job that was submitted with --export has that as srun's default, in a variable. */
static int widen_srun(const char *path, char *const *arguments, json_t *plan, const char *alias_dir,
                      struct args *out)
{
    static const char option[] = "--export=";
    const char *inherited = getenv(EXPORTS);
    plan_set(plan, PLAN_EXPORTS, inherited);
    AUTO_FREE char *widened = inherited ? widen_exports(inherited, alias_dir) : NULL;
    if (widened && setenv(EXPORTS, widened, 1) < 0)
        return -errno;
    args_add(out, *arguments++, NULL);
    while (has_export(arguments) && **arguments == '-' && strcmp(*arguments, "--") != 0) {
        const char *word = *arguments++;
        const char *value = *arguments && takes_value(path, word) ? *arguments++ : NULL;
        const char *exports = strcmp(word, "--export") == 0 ? value
                              : starts_with(word, option)   ? word + strlen(option)
                                                            : NULL;
        AUTO_FREE char *wider = exports ? widen_exports(exports, alias_dir) : NULL;
        if (wider)
            args_addf(out, "%s%s", option, wider);
        else
            args_add(out, word, value, NULL);
    }
    args_append(out, arguments);
    return 0;
}

/* A batch script has SLURM_TASK_PID too, so an srun that replaces it would pass for a task. */
static int prepare_srun(const char *path, char *const *arguments, json_t *plan, struct args *out)
{
    char dir[PATH_MAX];
    int error = library_locate(ALIAS_DIR, dir);
    if (error || (error = widen_srun(path, arguments, plan, dir, out)) ||
        (error = variable_add_item(PRELOAD, ALIAS)))
        return error;
    plan_set(plan, PLAN_ALIAS_DIR, dir);
    unsetenv("SLURM_TASK_PID");
    return variable_add_item(SEARCH_PATH, dir);
}

/* Up to release 4, Open MPI refuses -x if it has a list of variables to pass on. That may come from
 * its arguments, from a file that they name, or from anywhere that ompi_info knows. */
static bool may_have_env_list(const char *ompi_info, char *const *arguments)
{
    static const char setting[] = ":mca_base_env_list:value:";
    for (; *arguments; arguments++) {
        const char *name = *arguments + strspn(*arguments, "-");
        if (starts_with(name, "mca_base_") ||
            (name > *arguments && (strcmp(name, "tune") == 0 || strcmp(name, "am") == 0)))
            return true;
    }
    AUTO_ARGS struct args query = {0};
    AUTO(string_list_clear) struct string_list lines = {0};
    args_add(&query, "env", "OMPI_MCA_mca_base_component_path=/dev/null", /* which saves time */
             ompi_info, "--param", "mca", "base", "--level", "9", "--parsable", NULL);
    (void)coprocess_run(&query, NULL, PROBE_TIMEOUT, &lines, &(struct error){0});
    for (size_t i = 0; i < lines.count; i++) {
        const char *found = strstr(lines.items[i], setting);
        if (found)
            return found[strlen(setting)];
    }
    return true;
}

/* Whether this is the mpirun of Open MPI, which lies beside ompi_info, and would accept -x. */
static bool takes_x_option(const char *path, char *const *arguments)
{
    char real[PATH_MAX], ompi_info[PATH_MAX + sizeof "/ompi_info"];
    const char *slash = realpath(path, real) ? strrchr(real, '/') : NULL;
    if (!slash || strstr(slash, "hydra"))
        return false;
    snprintf(ompi_info, sizeof ompi_info, "%.*s/ompi_info", (int)(slash - real), real);
    return access(ompi_info, X_OK) == 0 &&
           !(strstr(slash, "orterun") && may_have_env_list(ompi_info, arguments));
}

/* Over ssh, Open MPI passes on only the variables that it is given for each program. */
static void widen_open_mpi(char *const *arguments, json_t *plan, struct args *out)
{
    bool has_preload = false;
    for (char *const *word = arguments; *word; word++) {
        has_preload |= starts_with(*word, PRELOAD);
        args_add(out, *word, NULL);
        if (word == arguments || strcmp(*word, ":") == 0)
            args_add(out, "-x", PRELOAD, "-x", FOLLOW_VARIABLE, "-x", PLAN_VARIABLE, NULL);
    }
    json_object_set_new(plan, PLAN_ADDS_PRELOAD, json_boolean(!has_preload));
}

/* An mpirun that a rank starts would pass for a rank itself. */
static int prepare_mpirun(const char *path, char *const *arguments, json_t *plan, struct args *out)
{
    char library[PATH_MAX];
    int error = library_find(RANK_LIBRARY, library);
    if (error)
        return error;
    if (takes_x_option(path, arguments))
        widen_open_mpi(arguments, plan, out);
    else
        args_append(out, arguments);
    unsetenv("OMPI_COMM_WORLD_RANK");
    unsetenv("PMI_RANK");
    return variable_add_item(PRELOAD, library);
}

int launch_prepare(const char *path, char *const *arguments, json_t *plan, struct args *out)
{
    const struct launcher *launcher = launcher_at(path);
    if (!launcher)
        return -EINVAL;
    int error = (launcher->starts == FOLLOW_TASKS ? prepare_srun : prepare_mpirun)(path, arguments,
                                                                                   plan, out);
    return error ? error : out->failed ? -ENOMEM : plan_write(plan, launcher->starts);
}

/* A rank of Open MPI would have had the LD_PRELOAD of the daemon that started it. */
static void take_parents_preload(void)
{
    static char text[1 << 20];
    ssize_t length = kernel_read(text, sizeof text, "/proc/%d/environ", getppid());
    if (length > 0)
        unsetenv(PRELOAD);
    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(text + at) + 1)
        if (starts_with(text + at, PRELOAD "="))
            (void)setenv(PRELOAD, text + at + strlen(PRELOAD "="), 1);
}

void launch_undo(json_t *plan)
{
    AUTO_FREE char *alias_dir = plan_get(plan, PLAN_ALIAS_DIR);
    AUTO_FREE char *exports = plan_get(plan, PLAN_EXPORTS);
    if (json_is_true(json_object_get(plan, PLAN_ADDS_PRELOAD)))
        take_parents_preload();
    variable_drop_item(PRELOAD, alias_dir ? ALIAS : RANK_LIBRARY);
    if (alias_dir)
        variable_drop_item(SEARCH_PATH, ALIAS_DIR);
    if (exports)
        (void)setenv(EXPORTS, exports, 1);
    plan_set(plan, PLAN_ALIAS_DIR, NULL);
    plan_set(plan, PLAN_EXPORTS, NULL);
    plan_set(plan, PLAN_ADDS_PRELOAD, NULL);
}
