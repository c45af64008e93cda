/* Defining a wrapper, and calling the function that it stands in front of.
 *
 * A wrapper is named wrap_NAME in C and NAME to the linker, so it need not agree with the headers
 * of any one glibc. Each must also be listed in exports.map. */
#pragma once

#include "preload/symbols.h"
#include "sys/raw.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))

/* The function that a wrapper stands in front of. Any thread stores it when it is first needed, and
 * threads that race store the same. */
struct next {
    any_function *_Atomic function;
    atomic_bool is_missing;
};

#define NEXT_SLOT(name) static struct next next_##name __attribute__((unused))

/* A wrapper that never calls the function of its own name. */
#define STAND_IN(type, name, ...)                                                                  \
    EXPORTED type wrap_##name(__VA_ARGS__) __asm__(#name);                                         \
    type wrap_##name(__VA_ARGS__)

/* A wrapper that can call the function of its own name, through NEXT or PASS. */
#define WRAPPER(type, name, ...)                                                                   \
    NEXT_SLOT(name);                                                                               \
    STAND_IN(type, name, __VA_ARGS__)

/* For calling NEXT or PASS above the wrapper itself. */
#define DECLARE(type, name, ...)                                                                   \
    NEXT_SLOT(name);                                                                               \
    EXPORTED type wrap_##name(__VA_ARGS__) __asm__(#name)

/* Exports the wrapper `target` under a further name. */
#define ALIAS(name, target)                                                                        \
    EXPORTED extern __typeof__(wrap_##target) wrap_##name __asm__(#name)                           \
        __attribute__((alias(#target)))

/* A wrapper in a table of them. It evaluates `before`, and then passes its call on. */
// NOLINTBEGIN(bugprone-macro-parentheses): `parameters` and `arguments` bring their own
#define FORWARD(before, type, name, parameters, arguments)                                         \
    WRAPPER(type, name, UNPACK parameters)                                                         \
    {                                                                                              \
        (void)(before);                                                                            \
        return NEXT(name) arguments;                                                               \
    }
// NOLINTEND(bugprone-macro-parentheses)
#define UNPACK(...) __VA_ARGS__

/* The first variable argument of a wrapper, which follows its parameter `last`. */
#define ARGUMENT_AFTER(last, type)                                                                 \
    __extension__({                                                                                \
        va_list rest;                                                                              \
        va_start(rest, last);                                                                      \
        type value = va_arg(rest, type);                                                           \
        va_end(rest);                                                                              \
        value;                                                                                     \
    })

/* The next definition, or NULL if this glibc has none. */
#define NEXT(name)                                                                                 \
    ((__typeof__(&wrap_##name))(next_##name.function ? next_##name.function                        \
                                                     : next_search(&next_##name, #name)))

/* The same for a function that older glibc keeps in another library than libc, which may have been
 * loaded late. Once this has found it, NEXT does too. */
#define NEXT_ANYWHERE(name) next_anywhere(&next_##name, #name)

/* A wrapper that leaves no frame on the stack. It calls the body that follows, with up to three
 * arguments of the call's, and then jumps to the function that this returns. */
#define BEFORE(name, ...)                                                                          \
    __asm__(".pushsection .text\n.globl " #name "\n.type " #name ", %function\n.balign 16\n" #name \
            ":\n" CALL_AND_JUMP("before_" #name) ".size " #name ", . - " #name "\n.popsection");   \
    __attribute__((used)) any_function *before_##name(__VA_ARGS__);                                \
    any_function *before_##name(__VA_ARGS__)

/* Each starts with the mark that an indirect jump must land on: endbr64, or bti c. */
#if defined(__x86_64__)
#define CALL_AND_JUMP(function)                                                                    \
    ".byte 0xf3, 0x0f, 0x1e, 0xfa\n"                                                               \
    "push %rdi\npush %rsi\npush %rdx\n"                                                            \
    "call " function "\n"                                                                          \
    "pop %rdx\npop %rsi\npop %rdi\n"                                                               \
    "jmp *%rax\n"
#else
#define CALL_AND_JUMP(function)                                                                    \
    "hint 34\n"                                                                                    \
    "stp x29, x30, [sp, #-48]!\nstp x0, x1, [sp, #16]\nstr x2, [sp, #32]\n"                        \
    "bl " function "\n"                                                                            \
    "mov x16, x0\n"                                                                                \
    "ldr x2, [sp, #32]\nldp x0, x1, [sp, #16]\nldp x29, x30, [sp], #48\n"                          \
    "br x16\n"
#endif

/* Calls the next definition. Where there is none, and for an allocator or a sanitizer that is still
 * starting, it makes the system call `raw`. */
// NOLINTBEGIN(bugprone-macro-parentheses): `arguments` brings its own
#define PASS(name, arguments, raw)                                                                 \
    (wrappers_have_started && NEXT(name)                                                           \
         ? ((__typeof__(&wrap_##name))next_##name.function)arguments                               \
         : (__typeof__(wrap_##name arguments))with_errno(raw))
// NOLINTEND(bugprone-macro-parentheses)

/* The constructor sets this, once the other libraries are ready to be called. */
extern atomic_bool wrappers_have_started;

/* For the library's constructor. */
void wrappers_start(void);

/* The searches behind NEXT and NEXT_ANYWHERE. */
any_function *next_search(struct next *next, const char *name);
any_function *next_anywhere(struct next *next, const char *name);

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

/* The reverse, for a call of libc's that has just returned a status or a descriptor. */
static inline int status_of(int result)
{
    return result < 0 ? -errno : result;
}

/* Whether an open with these flags has a mode argument. */
static inline bool needs_mode(int flags)
{
    enum { TMPFILE_BIT = 020000000 };
    return flags & (O_CREAT | TMPFILE_BIT);
}

/* How glibc ends a fortified program whose buffer is too small. */
_Noreturn void __chk_fail(void);
