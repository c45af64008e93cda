/* write-manual SHARE: fills a share/ directory with the manual pages and the completions. */
#include "manual/manual.h"
#include "util/files.h"

#include <err.h>
#include <limits.h>
#include <stdlib.h>

static FILE *create(const char *share, const char *dir, const char *name)
{
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/%s", share, dir);
    if (length >= PATH_MAX / 2 || make_shared_dirs(path) < 0)
        errx(EXIT_FAILURE, "cannot make %s", path);
    snprintf(path + length, sizeof path - (size_t)length, "/%s", name);
    FILE *file = fopen(path, "we");
    if (!file)
        err(EXIT_FAILURE, "cannot write %s", path);
    return file;
}

static void finish(FILE *file)
{
    if (ferror(file) || fclose(file) != 0)
        err(EXIT_FAILURE, "cannot write");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *dir, *name;
        void (*write)(FILE *out);
    } files[] = {
        {"man/man1", "hither.1", man_write_overview},
        {"bash-completion/completions", "hither", completion_write_bash},
        {"zsh/site-functions", "_hither", completion_write_zsh},
        {"fish/vendor_completions.d", "hither.fish", completion_write_fish},
    };
    if (argc != 2)
        errx(EXIT_USAGE, "give the folder to write to");
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        FILE *out = create(argv[1], files[i].dir, files[i].name);
        files[i].write(out);
        finish(out);
    }
    for (const struct usage *const *command = commands; *command; command++) {
        char name[NAME_MAX];
        snprintf(name, sizeof name, "hither-%s.1", (*command)->name);
        FILE *out = create(argv[1], "man/man1", name);
        man_write_command(*command, out);
        finish(out);
    }
    return EXIT_SUCCESS;
}
