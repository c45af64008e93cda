/* What the formats of lists share: reading one as a stream, and collecting the paths it names.
 * A function here that fails returns a negative errno, with the cause in the reader's `error`. */
#pragma once

#include "util/error.h"
#include "util/strings.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>

#define LIST_BLANKS " \t\r"

enum { LIST_HEAD = 64 * 1024, LIST_LINE = 16 * 1024, LIST_PATH = PATH_MAX + LIST_LINE };

/* The paths of one list, and of the lists that it refers to. */
struct list_paths {
    struct string_list *out;
    const char *dir;     /* where the search for `base` starts */
    void *seen;          /* a tree of the texts that were added to `out` */
    size_t distinct;     /* how many those are */
    uint64_t named;      /* the same with repeats */
    char base[PATH_MAX]; /* what relative paths are from, with its slash; may be empty */
    bool has_base;
};

struct list_reader {
    FILE *file;
    struct list_paths *paths;
    struct error *error;
    char head[LIST_HEAD + 1]; /* the start of the list, which shows its format */
    size_t head_length, at;
    uint64_t bytes;
    char separator; /* of lines */
    char line[LIST_LINE];
    size_t number, blanks; /* of the line, and of empty ones in a row */
};

/* Reads the head of `file`. The caller frees `*out`, also after a failure. */
int list_open(FILE *file, struct list_paths *paths, struct error *error, struct list_reader **out);

/* Returns 1 with the next line, which the caller may change, or 0 at the end. */
int list_next_line(struct list_reader *reader, char **line);

/* Returns 1 with the next `size` bytes, or 0 if the list ends before them. */
int list_next_bytes(struct list_reader *reader, void *bytes, size_t size);

/* Fails with `problem`, and with the number of the line if one was read. */
int list_fail(const struct list_reader *reader, const char *problem);

/* Where a path of the list leads; see list_parse. */
void list_resolve(struct list_paths *paths, const char *path, char whole[static LIST_PATH]);

/* Collects a path, unless it is empty or was collected before. */
int list_add(struct list_reader *reader, const char *path);

/* Frees a tree of texts that belong to a string_list. */
void list_free_tree(void *tree);

/* Orders such a tree. */
int list_by_text(const void *a, const void *b);
