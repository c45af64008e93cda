/* What the test programs share: they stop at the first call that fails, and say which. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

#ifdef __SANITIZE_THREAD__
/* The library that is built for ThreadSanitizer cannot be loaded into a program that was built
 * without it, such as the shell. So the programs that this one starts get the ordinary library. */
__attribute__((constructor)) static void pass_on_ordinary_library(void)
{
    static const char dir[] = "/instrumented";
    char *preload = getenv("LD_PRELOAD");
    char *found = preload ? strstr(preload, "/instrumented/lib/") : NULL;
    if (found)
        memmove(found, found + strlen(dir), strlen(found + strlen(dir)) + 1);
}
#endif
