#include "writeback/launches.h"

#include "util/files.h"
#include "util/lines.h"
#include "util/text.h"
#include "writeback/spread.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Words follow one another, each with its NUL, up to an empty one. */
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

/* Returns the first word that is no option of ssh's, or NULL at one with which no command runs. */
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

/* What the words of a launch say, with those of its script. */
struct signs {
    bool names_dir, runs_hither, has_output, waits_for_us;
};

static bool waits_for_this_job(const char *text)
{
    const char *id = getenv("SLURM_JOB_ID");
    const char *wait = strstr(text, "afterok:");
    wait = wait ? wait : strstr(text, "afterany:");
    return id && wait && strtol(strchr(wait, ':') + 1, NULL, 10) == strtol(id, NULL, 10);
}

static void read_signs(const struct spool *spool, const char *text, struct signs *signs)
{
    signs->names_dir |= strstr(text, spool->id) != NULL;
    signs->waits_for_us |= waits_for_this_job(text);
    if (*text == '#') /* Slurm has an --output too */
        return;
    signs->runs_hither |= strcmp(basename(text), "hither") == 0 || strstr(text, "hither run");
    signs->has_output |= signs->runs_hither && strstr(text, "--output");
}

static void read_script(const struct spool *spool, const char *cwd, const char *word,
                        struct signs *signs)
{
    char path[2 * LAUNCH_RECORD_MAX];
    struct stat st;
    snprintf(path, sizeof path, "%s/%s", *word == '/' ? "" : cwd, word);
    if (stat(path, &st) < 0 || !S_ISREG(st.st_mode))
        return;
    struct lines lines = lines_open(path, 1);
    for (const char *line; (line = lines_next(&lines));)
        read_signs(spool, line, signs);
    lines_close(&lines);
}

/* Work that is not told of this directory is a job of its own if it gets another from hither, or
 * cannot start before this job has ended. */
static bool is_job_of_its_own(const struct spool *spool, const char *cwd, const char *words,
                              bool is_batch)
{
    struct signs signs = {.names_dir = strstr(cwd, spool->id)};
    for (const char *word = words; *word; word = after(word)) {
        read_signs(spool, word, &signs);
        if (is_batch)
            read_script(spool, cwd, word, &signs);
    }
    return !signs.names_dir && (signs.has_output || (is_batch && signs.waits_for_us));
}

static bool is_harmless(const struct spool *spool, const struct launcher *launcher, const char *cwd,
                        const char *words)
{
    long nodes = spread_count_nodes();
    if ((launcher->kind == LAUNCHER_MPI && nodes <= 1) ||
        (launcher->kind == LAUNCHER_STEP && nodes == 1) ||
        is_one_of(words, "--version\0-V\0--help\0--usage\0--test-only\0"))
        return true;
    return (strcmp(launcher->name, "ssh") == 0 && ssh_is_harmless(words)) ||
           is_job_of_its_own(spool, cwd, words, launcher->kind == LAUNCHER_BATCH);
}

bool launches_reach_out(struct upload *upload)
{
    struct tracking *tracking = upload->tracking;
    int fd = openat(upload->spool->fd, LAUNCHES_FILE, O_RDONLY | O_CLOEXEC);
    while (fd >= 0 && !*tracking->launcher) {
        char record[LAUNCH_RECORD_MAX] = "";
        ssize_t got = pread(fd, record, sizeof record, upload->judged_launches);
        const char *end = got > 0 ? memmem(record, (size_t)got, "\0", 2) : NULL;
        if (!end)
            break;
        const char *name = after(record);
        const struct launcher *launcher = launcher_named(name, strlen(name));
        if (launcher && !is_harmless(upload->spool, launcher, record, after(name)))
            memcpy(tracking->launcher, launcher->name, sizeof tracking->launcher);
        upload->judged_launches += end - record + 2;
    }
    close_open(&fd);
    return *tracking->launcher;
}

void launches_forget(const struct spool *spool)
{
    (void)unlinkat(spool->fd, LAUNCHES_FILE, 0);
}
