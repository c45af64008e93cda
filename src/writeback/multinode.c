#include "writeback/multinode.h"

#include "shm/launchers.h"
#include "util/lines.h"
#include "util/text.h"

#include <fcntl.h>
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
    AUTO(lines_close) struct lines lines = lines_open(path, 16);
    const char *first = lines_next(&lines);
    long count = first ? 1 : 0;
    for (const char *line; count == 1 && (line = lines_next(&lines));)
        count += *line && strcmp(line, first) != 0;
    return count;
}

/* LSF lists "HOST SLOTS" for each node. */
static long count_pairs(const char *text)
{
    int end = 0;
    (void)sscanf(text, " %*s %*s %n", &end);
    return !end ? 0 : text[end] ? 2 : 1;
}

/* The nodes of the job's allocation: 0 if there is none, 1, or some greater number. */
static long count_nodes(void)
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

/* Returns the first launcher that `text` names. With `is_confined`, the allocation has one node, so
 * launchers that keep to it do not count. */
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
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool has_start = fd >= 0 && pread(fd, start, sizeof start - 1, 0) > 0;
    start[strcspn(start, "\n")] = '\0';
    return has_start && starts_with(start, "#!") && strstr(start, "sh");
}

static const char *find_in_script(const char *path, bool is_for_shell, bool is_confined)
{
    struct stat st;
    const char *name = NULL;
    if (stat(path, &st) < 0 || !S_ISREG(st.st_mode) || (!is_for_shell && !is_shell_script(path)))
        return NULL;
    AUTO(lines_close) struct lines lines = lines_open(path, 1);
    for (const char *line; !name && (line = lines_next(&lines));)
        name = *line == '#' ? NULL : find_in_text(line, is_confined);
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

const char *multinode_reason(char *const *command)
{
    static char reason[64];
    long nodes = count_nodes();
    if (nodes > 1 && !is_step_on_this_node())
        return "its allocation has several nodes";
    if (is_one_of_many_ranks())
        return "it is one of several MPI ranks";
    const char *launcher = find_launcher(command, nodes == 1);
    if (launcher)
        snprintf(reason, sizeof reason, "it uses %s", launcher);
    return launcher ? reason : NULL;
}

/* The next word of a record. Each word ends in a NUL, and an empty one ends the record. */
static const char *after(const char *word)
{
    return *word ? word + strlen(word) + 1 : word;
}

static bool is_one_of(const char *word, const char *choices)
{
    for (; *choices; choices = after(choices))
        if (strcmp(word, choices) == 0)
            return true;
    return false;
}

static bool is_this_host(const char *host)
{
    char own[HOST_NAME_MAX + 1] = "";
    host = strchr(host, '@') ? strrchr(host, '@') + 1 : host;
    (void)gethostname(own, HOST_NAME_MAX);
    return strcmp(host, own) == 0 || strcmp(host, "localhost") == 0 ||
           strcmp(host, "127.0.0.1") == 0;
}

/* Returns the first word that is not an option of ssh, or NULL at an option with which no command
 * runs. */
static const char *skip_ssh_options(const char *word)
{
    for (; *word == '-'; word = after(word)) {
        size_t flags = strcspn(word, "BbcDEeFIiJLlmOoPpQRSWw"); /* these take a value */
        if (strcspn(word, "GNOQsVW") <= flags && word[strcspn(word, "GNOQsVW")])
            return NULL;
        if (word[flags] && !word[flags + 1])
            word = after(word);
    }
    return word;
}

/* Tunnels, and the far ends of git, rsync, scp and sftp, do none of the job's work. */
static bool ssh_is_harmless(const char *words)
{
    const char *host = skip_ssh_options(words);
    const char *command = host ? skip_ssh_options(after(host)) : NULL;
    return !command || is_this_host(host) || starts_with(command, "git-") ||
           starts_with(command, "scp -") ||
           (strcmp(command, "rsync") == 0 && strcmp(after(command), "--server") == 0);
}

/* What the arguments of a launch, and the script that it submits, say about the new work. */
struct clues {
    bool names_dir, runs_hither, has_output, waits_for_us;
};

static bool waits_for_this_job(const char *text)
{
    const char *id = getenv("SLURM_JOB_ID");
    const char *wait = strstr(text, "afterok:");
    wait = wait ? wait : strstr(text, "afterany:");
    return id && wait && strtol(strchr(wait, ':') + 1, NULL, 10) == strtol(id, NULL, 10);
}

static void read_clues(const struct spool *spool, const char *text, struct clues *clues)
{
    clues->names_dir |= strstr(text, spool->id) != NULL;
    clues->waits_for_us |= waits_for_this_job(text);
    if (*text == '#') /* #SBATCH has an --output too */
        return;
    clues->runs_hither |= strcmp(basename(text), "hither") == 0 || strstr(text, "hither run");
    clues->has_output |= clues->runs_hither && strstr(text, "--output");
}

static void read_script(const struct spool *spool, const char *cwd, const char *word,
                        struct clues *clues)
{
    char path[2 * LAUNCH_RECORD_MAX];
    struct stat st;
    snprintf(path, sizeof path, "%s/%s", *word == '/' ? "" : cwd, word);
    if (stat(path, &st) < 0 || !S_ISREG(st.st_mode))
        return;
    AUTO(lines_close) struct lines lines = lines_open(path, 1);
    for (const char *line; (line = lines_next(&lines));)
        read_clues(spool, line, clues);
}

/* Work that is not given our directory is a separate job if it runs under its own --output, or
 * cannot start before this job has ended. */
static bool is_job_of_its_own(const struct spool *spool, const char *cwd, const char *words,
                              bool is_batch)
{
    struct clues clues = {.names_dir = strstr(cwd, spool->id)};
    for (const char *word = words; *word; word = after(word)) {
        read_clues(spool, word, &clues);
        if (is_batch)
            read_script(spool, cwd, word, &clues);
    }
    return !clues.names_dir && (clues.has_output || (is_batch && clues.waits_for_us));
}

static bool is_harmless(const struct spool *spool, const struct launcher *launcher, const char *cwd,
                        const char *words)
{
    long nodes = count_nodes();
    if ((launcher->kind == LAUNCHER_MPI && nodes <= 1) ||
        (launcher->kind == LAUNCHER_STEP && nodes == 1) ||
        is_one_of(words, "--version\0-V\0--help\0--usage\0--test-only\0"))
        return true;
    return (strcmp(launcher->name, "ssh") == 0 && ssh_is_harmless(words)) ||
           is_job_of_its_own(spool, cwd, words, launcher->kind == LAUNCHER_BATCH);
}

bool launches_check(struct upload *upload)
{
    struct upload_status *status = upload->status;
    AUTO_CLOSE int fd = openat(upload->spool->fd, LAUNCHES_FILE, O_RDONLY | O_CLOEXEC);
    while (fd >= 0 && !*status->launcher) {
        char record[LAUNCH_RECORD_MAX] = "";
        ssize_t got = pread(fd, record, sizeof record, upload->checked_launches);
        const char *end = got > 0 ? memmem(record, (size_t)got, "\0", 2) : NULL;
        if (!end)
            break;
        const char *name = after(record);
        const struct launcher *launcher = launcher_at(name);
        if (launcher && !is_harmless(upload->spool, launcher, record, after(name)))
            memcpy(status->launcher, launcher->name, sizeof status->launcher);
        upload->checked_launches += end - record + 2;
    }
    return *status->launcher;
}

void launches_forget(const struct spool *spool)
{
    (void)unlinkat(spool->fd, LAUNCHES_FILE, 0);
}
