#include "cli/page.h"

#include "node/kernel.h"
#include "util/cleanup.h"
#include "util/replace.h"
#include "util/text.h"
#include "view/message.h"

#include <libgen.h>
#include <limits.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

static int cannot_write(const char *path, int error)
{
    say("cannot write %s: %s", show(path).text, strerror(-error));
    return error;
}

static bool is_page(const char *path)
{
    static const char opening[] = "<!doctype html";
    char start[sizeof opening];
    const char *ending = strrchr(path, '.');
    (void)kernel_read(start, sizeof start, "%s", path);
    return (ending && strncasecmp(ending, ".htm", 4) == 0) || strcasecmp(start, opening) == 0;
}

/* This keeps `--html GOOD BAD`, in which the page's name was forgotten, from replacing a record. */
int target_check(const char *path, const char *flag, bool (*is_its_kind)(const char *path))
{
    struct stat st;
    char dir[PATH_MAX];
    snprintf(dir, sizeof dir, "%s", path);
    if (path[strlen(path) - 1] == '/')
        return cannot_write(path, -EISDIR);
    if (stat(path, &st) < 0)
        return errno == ENOENT && access(dirname(dir), W_OK) == 0 ? 0 : cannot_write(path, -errno);
    if (S_ISDIR(st.st_mode))
        return cannot_write(path, -EISDIR);
    if (!S_ISREG(st.st_mode) || !st.st_size || is_open_file(path) || is_its_kind(path))
        return 0;
    say("%s holds something else, so %s will not replace it; choose another name.", show(path).text,
        flag);
    return -EEXIST;
}

int page_check(const char *path)
{
    return target_check(path, "--html", is_page);
}

int page_save(const char *path, void (*print)(const void *subject, FILE *out), const void *subject)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (out)
        print(subject, out);
    int error = out && fclose(out) == 0 ? replace_file(path, text, size) : -ENOMEM;
    return error ? cannot_write(path, error) : 0;
}
