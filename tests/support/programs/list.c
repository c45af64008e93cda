/* Prints all that a call of libc's says about names, in its order:
 *
 *   list readdir|scandir|glob|getdents64 DIR
 *   list nftw DIR FLAGS|ftw MOST_OPEN
 *   list realpath PATH */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int walk_flags;

static int print_entry(const struct dirent *entry)
{
    printf("%s %d %lu\n", entry->d_name, entry->d_type, (unsigned long)entry->d_ino);
    return 0;
}

static int print_simple_visit(const char *path, const struct stat *st, int kind)
{
    printf("%s %d %lu\n", path, kind, kind == FTW_NS ? 0 : (unsigned long)st->st_ino);
    return 0;
}

static int print_visit(const char *path, const struct stat *st, int kind, struct FTW *place)
{
    const char *name = path + place->base;
    printf("%d %s ", place->level, name);
    print_simple_visit(path, st, kind);
    if (walk_flags & FTW_ACTIONRETVAL && strcmp(name, "x") == 0)
        return FTW_SKIP_SUBTREE;
    return walk_flags & FTW_ACTIONRETVAL && strcmp(name, "7") == 0 ? FTW_SKIP_SIBLINGS : 0;
}

static long by_readdir(const char *path)
{
    DIR *dir = opendir(path);
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        print_entry(entry);
    return dir ? closedir(dir) : -1;
}

static long by_glob(const char *path)
{
    char pattern[4096];
    glob_t found = {0};
    snprintf(pattern, sizeof pattern, "%s/*", path);
    int status = glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        puts(found.gl_pathv[i]);
    globfree(&found);
    return status;
}

static long by_getdents(const char *path)
{
    static _Alignas(struct dirent) char buffer[32768];
    int fd = open(path, O_RDONLY | O_DIRECTORY);
    long got;
    while ((got = syscall(SYS_getdents64, fd, buffer, sizeof buffer)) > 0) {
        for (long at = 0; at < got;) {
            const struct dirent *entry = (void *)(buffer + at);
            print_entry(entry);
            at += entry->d_reclen;
        }
    }
    return got;
}

static long by_walk(const char *path, const char *flags, int most_open)
{
    walk_flags = (int)strtol(flags, NULL, 0);
    return strcmp(flags, "ftw") == 0 ? ftw(path, print_simple_visit, most_open)
                                     : nftw(path, print_visit, most_open, walk_flags);
}

static long by_realpath(const char *path)
{
    char resolved[4096];
    return realpath(path, resolved) ? puts(resolved) < 0 : -1;
}

int main(int argc, char **argv)
{
    struct dirent **none;
    long status;
    if (argc == 5 && strcmp(argv[1], "nftw") == 0)
        status = by_walk(argv[2], argv[3], (int)strtol(argv[4], NULL, 0));
    else if (argc != 3)
        return 2;
    else if (strcmp(argv[1], "readdir") == 0)
        status = by_readdir(argv[2]);
    else if (strcmp(argv[1], "scandir") == 0)
        status = scandir(argv[2], &none, print_entry, NULL);
    else if (strcmp(argv[1], "glob") == 0)
        status = by_glob(argv[2]);
    else if (strcmp(argv[1], "getdents64") == 0)
        status = by_getdents(argv[2]);
    else
        status = by_realpath(argv[2]);
    printf("result %ld %s\n", status, status < 0 ? strerror(errno) : "");
    return 0;
}
