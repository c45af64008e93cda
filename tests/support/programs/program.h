/* What the test programs share: they stop at the first call that fails, and say which. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Passes on the result of a call for which a negative one means failure. */
#define MUST(call) must(call, #call)

static inline long must(long result, const char *call)
{
    if (result < 0) {
        perror(call);
        exit(1);
    }
    return result;
}

/* Stops unless `condition` holds. */
#define EXPECT(condition) ((void)must((condition) ? 0 : -1, #condition))
