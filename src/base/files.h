/* Small things about files and folders. Each returns 0 or a negative errno. */
#pragma once

#include <dirent.h>
#include <stddef.h>
#include <stdint.h>

/* As mkdir -p, with each new folder private. */
int make_folders(const char *path);

int write_all_at(int fd, const void *data, size_t size, uint64_t offset);

/* As opendir, but never through a link at the end, and NULL on failure. */
DIR *open_folder(int parent, const char *name);
