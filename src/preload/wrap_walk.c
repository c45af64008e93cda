/* Functions that list directories inside libc, out of the other wrappers' sight. */
#include "client/external.h"
#include "client/session.h"
#include "preload/wrap.h"

#include <dirent.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

/* The wrappers that the first two are built on. */
int wrap_openat(int, const char *, int, ...) __asm__("openat");
int wrap_close(int) __asm__("close");
void *wrap_opendir(const char *) __asm__("opendir");
void *wrap_fdopendir(int) __asm__("fdopendir");
struct dirent *wrap_readdir(void *) __asm__("readdir");
int wrap_closedir(void *) __asm__("closedir");
int wrap_stat(const char *, struct stat *) __asm__("stat");
int wrap_lstat(const char *, struct stat *) __asm__("lstat");

typedef int chooser(const struct dirent *);
typedef int comparer(const struct dirent **, const struct dirent **);

static void *open_dir_at(int dirfd, const char *path)
{
    if (dirfd == AT_FDCWD || !*path)
        return wrap_opendir(path);
    int fd = wrap_openat(dirfd, path, O_RDONLY | O_NONBLOCK | O_DIRECTORY | O_CLOEXEC);
    void *dir = fd < 0 ? NULL : wrap_fdopendir(fd);
    if (fd >= 0 && !dir) /* for want of memory */
        (void)wrap_close(fd);
    return dir;
}

/* The entries that scandir has chosen. The program frees them, so they come from malloc. */
struct chosen {
    struct dirent **entries;
    size_t count, capacity;
};

static bool add_chosen(struct chosen *chosen, const struct dirent *entry)
{
    if (chosen->count == chosen->capacity) {
        size_t capacity = 2 * chosen->capacity + 16;
        struct dirent **entries = realloc(chosen->entries, capacity * sizeof(struct dirent *));
        if (!entries)
            return false;
        *chosen = (struct chosen){entries, chosen->count, capacity};
    }
    void *copy = malloc(entry->d_reclen);
    if (copy)
        chosen->entries[chosen->count++] = memcpy(copy, entry, entry->d_reclen);
    return copy;
}

/* Returns 0 or a positive errno. */
static int choose_entries(void *dir, chooser *choose, struct chosen *chosen)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = wrap_readdir(dir);
        if (!entry)
            return errno;
        if ((!choose || choose(entry)) && !add_chosen(chosen, entry))
            return ENOMEM;
    }
}

WRAPPER(int, scandirat, int dirfd, const char *path, struct dirent ***list, chooser *choose,
        comparer *compare)
{
    if (!attached())
        return NEXT(scandirat)(dirfd, path, list, choose, compare);
    int saved = errno;
    struct chosen chosen = {0};
    void *dir = open_dir_at(dirfd, path);
    if (!dir)
        return -1;
    int error = choose_entries(dir, choose, &chosen);
    (void)wrap_closedir(dir);
    if (error) {
        while (chosen.count)
            free(chosen.entries[--chosen.count]);
        free(chosen.entries);
        return (int)with_errno(-error);
    }
    if (compare && chosen.count)
        qsort(chosen.entries, chosen.count, sizeof(struct dirent *),
              (int (*)(const void *, const void *))(any_function *)compare);
    *list = chosen.entries;
    errno = saved;
    return (int)chosen.count;
}
ALIAS(scandirat64, scandirat);

STAND_IN(int, scandir, const char *path, struct dirent ***list, chooser *choose, comparer *compare)
{
    return wrap_scandirat(AT_FDCWD, path, list, choose, compare);
}
ALIAS(scandir64, scandir);

static void close_dir(void *dir)
{
    (void)wrap_closedir(dir);
}

/* glob takes the functions that it is to list with. glibc 2.27 changed what it does, and keeps the
 * old one for programs that were built before. */
STAND_IN(int, glob, const char *pattern, int flags, any_function *on_error, glob_t *found)
{
    __typeof__(&wrap_glob) next = (__typeof__(&wrap_glob))symbol_for_caller(
        "glob", "GLIBC_2.27", __builtin_return_address(0));
    if (!found || flags & GLOB_ALTDIRFUNC || !attached())
        return next(pattern, flags, on_error, found);
    found->gl_opendir = wrap_opendir;
    found->gl_readdir = wrap_readdir;
    found->gl_closedir = close_dir;
    found->gl_stat = wrap_stat;
    found->gl_lstat = wrap_lstat;
    int status = next(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
    found->gl_flags &= ~GLOB_ALTDIRFUNC;
    return status;
}
ALIAS(glob64, glob);

/* Whatever the rest find counts as input from outside. The next two call the program back, which
 * may open files meanwhile. */
WRAPPER(int, nftw, const char *path, any_function *visit, int most_open, int flags)
{
    opaque_call_begin();
    int status = NEXT(nftw)(path, visit, most_open, flags);
    note_external_input();
    opaque_call_end();
    return status;
}
ALIAS(nftw64, nftw);

WRAPPER(int, ftw, const char *path, any_function *visit, int most_open)
{
    opaque_call_begin();
    int status = NEXT(ftw)(path, visit, most_open);
    note_external_input();
    opaque_call_end();
    return status;
}
ALIAS(ftw64, ftw);

WRAPPER(void *, fts_read, void *walk)
{
    void *entry = NEXT(fts_read)(walk);
    note_external_input();
    return entry;
}
ALIAS(fts64_read, fts_read);

WRAPPER(void *, fts_children, void *walk, int options)
{
    void *entries = NEXT(fts_children)(walk, options);
    note_external_input();
    return entries;
}
ALIAS(fts64_children, fts_children);
