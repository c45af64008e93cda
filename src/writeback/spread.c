#include "writeback/spread.h"

#include "shm/output_notes.h"
#include "util/lines.h"
#include "util/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHELL_SEPARATORS " \t\n;&|()`\"'"

static long number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

/* PBS lists a node once for each of its slots. */
static long count_listed(const char *path)
{
    struct lines lines = lines_open(path, 16);
    const char *first = lines_next(&lines);
    long count = first ? 1 : 0;
    for (const char *line; count == 1 && (line = lines_next(&lines));)
        count += *line && strcmp(line, first) != 0;
    lines_close(&lines);
    return count;
}

/* LSF lists "HOST SLOTS" for each node. */
static long count_pairs(const char *text)
{
    int end = 0;
    (void)sscanf(text, " %*s %*s %n", &end);
    return !end ? 0 : text[end] ? 2 : 1;
}

long spread_count_nodes(void)
{
    const char *listed = getenv("PBS_NODEFILE"), *pairs = getenv("LSB_MCPU_HOSTS");
    if (number_in("SLURM_HET_SIZE") > 1)
        return 2;
    if (number_in("SLURM_JOB_NUM_NODES"))
        return number_in("SLURM_JOB_NUM_NODES");
    return listed ? count_listed(listed) : pairs ? count_pairs(pairs) : number_in("NHOSTS");
}

/* Ranks of one program may hand each other the path, or write one file together. */
static bool is_one_of_many_ranks(void)
{
    return number_in("OMPI_COMM_WORLD_SIZE") > 1 || number_in("PMI_SIZE") > 1;
}

static const char *find_in_text(const char *text, bool is_confined)
{
    for (size_t length; *(text += strspn(text, SHELL_SEPARATORS)); text += length) {
        length = strcspn(text, SHELL_SEPARATORS);
        const char *slash = memrchr(text, '/', length);
        const char *name = slash ? slash + 1 : text;
        const struct launcher *launcher = launcher_named(name, (size_t)(text + length - name));
        if (launcher && !(is_confined && launcher->kind <= LAUNCHER_STEP))
            return launcher->name;
    }
    return NULL;
}

static bool is_shell_name(const char *name)
{
    const char *last = basename(name);
    return strlen(last) >= 2 && strlen(last) <= 4 && strcmp(last + strlen(last) - 2, "sh") == 0;
}

static bool is_shell_script(const char *path)
{
    char start[128] = "";
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool has_start = fd >= 0 && pread(fd, start, sizeof start - 1, 0) > 0;
    if (fd >= 0)
        close(fd);
    start[strcspn(start, "\n")] = '\0';
    return has_start && starts_with(start, "#!") && strstr(start, "sh");
}

static const char *find_in_script(const char *path, bool is_for_shell, bool is_confined)
{
    struct stat st;
    const char *name = NULL;
    if (stat(path, &st) < 0 || !S_ISREG(st.st_mode) || (!is_for_shell && !is_shell_script(path)))
        return NULL;
    struct lines lines = lines_open(path, 1);
    for (const char *line; !name && (line = lines_next(&lines));)
        name = *line == '#' ? NULL : find_in_text(line, is_confined);
    lines_close(&lines);
    return name;
}

/* Looks at the command's words, and into the shell script that it is or gives to a shell. */
static const char *find_launcher(char *const *command, bool is_confined)
{
    const char *name = strchr(*command, '/') ? find_in_script(*command, false, is_confined) : NULL;
    bool follows_shell = false;
    for (char *const *word = command; !name && *word; word++) {
        name = find_in_text(*word, is_confined);
        if (!name && follows_shell && **word != '-')
            name = find_in_script(*word, true, is_confined);
        follows_shell = is_shell_name(*word) || (follows_shell && **word == '-');
    }
    return name;
}

/* A step on one node of a larger allocation is a job of its own, unless it launches more. A batch
 * job may have inherited these variables from a step elsewhere that submitted it. */
static bool is_step_on_this_node(void)
{
    const char *nodes = getenv("SLURM_STEP_NODELIST"), *own = getenv("SLURMD_NODENAME");
    return nodes && own && strcmp(nodes, own) == 0;
}

const char *spread_reason(char *const *command)
{
    static char reason[64];
    long nodes = spread_count_nodes();
    if (nodes > 1 && !is_step_on_this_node())
        return "its allocation has several nodes";
    if (is_one_of_many_ranks())
        return "it is one of several MPI ranks";
    const char *launcher = find_launcher(command, nodes == 1);
    if (launcher)
        snprintf(reason, sizeof reason, "it uses %s", launcher);
    return launcher ? reason : NULL;
}
