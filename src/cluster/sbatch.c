#include "cluster/sbatch.h"

#include "node/kernel.h"
#include "util/cleanup.h"
#include "util/quote.h"
#include "util/text.h"

#include <limits.h>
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

/* Refuses bundled letters, as in -vH, since their meaning would have to be guessed. */
static int refuse_bundles(const struct string_list *words, struct error *error)
{
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        if (*word == '-' && word[1] && word[1] != 'k' && strchr(plain_letters, word[1]) && word[2])
            return error_set(error, -EINVAL, "write each of sbatch's letters alone, as in -v -H");
        i += *word == '-' && takes_next_word(word);
    }
    return 0;
}

static int read_directives(struct batch *batch, struct error *error)
{
    const size_t mark = strlen("#SBATCH");
    const char *end = batch->script + header_length(batch->script);
    for (const char *line = batch->script; line < end;) {
        size_t length = strcspn(line, "\n");
        if (starts_with(line, "#SBATCH") &&
            take_directive(line + mark, length - mark, &batch->directives) < 0)
            return error_set(error, -ENOMEM, "out of memory");
        line += length + 1;
    }
    int code = refuse_bundles(&batch->directives, error);
    if (!code && strstr(batch->script, "\r\n"))
        return error_set(error, -EINVAL, "the script has DOS line breaks, which sbatch refuses");
    return code;
}

int batch_read(char *const *options, char *const *words, struct batch *batch, struct error *error)
{
    for (; options && *options; options++)
        if (!string_list_add(&batch->options, *options))
            return error_set(error, -ENOMEM, "out of memory");
    while (*words && **words == '-')
        for (int count = takes_next_word(*words) && words[1] ? 2 : 1; count > 0; count--)
            if (!string_list_add(&batch->options, *words++))
                return error_set(error, -ENOMEM, "out of memory");
    batch->words = words;
    int code = refuse_bundles(&batch->options, error);
    if (code)
        return code;
    if (batch_option(batch, "wrap", 0, NULL))
        return error_set(error, -EINVAL, "give the command itself, not --wrap");
    if (!*words)
        return error_set(error, -EINVAL, "sbatch's options need a command or a script after them");
    code = load_script(*words, batch, error);
    return code || !batch->script ? code : read_directives(batch, error);
}

void batch_free(struct batch *batch)
{
    string_list_clear(&batch->options);
    string_list_clear(&batch->directives);
    free(batch->script);
    free(batch->path);
    *batch = (struct batch){0};
}

/* The value of an option's last occurrence, or NULL. As in getopt, a name may be abbreviated. */
static const char *option_among(const struct string_list *words, const char *name, char letter)
{
    const char *value = NULL;
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        const char *next = *word == '-' && takes_next_word(word) && i + 1 < words->count
                               ? words->items[++i]
                               : NULL;
        size_t length = strcspn(word, "=");
        bool may_be_abbreviated = length >= 4;
        if (starts_with(word, "--") && strncmp(word + 2, name, length - 2) == 0 &&
            (may_be_abbreviated || !name[length - 2]))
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
    fputs("[ \"${HITHER_JOB-}\" = \"$SLURM_JOB_ID\" ] || { export HITHER_JOB=\"$SLURM_JOB_ID\"; "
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
