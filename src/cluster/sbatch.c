#include "cluster/sbatch.h"

#include "cluster/cluster.h"
#include "node/kernel.h"
#include "util/cleanup.h"
#include "util/quote.h"
#include "util/text.h"

#include <limits.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_WORD = 4096, LONGEST_SCRIPT = 4 * 1024 * 1024 };

#define BLANKS " \t\r"

/* Splits an #SBATCH line into words, which may be in quotes. A "#" ends the line. */
static int take_directive(const char *line, size_t length, struct string_list *out)
{
    const char *end = line + length;
    while ((line += strspn(line, BLANKS)) < end && *line != '#') {
        char word[LONGEST_WORD];
        size_t used = 0;
        for (char quote = 0; line < end && (quote || !strchr(BLANKS, *line)); line++) {
            if (*line == quote || (!quote && (*line == '"' || *line == '\'')))
                quote = (char)(quote ? 0 : *line);
            else if (used + 1 < sizeof word)
                word[used++] = *line;
        }
        if (!string_list_addf(out, "%.*s", (int)used, word))
            return -ENOMEM;
    }
    return 0;
}

/* The length of the comments at the top, which is where sbatch looks for #SBATCH lines. */
static size_t header_length(const char *script)
{
    const char *line = script;
    for (const char *first; *line && strchr("#\n", *(first = line + strspn(line, BLANKS)));) {
        line = strchrnul(first, '\n');
        line += *line != '\0';
    }
    return (size_t)(line - script);
}

char *search_path(const char *name, int mode)
{
    const char *dirs = getenv("PATH");
    for (size_t length; dirs && *dirs; dirs += length + (dirs[length] == ':')) {
        char path[PATH_MAX];
        length = strcspn(dirs, ":");
        snprintf(path, sizeof path, "%.*s/%s", (int)length, dirs, name);
        if (access(path, mode) == 0)
            return realpath(path, NULL);
    }
    return NULL;
}

/* Like sbatch, it looks in the current directory and then on the PATH. A file that starts with "#!"
 * is taken as a batch script only if it has #SBATCH lines or could not be run as a command. */
static int load_script(const char *name, struct batch *batch, struct error *error)
{
    struct stat st;
    bool is_on_path = !strchr(name, '/') && access(name, F_OK) < 0;
    const char *path = batch->path = is_on_path ? search_path(name, R_OK) : realpath(name, NULL);
    if (!path || stat(path, &st) < 0 || !S_ISREG(st.st_mode))
        return 0;
    AUTO_FREE char *text = malloc(LONGEST_SCRIPT);
    if (!text)
        return error_set(error, -ENOMEM, "out of memory");
    (void)kernel_read(text, LONGEST_SCRIPT, "%s", path);
    bool is_whole = starts_with(text, "#!") && (off_t)strlen(text) + 1 >= st.st_size;
    bool has_lines = starts_with(text, "#SBATCH") || strstr(text, "\n#SBATCH");
    bool is_command = access(path, X_OK) == 0 && (strchr(name, '/') || is_on_path);
    if (is_whole && (has_lines || !is_command) && asprintf(&batch->script, "%s\n", text) < 0)
        batch->script = NULL;
    if (has_lines && !batch->script)
        return error_set(error, -EINVAL,
                         "a batch script must start with #!, and be text of under 4 MiB");
    return 0;
}

static int read_directives(struct batch *batch, struct error *error)
{
    AUTO(string_list_clear) struct string_list words = {0};
    const size_t mark = strlen("#SBATCH");
    const char *end = batch->script + header_length(batch->script);
    if (strstr(batch->script, "\r\n"))
        return error_set(error, -EINVAL, "the script has DOS line breaks, which sbatch refuses");
    for (const char *line = batch->script; line < end;) {
        size_t length = strcspn(line, "\n");
        size_t first = words.count;
        if (starts_with(line, "#SBATCH") && take_directive(line + mark, length - mark, &words) < 0)
            return error_set(error, -ENOMEM, "out of memory");
        if (words.count > first && (strcasecmp(words.items[first], "hetjob") == 0 ||
                                    strcasecmp(words.items[first], "packjob") == 0))
            memcpy(words.items[first], ":", sizeof ":"); /* as on the command line */
        line += length + 1;
    }
    int taken = sbatch_options_read(&batch->given, words.items, FROM_SCRIPT, error);
    return taken < 0 ? taken : 0;
}

