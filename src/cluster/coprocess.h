/* Running another program (ssh, srun, sinfo) and exchanging lines of text with it. No wait for it
 * is unbounded. It gets a process group of its own, so that Ctrl-C reaches only this process. */
#pragma once

#include "sys/clock.h"
#include "util/cleanup.h"
#include "util/error.h"
#include "util/strings.h"

#include <poll.h>
#include <sys/types.h>

/* A command line under construction. Running out of memory is remembered, as a stream remembers an
 * error, so it is checked once, by the function that takes the finished line. */
struct args {
    struct string_list words;
    bool failed;
};

void args_free(struct args *args);
#define AUTO_ARGS AUTO(args_free)

/* Add words: a list of them that ends with NULL, an array that does (or is NULL), or a formatted
 * one. */
void args_add(struct args *args, ...) __attribute__((sentinel));
void args_append(struct args *args, char *const *words);
void args_addf(struct args *args, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds the path of the running hither. */
void args_add_self(struct args *args);

/* The line as text for a shell, which the caller frees. NULL if memory has run out. */
char *args_quote(const struct args *args);

enum { COPROCESS_STDERR = 400 };

struct coprocess {
    pid_t pid;           /* 0 once it is reaped */
    int status;          /* its wait status, from then on */
    int channel, errors; /* sockets for its stdin and stdout, and its stderr; -1 after their end */
    char *output;        /* what it has written to stdout; the first `taken` bytes are used up */
    size_t length, taken, capacity;
    char stderr_tail[COPROCESS_STDERR];
};

/* Starts a program. `hidden` lists the prefixes of variables that it must not inherit, and ends
 * with NULL; "!PREFIX" keeps variables instead, and the first prefix that matches counts. */
int coprocess_start(const struct args *args, const char *const *hidden, struct coprocess *out);

/* Fills in the two entries that poll needs to wait for its output. */
void coprocess_watch(const struct coprocess *child, struct pollfd events[static 2]);

/* Reads the output that has arrived, without blocking. True once the program has exited. */
bool coprocess_read(struct coprocess *child);

/* The same, after it has waited a moment for output. */
bool coprocess_poll(struct coprocess *child);

/* The next whole line of its stdout, which is valid until the next read; or NULL. */
char *coprocess_line(struct coprocess *child);

/* Ends its stdin, which asks it to exit. */
void coprocess_close_input(struct coprocess *child);

/* The last line of its stderr without a full stop, or `fallback` if it wrote none. */
const char *coprocess_last_error(struct coprocess *child, const char *fallback);

/* Releases it, and kills it if it still runs. */
void coprocess_close(struct coprocess *child);

/* Runs a program to its end, and adds its output to `lines` unless that is NULL. Returns 0, -EIO if
 * it failed, -ETIMEDOUT, or the error of starting it. */
int coprocess_run(const struct args *args, const char *const *hidden, usec_t timeout,
                  struct string_list *lines, struct error *error);

/* The same, but `lines` gets its stderr too, in whole lines of any length. */
int coprocess_run_merged(const struct args *args, const char *const *hidden, usec_t timeout,
                         struct string_list *lines, struct error *error);
