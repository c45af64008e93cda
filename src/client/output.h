/* The library's part in --output. It notes when the job finishes each file, and which launchers of
 * remote work it starts; shm/output_notes.h has the format. Without --output it does nothing. */
#pragma once

#include "client/release.h"

/* At the start of a program: finds the spool through the environment. */
void output_start(void);

/* `fd` has been opened for writing. */
void output_opened(int fd, const struct attrs *attrs);

/* `fd` is about to be closed. */
void output_closing(int fd);

/* `path` has been made, or something has been given that name. */
void output_named(int dirfd, const char *path);

/* Before a program is started. */
void output_before_start(const struct launch *launch);
