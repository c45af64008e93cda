/* Two predictors (forecast.h) of accesses that follow a pattern. Each state starts as all zeros.
 * streams.h has a third pattern, which is to read a file in a row. */
#pragma once

#include "prefetch/forecast.h"

/* A job that steps through one file by equal distances, as for a column of an array. */
struct strides {
    struct access last;
    int64_t step;
    struct access predicted; /* the latest hint; it has no name while there is no pattern */
};

struct predictor strides_predictor(struct strides *strides);

enum { SHAPE_PARTS = 8, SHAPE_NAMES = 256 };

/* The accesses to one file, from its open on. */
struct shape {
    struct access parts[SHAPE_PARTS];
    uint32_t count;
};

/* A job that reads the same places of one file after another. siblings.h says which are next. */
struct shapes {
    struct shape current, last;
    bool repeats;                /* `last` had the same places as the shape before it */
    handle_t names[SHAPE_NAMES]; /* a ring of the files to come */
    uint32_t first, end, part;
    uint32_t surprises; /* opens in a row that were not predicted */
    uint32_t failures;  /* times in a row that the files to come were given up */
};

struct predictor shapes_predictor(struct shapes *shapes);

/* Offers a file that the job is expected to open soon. Returns whether it will be predicted. */
bool shapes_offer(struct shapes *shapes, handle_t name);
