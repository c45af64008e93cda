/* For unit tests: cmocka, and a temporary directory that is the current one while a test runs. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define sandboxed_test(test) cmocka_unit_test_setup_teardown(test, sandbox_enter, sandbox_leave)

static char sandbox[PATH_MAX];

/* Also empties the environment. */
static inline int sandbox_enter(void **state)
{
    (void)state;
    char pattern[] = "/tmp/hither-test-XXXXXX";
    return mkdtemp(pattern) && realpath(pattern, sandbox) && chdir(sandbox) == 0 ? clearenv() : -1;
}

static inline int sandbox_remove(const char *path, const struct stat *status, int type,
                                 struct FTW *position)
{
    (void)status;
    (void)type;
    (void)position;
    return remove(path);
}

static inline int sandbox_leave(void **state)
{
    (void)state;
    return chdir("/") == 0 ? nftw(sandbox, sandbox_remove, 16, FTW_DEPTH | FTW_PHYS) : -1;
}

/* The absolute path of `name`, good until the next call. */
static inline const char *in_sandbox(const char *name)
{
    static char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", sandbox, name);
    return path;
}

/* Makes each directory in `path` that has a slash after it. */
static inline void make_dirs(const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        char dir[PATH_MAX];
        snprintf(dir, sizeof dir, "%.*s", (int)(slash - path), path);
        mkdir(dir, 0700);
    }
}

static inline __attribute__((format(printf, 2, 3))) void write_file(const char *path,
                                                                    const char *format, ...)
{
    make_dirs(path);
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    va_list arguments;
    va_start(arguments, format);
    int written = vdprintf(file, format, arguments);
    va_end(arguments);
    assert_true(written >= 0);
    close(file);
}

/* Sends what is written to `descriptor` to a file. Returns the value to give to end_capture. */
static inline int begin_capture(int descriptor)
{
    fflush(NULL);
    int original = dup(descriptor);
    int file = open("captured", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_int_equal(dup2(file, descriptor), descriptor);
    close(file);
    return original;
}

static inline void end_capture(int descriptor, int original, char *text, size_t size)
{
    fflush(NULL);
    ssize_t length = pread(descriptor, text, size - 1, 0);
    text[length > 0 ? length : 0] = '\0';
    dup2(original, descriptor);
    close(original);
}

static inline void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in \"%s\"", part, text);
}
