/* Takes the notes of shm/output_notes.h. Without --output these calls do nothing. */
#pragma once

#include "sys/attrs.h"

#include <stdbool.h>

void output_start(void);

/* `fd` has been opened for writing. */
void output_opened(int fd, const struct attrs *attrs);

void output_closing(int fd);

/* `path` has been made, or something has been given that name. */
void output_named(int dirfd, const char *path);

/* Before `program` is started. With `searches`, a name with no slash is looked for in the PATH. */
void output_before_start(const char *program, bool searches, char *const *arguments,
                         char *const *environment);
