#include "follow/launch.h"

#include "cluster/sbatch.h"
#include "job/library.h"
#include "node/kernel.h"
#include "util/text.h"

#include <libgen.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD"
#define SEARCH_PATH "LD_LIBRARY_PATH"

/* The variables that list which others srun and Open MPI pass on, and what we add to the second. */
#define EXPORTS "SLURM_EXPORT_ENV"
#define ENV_LIST_PARAMETER "mca_base_env_list"
#define ENV_LIST "OMPI_MCA_" ENV_LIST_PARAMETER
#define ENV_LIST_ADDITION ";" PRELOAD ";" FOLLOW_VARIABLE ";" PLAN_VARIABLE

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

/* Whether a word may be the program that srun is to run, after which the words are not srun's. */
static bool may_be_program(const char *word, const char *previous)
{
    struct stat st;
    if (*word == '-')
        return false;
    if (*previous != '-' || strchr(previous, '='))
        return true;
    AUTO_FREE char *found = strchr(word, '/') ? NULL : search_path(word, X_OK);
    return found || (stat(word, &st) == 0 && S_ISREG(st.st_mode) && access(word, X_OK) == 0);
}

/* A batch job that was submitted with --export has that as srun's default, in a variable. */
static int widen_srun(char *const *arguments, json_t *plan, const char *alias_dir, struct args *out)
{
    static const char option[] = "--export=";
    const char *inherited = getenv(EXPORTS);
    plan_set(plan, PLAN_EXPORTS, inherited);
    AUTO_FREE char *widened = inherited ? widen_exports(inherited, alias_dir) : NULL;
    if (widened && setenv(EXPORTS, widened, 1) < 0)
        return -errno;
    args_add(out, *arguments++, NULL);
    for (; *arguments && strcmp(*arguments, "--") != 0; arguments++) {
        bool is_value = strcmp(arguments[-1], "--export") == 0;
        if (!is_value && may_be_program(*arguments, arguments[-1]))
            break;
        const char *exports = is_value                          ? *arguments
                              : starts_with(*arguments, option) ? *arguments + strlen(option)
                                                                : NULL;
        AUTO_FREE char *value = exports ? widen_exports(exports, alias_dir) : NULL;
        args_addf(out, "%s%s", value && !is_value ? option : "", value ? value : *arguments);
    }
    args_append(out, arguments);
    return 0;
}

/* A batch script has SLURM_TASK_PID too, so an srun that replaces it would pass for a task. */
static int prepare_srun(char *library, char *const *arguments, json_t *plan, struct args *out)
{
    char dir[PATH_MAX];
    snprintf(dir, sizeof dir, "%s/" ALIAS_DIR, dirname(library));
    plan_set(plan, PLAN_ALIAS_DIR, dir);
    unsetenv("SLURM_TASK_PID");
    int error = variable_add_item(PRELOAD, ALIAS);
    if (error || (error = variable_add_item(SEARCH_PATH, dir)))
        return error;
    return widen_srun(arguments, plan, dir, out);
}

/* Open MPI's mpirun is a link to its runtime's launcher, or else lies beside ompi_info. */
static bool is_open_mpi(const char *path)
{
    char real[PATH_MAX], beside[PATH_MAX + sizeof "/ompi_info"];
    const char *slash = realpath(path, real) ? strrchr(real, '/') : NULL;
    if (!slash || strstr(slash, "hydra"))
        return false;
    snprintf(beside, sizeof beside, "%.*s/ompi_info", (int)(slash - real), real);
    return strstr(slash, "rterun") || access(beside, X_OK) == 0;
}

/* Over ssh, Open MPI passes on only the variables that it is given for each program, either with -x
 * or in one list, but not in both ways. */
static int widen_open_mpi(char *const *arguments, json_t *plan, struct args *out)
{
    const char *list = getenv(ENV_LIST);
    bool has_list = list, has_preload = list && strstr(list, PRELOAD);
    for (char *const *word = arguments; *word; word++) {
        has_list |= strcmp(*word, ENV_LIST_PARAMETER) == 0;
        has_preload |= strstr(*word, PRELOAD) != NULL;
    }
    json_object_set_new(plan, PLAN_ADDS_PRELOAD, json_boolean(!has_preload));
    for (char *const *word = arguments; *word; word++) {
        bool is_list = word > arguments && strcmp(word[-1], ENV_LIST_PARAMETER) == 0;
        args_addf(out, "%s%s", *word, is_list ? ENV_LIST_ADDITION : "");
        if (!has_list && (word == arguments || strcmp(*word, ":") == 0))
            args_add(out, "-x", PRELOAD, "-x", FOLLOW_VARIABLE, "-x", PLAN_VARIABLE, NULL);
    }
    AUTO_FREE char *longer = list ? malloc(strlen(list) + sizeof ENV_LIST_ADDITION) : NULL;
    if (longer)
        sprintf(longer, "%s" ENV_LIST_ADDITION, list);
    return longer && setenv(ENV_LIST, longer, 1) < 0 ? -errno : 0;
}

/* An mpirun that a rank starts would pass for a rank itself. */
static int prepare_mpirun(const char *library, const char *path, char *const *arguments,
                          json_t *plan, struct args *out)
{
    unsetenv("OMPI_COMM_WORLD_RANK");
    unsetenv("PMI_RANK");
    int error = variable_add_item(PRELOAD, library);
    if (!error && is_open_mpi(path))
        return widen_open_mpi(arguments, plan, out);
    args_append(out, arguments);
    return error;
}

int launch_prepare(const char *path, char *const *arguments, json_t *plan, struct args *out)
{
    char library[PATH_MAX];
    const struct launcher *launcher = launcher_at(path);
    int error = launcher && launcher->starts ? library_find(RANK_LIBRARY, library) : -EINVAL;
    if (!error)
        error = launcher->starts == FOLLOW_TASKS
                    ? prepare_srun(library, arguments, plan, out)
                    : prepare_mpirun(library, path, arguments, plan, out);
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
    char *list = getenv(ENV_LIST);
    char *addition = list ? strstr(list, ENV_LIST_ADDITION) : NULL;
    if (addition)
        *addition = '\0';
    plan_set(plan, PLAN_ALIAS_DIR, NULL);
    plan_set(plan, PLAN_EXPORTS, NULL);
    plan_set(plan, PLAN_ADDS_PRELOAD, NULL);
}
