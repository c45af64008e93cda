/* Reading the small text files of /proc and /sys. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Reads the start of the file whose path `format` gives, without its last newline. `text` is empty
 * after a failure. Returns the length, or a negative errno. */
ssize_t kernel_read(char *text, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same for the target of a link. */
ssize_t kernel_link(char *text, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* What follows `key` and a colon or blanks at the start of a line; NULL if no line has it. */
const char *kernel_value(const char *text, const char *key);

/* The number there, or 0. */
uint64_t kernel_number(const char *text, const char *key);

/* A process's or thread's "stat", in seconds and counts. Only `reaped` covers its children. */
struct task_stat {
    char name[16], state;
    bool exiting;
    pid_t parent;
    double user, system;
    double reaped; /* the CPU time of the children that it has waited for */
    uint64_t major_faults;
    uint64_t birth; /* in ticks since the boot */
};

/* Reads that file. `tid` is 0 for the whole process. Returns 0 or a negative errno. */
int kernel_task_stat(pid_t pid, pid_t tid, struct task_stat *out);
