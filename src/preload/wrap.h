/* Defining a wrapper, and calling the function that it stands in front of.
 *
 * A wrapper is named wrap_NAME in C and NAME to the linker, so it need not agree with the headers
 * of any one glibc. Each must also be listed in exports.map. */
#pragma once

#include "board/sys.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))

typedef void any_function(void);

struct next {
    _Alignas(32) const char *name; /* aligned to its size, so that the linker makes an array */
    const char *version;           /* where dlsym alone might give an obsolete one */
    any_function *_Atomic function;
};

#define NEXT_SLOT(symbol, wanted)                                                                  \
    static struct next next_##symbol                                                               \
        __attribute__((section("hither_next"), used)) = {.name = #symbol, .version = (wanted)}

/* A wrapper that never calls the function of its own name. */
#define STAND_IN(type, name, ...)                                                                  \
    EXPORTED type wrap_##name(__VA_ARGS__) __asm__(#name);                                         \
    type wrap_##name(__VA_ARGS__)

#define WRAPPER(type, name, ...) VERSIONED_WRAPPER(NULL, type, name, __VA_ARGS__)
#define VERSIONED_WRAPPER(version, type, name, ...)                                                \
    NEXT_SLOT(name, version);                                                                      \
    STAND_IN(type, name, __VA_ARGS__)

/* For calling NEXT or PASS above the wrapper itself. */
#define DECLARE(type, name, ...)                                                                   \
    NEXT_SLOT(name, NULL);                                                                         \
    EXPORTED type wrap_##name(__VA_ARGS__) __asm__(#name)

#define ALIAS(name, target)                                                                        \
    EXPORTED extern __typeof__(wrap_##target) wrap_##name __asm__(#name)                           \
        __attribute__((alias(#target)))

/* The next definition of a function that every glibc has, and no allocator calls while it starts.
 */
#define NEXT(name)                                                                                 \
    ((__typeof__(&wrap_##name))(next_##name.function ? next_##name.function                        \
                                                     : next_function(&next_##name)))

/* Calls the next definition if it has been found, and otherwise makes the system call `raw`. */
// NOLINTBEGIN(bugprone-macro-parentheses): `arguments` brings its own
#define PASS(name, arguments, raw)                                                                 \
    (next_##name.function ? ((__typeof__(&wrap_##name))next_##name.function)arguments              \
                          : (__typeof__(wrap_##name arguments))with_errno(raw))
// NOLINTEND(bugprone-macro-parentheses)

any_function *next_function(struct next *next);

/* Finds all of them, so that none has to be looked up in a signal handler or after a vfork. */
void next_find_all(void);

/* For a call that is served without libc, but where a thread must be open to being cancelled. */
void cancellation_point(void);

/* Turns a negative errno into -1 and `errno`. */
__attribute__((always_inline)) static inline long with_errno(long result)
{
    if (result >= 0 || result < -4095)
        return result;
    errno = (int)-result;
    return -1;
}

/* How glibc ends a fortified program whose buffer is too small. */
_Noreturn void __chk_fail(void);
