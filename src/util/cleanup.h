/* Cleanup on scope exit for memory, streams and locks; sys/cleanup.h has the rules. For JSON values
 * jansson has json_auto_t. */
#pragma once

#include "sys/cleanup.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Defines `name`, which calls `function` on a pointer of type `type` unless that is NULL. */
// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses
#define DEFINE_CLEANUP(name, type, function)                                                       \
    static inline void name(type const *variable)                                                  \
    {                                                                                              \
        int saved = errno;                                                                         \
        if (*variable)                                                                             \
            (void)function(*variable);                                                             \
        errno = saved;                                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_CLEANUP(cleanup_fclose, FILE *, fclose)
DEFINE_CLEANUP(cleanup_closedir, DIR *, closedir)
DEFINE_CLEANUP(cleanup_unlock, pthread_mutex_t *, pthread_mutex_unlock)

static inline void cleanup_free(const void *variable)
{
    int saved = errno;
    free(*(void *const *)variable);
    errno = saved;
}

#define AUTO_FREE AUTO(cleanup_free)
#define AUTO_FCLOSE AUTO(cleanup_fclose) /* for streams that are only read */
#define AUTO_CLOSEDIR AUTO(cleanup_closedir)

/* Takes a pointer out of such a variable, so that it outlives the scope. */
#define TAKE(pointer)                                                                              \
    __extension__({                                                                                \
        __typeof__(pointer) taken_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

/* Holds a mutex until the end of the scope. */
#define LOCK_SCOPE(mutex)                                                                          \
    AUTO(cleanup_unlock)                                                                           \
    __attribute__((unused)) pthread_mutex_t *const held_ =                                         \
        ((void)pthread_mutex_lock(mutex), (mutex))
