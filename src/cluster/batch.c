#include "cluster/batch.h"

#include "node/kernel.h"
#include "util/quote.h"
#include "util/text.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_WORD = 4096, LONGEST_SCRIPT = 4 * 1024 * 1024 };

#define BLANKS " \t\r"

/* sbatch's options that never take the next word. */
static const char plain_letters[] = "hHkOQsvVW";
static const char plain_names[] =
    " contiguous exclusive get-user-env hold ignore-pbs nice no-kill no-requeue overcommit "
    "oversubscribe parsable propagate quiet reboot requeue spread-job test-only use-min-nodes "
    "verbose wait ";

static bool takes_next_word(const char *word)
{
    char spaced[64]; /* with no blank after it, since a name may be cut short */
    snprintf(spaced, sizeof spaced, " %s", word + (word[1] == '-' ? 2 : 1));
    if (word[1] == '-')
        return !strchr(word, '=') && !strstr(plain_names, spaced);
    return word[1] && !word[2] && !strchr(plain_letters, word[1]);
}

/* Words may be in quotes, and a "#" ends the line. */
static bool take_directive(const char *line, size_t length, struct string_list *out)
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
            return false;
    }
    return true;
}

/* The comments at the top, where sbatch looks for its lines. */
static size_t header_length(const char *script)
{
    const char *line = script;
    for (const char *first; *line && strchr("#\n", *(first = line + strspn(line, BLANKS)));) {
        line = strchrnul(first, '\n');
        line += *line != '\0';
    }
    return (size_t)(line - script);
}

/* As sbatch looks for a script. */
static char *find_file(const char *name)
{
    char path[PATH_MAX];
    const char *dirs = strchr(name, '/') || access(name, F_OK) == 0 ? NULL : getenv("PATH");
    for (size_t length; dirs && *dirs; dirs += length + (dirs[length] == ':')) {
        length = strcspn(dirs, ":");
        snprintf(path, sizeof path, "%.*s/%s", (int)length, dirs, name);
        if (access(path, R_OK) == 0)
            return realpath(path, NULL);
    }
    return realpath(name, NULL);
}

/* A program that starts with "#!" is still a command, unless it is written for sbatch or could not
 * be run as one. */
static const char *load_script(const char *name, struct batch *batch)
{
    struct stat st;
    const char *path = batch->path = find_file(name);
    if (!path || stat(path, &st) < 0 || !S_ISREG(st.st_mode))
        return NULL;
    char *text = malloc(LONGEST_SCRIPT);
    if (!text)
        return strerror(ENOMEM);
    (void)kernel_read(text, LONGEST_SCRIPT, "%s", path);
    bool is_whole = starts_with(text, "#!") && (off_t)strlen(text) + 1 >= st.st_size;
    bool has_lines = starts_with(text, "#SBATCH") || strstr(text, "\n#SBATCH");
    bool is_command = access(path, X_OK) == 0 && (strchr(name, '/') || access(name, F_OK) < 0);
    if (is_whole && (has_lines || !is_command) && asprintf(&batch->script, "%s\n", text) < 0)
        batch->script = NULL;
    free(text);
    return has_lines && !batch->script
               ? "a batch script must start with #!, and be text of under 4 MiB"
               : NULL;
}

/* Their meaning would have to be guessed. */
static const char *refuse_bundles(const struct string_list *words)
{
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        if (*word == '-' && word[1] && word[1] != 'k' && strchr(plain_letters, word[1]) && word[2])
            return "write each of sbatch's letters alone, as in -v -H";
        i += *word == '-' && takes_next_word(word);
    }
    return NULL;
}

