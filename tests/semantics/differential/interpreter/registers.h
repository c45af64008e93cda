/* Where a program keeps its descriptors, so that dropping one step does not renumber the others.
 * A register may have a stream on its descriptor. All of these keep errno. */
#pragma once

#include <stdio.h>

/* -1 and NULL for an empty register. */
int register_fd(int reg);
FILE *register_stream(int reg);

/* Closes what the register held, unless it is `fd` itself. Returns `fd`, which may be -1. */
int register_set(int reg, int fd, FILE *stream);

/* Empties a register whose descriptor is closed by other means. */
void register_forget(int reg);

/* Hands every stream's position over to its descriptor, as POSIX asks of a program that mixes the
 * two. How far stdio has read ahead is otherwise its own business. */
void registers_flush(void);
