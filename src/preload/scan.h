/* Reading a whole directory through the wrappers, for scandir and nftw. */
#pragma once

#include <dirent.h>
#include <stddef.h>
#include <sys/stat.h>

/* The wrappers that those are built on. */
int wrap_openat(int, const char *, int, ...) __asm__("openat");
int wrap_close(int) __asm__("close");
void *wrap_opendir(const char *) __asm__("opendir");
void *wrap_fdopendir(int) __asm__("fdopendir");
struct dirent *wrap_readdir(void *) __asm__("readdir");
int wrap_closedir(void *) __asm__("closedir");
int wrap_dirfd(void *) __asm__("dirfd");
int wrap_fstatat(int, const char *, struct stat *, int) __asm__("fstatat");
int wrap_stat(const char *, struct stat *) __asm__("stat");
int wrap_lstat(const char *, struct stat *) __asm__("lstat");

/* Opens a directory as opendir does. */
void *open_dir_at(int dirfd, const char *path);

/* Entries of a directory. The caller of scandir frees them, so they come from malloc. */
struct chosen {
    struct dirent **entries;
    size_t count, capacity;
};

typedef int chooser(const struct dirent *);

/* Adds the entries that `choose` wants, or all if it is NULL. Returns 0 or a positive errno. */
int choose_entries(void *dir, chooser *choose, struct chosen *chosen);

void free_chosen(struct chosen *chosen);
