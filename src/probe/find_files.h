/* Finding files to read under a path. */
#pragma once

#include "probe/trial.h"
#include "util/strings.h"

enum { FILE_SEARCH_LARGE = 8 };

struct found_file {
    char *path;
    uint64_t size;
};

/* Starts as all zeros. */
struct file_search {
    struct found_file large[FILE_SEARCH_LARGE]; /* the largest, first */
    size_t large_count;
    struct string_list small; /* of a chunk at most */
};

/* Looks through `path`, breadth first and on its own file system, for about `seconds`. */
void file_search_search(struct trial *trial, const char *path, double seconds,
                        struct file_search *file_search);

void file_search_add(struct file_search *file_search, const char *path, uint64_t size);

uint64_t file_search_large_bytes(const struct file_search *file_search);

void file_search_clear(struct file_search *file_search);
