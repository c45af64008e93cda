#include "util/paths.h"

#include "util/cleanup.h"

#include <fnmatch.h>
#include <limits.h>
#include <pwd.h>
#include <unistd.h>

const char *home_dir(void)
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

char *expand_tilde(const char *text)
{
    if (text[0] != '~')
        return strdup(text);
    size_t length = strcspn(text, "/");
    const char *home = home_of(text + 1, length - 1);
    if (!home) {
        errno = ENOENT;
        return NULL;
    }
    return text[length] ? join_path(home, text + length + 1) : strdup(home);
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
char *expand_variables(const char *text)
{
    char *expanded = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&expanded, &size);
    if (!out)
        return NULL;
    while (text && *text)
        text = expand_one(text, out);
    if (fclose(out) == 0 && text)
        return expanded;
    free(expanded);
    errno = text ? ENOMEM : ENOENT;
    return NULL;
}

char *absolute_path(const char *path)
{
    bool relative = path[0] != '/';
    AUTO_FREE char *here = relative ? getcwd(NULL, 0) : NULL;
    if (relative && !here)
        return NULL;
    char *absolute = relative ? join_path(here, path) : strdup(path);
    for (size_t end = absolute ? strlen(absolute) : 0; end > 1 && absolute[end - 1] == '/'; end--)
        absolute[end - 1] = '\0';
    return absolute;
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