/* Reads the options at the start of `words` for the command line, and returns the number of words
 * that they take up. */
static int take_options(struct batch *batch, char *const *words, struct error *error)
{
    int taken = sbatch_options_read(&batch->given, words, FROM_COMMAND_LINE, error);
    for (int i = 0; i < taken; i++)
        if (!string_list_add(&batch->options, words[i]))
            return error_set(error, -ENOMEM, "out of memory");
    return taken;
}

int batch_read(char *const *options, char *const *words, struct batch *batch, struct error *error)
{
    int taken = take_options(batch, options, error);
    if (taken >= 0 && options && options[taken])
        return error_set(error, -EINVAL, "--sbatch '%.200s' is neither an option nor its value",
                         options[taken]);
    if (taken < 0 || (taken = take_options(batch, words, error)) < 0)
        return taken;
    words += taken;
    batch->words = words + (*words && strcmp(*words, "--") == 0);
    if (!*batch->words)
        return error_set(error, -EINVAL, "sbatch's options need a command or a script after them");
    int code = load_script(*batch->words, batch, error);
    if (!code && batch->script)
        code = read_directives(batch, error);
    return code ? code : sbatch_options_read_variables(&batch->given, error);
}

void batch_free(struct batch *batch)
{
    string_list_clear(&batch->options);
    sbatch_options_free(&batch->given);
    free(batch->script);
    free(batch->path);
    *batch = (struct batch){0};
}

static bool is_for_a_shell(const char *script)
{
    static const char *const shells[] = {"sh", "bash", "dash", "ksh", "zsh"};
    char line[256];
    snprintf(line, sizeof line, "%.*s", (int)strcspn(script, "\n"), script);
    char *rest = line;
    for (const char *word; (word = strsep(&rest, "/ \t"));)
        for (size_t i = 0; i < sizeof shells / sizeof *shells; i++)
            if (strcmp(word, shells[i]) == 0)
                return true;
    return false;
}

static void write_words(char *const *words, FILE *out)
{
    for (; *words; words++) {
        fputc(' ', out);
        quote_word(*words, out);
    }
}

/* A shell script starts itself again under hither, so that Slurm's copy of it runs, as it was when
 * it was submitted. A script for another interpreter is run from where it is. The inserted line
 * also cancels the job that would lift the exclusion, unless other tasks of an array may still need
 * it. */
void batch_write(const struct batch *batch, char *const *run, FILE *out)
{
    const char *script = batch->script ? batch->script : "#!\n";
    bool restarts = is_for_a_shell(script);
    size_t first = strcspn(script, "\n");
    size_t header = header_length(script);
    fprintf(out, "%.*s%.*s\n", restarts ? (int)first : 9, restarts ? script : "#!/bin/sh",
            (int)(header - first), script + first);
    fputs("[ \"${" SUBMITTED_VARIABLE "-}\" = \"$SLURM_JOB_ID\" ] || { export " SUBMITTED_VARIABLE
          "=\"$SLURM_JOB_ID\"; "
          "[ -n \"${SLURM_ARRAY_JOB_ID-}\" ] || scancel -Q --name=" RELEASE_NAME
          "\"$SLURM_JOB_ID\" "
          "--user=\"$(id -u)\" || true; exec",
          out);
    write_words(run, out);
    if (restarts) {
        fprintf(out, " \"$0\" \"$@\"; }\n%s", script + header);
        return;
    }
    if (batch->script) {
        char line[256];
        snprintf(line, sizeof line, "%.*s", (int)first - 2, script + 2);
        char *rest = line;
        for (char *word; (word = strsep(&rest, BLANKS));)
            write_words((char *[]){*word ? word : NULL, NULL}, out);
        write_words((char *[]){batch->path, NULL}, out);
    }
    write_words(batch->words + (batch->script != NULL), out);
    fputs("; }\n", out);
}

char *const *batch_arguments(const struct batch *batch)
{
    static char *const none[] = {NULL};
    return batch->script && is_for_a_shell(batch->script) ? batch->words + 1 : none;
}
