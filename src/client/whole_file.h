/* Reading a file in /proc whole, into memory that does not come from malloc. */
#pragma once

#include "sys/cleanup.h"

struct whole_file {
    char *text; /* followed by a NUL; NULL if the file could not be read */
    size_t length, room;
};

/* Reads from `fd`, which may be a negative errno, to its end. */
struct whole_file whole_file_read(int fd);

void whole_file_free(const struct whole_file *file);

#define AUTO_WHOLE_FILE AUTO(whole_file_free)