static const char *read_script(const char *name, struct batch *batch)
{
    const char *problem = load_script(name, batch);
    if (problem)
        return problem;
    const char *line = batch->script;
    for (const char *end = line ? line + header_length(line) : NULL; line && line < end;) {
        size_t length = strcspn(line, "\n");
        if (starts_with(line, "#SBATCH") &&
            !take_directive(line + 7, length - 7, &batch->directives))
            return strerror(ENOMEM);
        line += length + 1;
    }
    if ((problem = refuse_bundles(&batch->directives)))
        return problem;
    return batch->script && strstr(batch->script, "\r\n")
               ? "the script has DOS line breaks, which sbatch refuses"
               : NULL;
}

const char *batch_read(char *const *words, struct batch *batch)
{
    while (*words && **words == '-') {
        for (int count = takes_next_word(*words) && words[1] ? 2 : 1; count > 0; count--)
            if (!string_list_add(&batch->options, *words++))
                return strerror(ENOMEM);
    }
    batch->words = words;
    if (refuse_bundles(&batch->options))
        return refuse_bundles(&batch->options);
    if (batch_option(batch, "wrap", 0, NULL))
        return "give the command itself, not --wrap";
    return *words ? read_script(*words, batch)
                  : "sbatch's options need a command or a script after them";
}

void batch_free(struct batch *batch)
{
    string_list_clear(&batch->options);
    string_list_clear(&batch->directives);
    free(batch->script);
    free(batch->path);
    batch->script = batch->path = NULL;
}

/* The last one counts. As in getopt, a name may be cut short. */
static const char *option_among(const struct string_list *words, const char *name, char letter)
{
    const char *value = NULL;
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        const char *next = *word == '-' && takes_next_word(word) && i + 1 < words->count
                               ? words->items[++i]
                               : NULL;
        size_t length = strcspn(word, "=");
        bool is_cut = length >= 4;
        if (starts_with(word, "--") && strncmp(word + 2, name, length - 2) == 0 &&
            (is_cut || !name[length - 2]))
            value = next ? next : word + length + (word[length] == '=');
        else if (letter && *word == '-' && word[1] == letter)
            value = next ? next : word + 2;
    }
    return value;
}

const char *batch_option(const struct batch *batch, const char *name, char letter,
                         const char *variable)
{
    const char *value = option_among(&batch->options, name, letter);
    if (!value && variable)
        value = getenv(variable);
    return value ? value : option_among(&batch->directives, name, letter);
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

/* A script for a shell starts itself again under hither, so that it runs as it was when it was
 * submitted. One for another interpreter is run from where it is. */
void batch_write(const struct batch *batch, char *const *run, FILE *out)
{
    const char *script = batch->script ? batch->script : "#!\n";
    bool restarts = is_for_a_shell(script);
    size_t first = strcspn(script, "\n");
    size_t header = header_length(script);
    fprintf(out, "%.*s%.*s\n", restarts ? (int)first : 9, restarts ? script : "#!/bin/sh",
            (int)(header - first), script + first);
    fputs("[ \"${HITHER_JOB-}\" = \"$SLURM_JOB_ID\" ] || { export HITHER_JOB=\"$SLURM_JOB_ID\"; "
          "[ -n \"${SLURM_ARRAY_JOB_ID-}\" ] || scancel -Q --name=" RELEASE_NAME
          "\"$SLURM_JOB_ID\" "
          "--user=\"$(id -u)\" || true; exec",
          out);
    write_words(run, out);
    if (restarts)
        fputs(" \"$0\" \"$@\"", out);
    if (!restarts && batch->script) {
        char line[256];
        snprintf(line, sizeof line, "%.*s", (int)first - 2, script + 2);
        char *rest = line;
        for (char *word; (word = strsep(&rest, BLANKS));)
            write_words((char *[]){*word ? word : NULL, NULL}, out);
        write_words((char *[]){batch->path, NULL}, out);
    }
    if (!restarts)
        write_words(batch->words + (batch->script != NULL), out);
    fprintf(out, "; }\n%s", restarts ? script + header : "");
}

char *const *batch_arguments(const struct batch *batch)
{
    static char *const none[] = {NULL};
    return batch->script && is_for_a_shell(batch->script) ? batch->words + 1 : none;
}
