#include "cli/page.h"

#include "base/replace.h"
#include "base/text.h"
#include "node/kernel.h"
#include "view/message.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

static bool cannot_write(const char *path, int error)
{
    say("cannot write %s: %s", show(path).text, strerror(error));
    return false;
}

/* In `--html GOOD BAD`, the page's name was forgotten. */
static bool may_replace(const char *path, const struct stat *st)
{
    static const char opening[] = "<!doctype html";
    char start[sizeof opening];
    const char *ending = strrchr(path, '.');
    if (!S_ISREG(st->st_mode) || !st->st_size || strncmp(path, "/dev/", 5) == 0 ||
        (ending && strncasecmp(ending, ".htm", 4) == 0))
        return true;
    (void)kernel_read(start, sizeof start, "%s", path);
    return strcasecmp(start, opening) == 0;
}

bool page_check(const char *path)
{
    struct stat st;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    if (stat(path, &st) < 0)
        return (errno == ENOENT && access(dirname(folder), W_OK) == 0) || cannot_write(path, errno);
    if (S_ISDIR(st.st_mode))
        return cannot_write(path, EISDIR);
    if (!may_replace(path, &st)) {
        say("%s is not a page, so --html will not replace it; choose another name.",
            show(path).text);
        return false;
    }
    return true;
}

bool page_save(const char *path, void (*print)(const void *subject, FILE *out), const void *subject)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (out)
        print(subject, out);
    int error = out && fclose(out) == 0 ? replace_file(path, text, size) : -ENOMEM;
    free(text);
    return !error || cannot_write(path, -error);
}
