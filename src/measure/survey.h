/* Finding files to read under a path. */
#pragma once

#include "base/strings.h"
#include "measure/trial.h"

enum { SURVEY_LARGE = 8 };

struct found_file {
    char *path;
    uint64_t size;
};

/* Starts as all zeros. */
struct survey {
    struct found_file large[SURVEY_LARGE]; /* the largest, first */
    size_t large_count;
    struct string_list small; /* of a chunk at most */
};

/* Looks through `path`, breadth first and on its own file system, for about `seconds`. */
void survey_search(struct trial *trial, const char *path, double seconds, struct survey *survey);

void survey_add(struct survey *survey, const char *path, uint64_t size);

uint64_t survey_large_bytes(const struct survey *survey);

void survey_clear(struct survey *survey);
