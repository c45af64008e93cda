#include "util/paths.h"

#include "util/cleanup.h"

#include <fnmatch.h>
#include <limits.h>
#include <pwd.h>
#include <unistd.h>

/* $HOME, else what the user database says, else NULL. */
static const char *home_dir(void)
{
    const char *home = getenv("HOME");
    if (home && home[0] == '/')
        return home;
    const struct passwd *user = getpwuid(getuid());
    return user && user->pw_dir[0] == '/' ? user->pw_dir : NULL;
}

char *join_path(const char *dir, const char *name)
{
    size_t length = strlen(dir);
    while (length > 0 && dir[length - 1] == '/')
        length--;
    char *path = NULL;
    return asprintf(&path, "%.*s/%s", (int)length, dir, name) < 0 ? NULL : path;
}

char *xdg_path(const char *variable, const char *fallback, const char *name)
{
    const char *dir = getenv(variable);
    if (dir && dir[0] == '/') /* the specification says to ignore a relative one */
        return join_path(dir, name);
    const char *home = home_dir();
    AUTO_FREE char *base = home ? join_path(home, fallback) : NULL;
    return base ? join_path(base, name) : NULL;
}

static const char *home_of(const char *name, size_t length)
{
    if (length == 0)
        return home_dir();
    AUTO_FREE char *copy = strndup(name, length);
    const struct passwd *user = copy ? getpwnam(copy) : NULL;
    return user ? user->pw_dir : NULL;
}

int expand_tilde(const char *text, char **out)
{
    size_t length = strcspn(text, "/");
    const char *home = text[0] == '~' ? home_of(text + 1, length - 1) : NULL;
    if (text[0] == '~' && !home)
        return -ENOENT;
    *out = !home ? strdup(text) : text[length] ? join_path(home, text + length + 1) : strdup(home);
    return *out ? 0 : -ENOMEM;
}

/* Writes the variable, or else the one character, at the front of `text`. Returns what follows it,
 * or NULL if the variable has no value. */
static const char *expand_one(const char *text, FILE *out)
{
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
    size_t brace = text[1] == '{' ? 1 : 0;
    const char *start = text + 1 + brace;
    size_t length = strspn(start, letters);
    if (text[0] != '$' || (length == 0 && !brace)) {
        (void)fputc(text[0], out);
        return text + 1;
    }
    AUTO_FREE char *name = strndup(start, length);
    const char *value = name ? getenv(name) : NULL;
    if (!value || !*value || (brace && start[length] != '}'))
        return NULL;
    (void)fputs(value, out);
    return start + length + brace;
}

/* It does not use wordexp, which would also split the text at spaces and expand globs. */
int expand_variables(const char *text, char **out)
{
    AUTO_FREE char *expanded = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&expanded, &size);
    if (!stream)
        return -ENOMEM;
    while (text && *text)
        text = expand_one(text, stream);
    if (fclose(stream) != 0 || !text)
        return text ? -ENOMEM : -ENOENT;
    *out = TAKE(expanded);
    return 0;
}

int absolute_path(const char *path, char **out)
{
    bool relative = path[0] != '/';
    AUTO_FREE char *here = relative ? getcwd(NULL, 0) : NULL;
    if (relative && !here)
        return -errno;
    char *absolute = relative ? join_path(here, path) : strdup(path);
    if (!absolute)
        return -ENOMEM;
    for (size_t end = strlen(absolute); end > 1 && absolute[end - 1] == '/'; end--)
        absolute[end - 1] = '\0';
    *out = absolute;
    return 0;
}

bool path_matches(const char *glob, const char *path)
{
    char bare[PATH_MAX];
    size_t length = strlen(glob);
    if (strncmp(glob, "./", 2) == 0 && length > 2) {
        glob += 2;
        length -= 2;
    }
    while (length > 1 && glob[length - 1] == '/')
        length--;
    snprintf(bare, sizeof bare, "%.*s", (int)length, glob);
    for (const char *part = path;; part++) {
        if (fnmatch(bare, part, FNM_LEADING_DIR) == 0)
            return true;
        if (!(part = strchr(part, '/')))
            return false;
    }
}
