/* Listing a directory without opendir, which allocates. It is safe in a signal handler. */
#pragma once

#include "sys/raw.h"

#include <dirent.h>
#include <stdint.h>
#include <string.h>

/* The caller sets `fd` to an open directory and zeroes the rest, and closes `fd` afterwards. A
 * negative `fd` reads as an empty directory. */
struct dir_reader {
    int fd;
    uint64_t ino; /* of the entry that was returned last */
    long at, end; /* the bytes of `buffer` that are still to be returned */
    _Alignas(struct dirent64) char buffer[1024];
};

/* The name of the next entry other than "." and "..", which is valid until the next call. NULL at
 * the end, or if a read fails. */
static inline const char *dir_reader_next(struct dir_reader *dir)
{
    for (;;) {
        if (dir->at >= dir->end) {
            dir->at = 0;
            dir->end = SYS(SYS_getdents64, dir->fd, dir->buffer, sizeof dir->buffer);
            if (dir->end <= 0)
                return NULL;
        }
        const struct dirent64 *entry = (const void *)(dir->buffer + dir->at);
        const char *name = dir->buffer + dir->at + offsetof(struct dirent64, d_name);
        dir->at += entry->d_reclen;
        dir->ino = entry->d_ino;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            return name;
    }
}
