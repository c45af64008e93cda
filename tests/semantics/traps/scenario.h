/* What the scenarios in C share. traps.bash says what a scenario is. */
#pragma once

#include "programs/program.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define DATA "data"

/* Stops unless `call` fails with `error`. */
#define EXPECT_ERROR(call, error) EXPECT((call) == -1 && errno == (error))

struct scenario {
    const char *name;
    void (*run)(void);
};

/* Runs the scenario that the command line names, and returns the exit status. */
int scenario_main(const struct scenario *scenarios, size_t count, int argc, char **argv);

/* The bytes of DATA when the scenario began. */
extern const char *original;
extern size_t original_size;

/* Opens a file to read. Under hither, it tries until the descriptor is on a copy. */
int open_served(const char *path);

void await_served(const char *path);

/* Under hither, stops unless the descriptor is on a copy. Asking does not make it revert to the
 * original. */
void expect_served(int fd);

/* Whether the next `size` bytes of `fd` are those of the original at `offset`. */
bool reads_original(int fd, size_t offset, size_t size);

/* Whether a new open of the file finds it to begin with `text`. */
bool begins_with(const char *path, const char *text);

/* Whether another node is kept from taking a POSIX write lock on DATA. */
bool is_locked_there(void);

/* Reaps a child, and returns its wait status. */
int status_of(pid_t child);
