/* What happens around every open, whichever call makes it. */
#pragma once

#include "client/fd_table.h"

struct opening {
    int dirfd;
    const char *path;
    int flags;
    uint32_t name;
    uint64_t began;
};

/* Returns the file whose copy may be opened instead, or NULL. */
struct file *opening_begin(struct opening *opening, int dirfd, const char *path, int flags);

/* Takes `fd` on that copy, already accepted, into the table. If false, the caller must close it and
 * open the original after all. */
bool opening_take_copy(const struct opening *opening, struct file *file, int fd);

/* Takes in the descriptor of a real open. It may be on a copy afterwards. */
void opening_end(const struct opening *opening, int fd);

/* The real open has failed, and set `errno`. */
void opening_failed(const struct opening *opening);

/* Takes in a descriptor that the process was started with. `stream` may be NULL. */
void opening_inherit(int fd, FILE *stream);

/* The descriptor now belongs to a stdio stream, whose reads are unseen. One that `maps`
 * its file, as mode "m" does, is left to itself on the original. */
void opening_attach_stream(int fd, FILE *stream, bool maps);

/* The descriptor is about to be closed, or has been. */
void closing(int fd);
