/* Reading /proc, and in particular the list of a process's memory maps. Nothing here allocates or
 * changes `errno`, so it is safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Opens /proc/PID/`name` to read, or /proc/self/`name` if `pid` is 0. `name` is shorter than 32
 * bytes. Returns a descriptor or a negative errno. */
int proc_open(pid_t pid, const char *name);

/* One line of /proc/PID/maps. */
struct map_entry {
    uint64_t start, end; /* addresses */
    uint64_t offset;     /* in the file */
    uint64_t dev, ino;   /* as stat gives them; 0 for anonymous memory */
    int protection;      /* PROT_READ, PROT_WRITE and PROT_EXEC */
    int sharing;         /* MAP_SHARED or MAP_PRIVATE */
    bool is_deleted;     /* the path ended in " (deleted)", which has been taken off */
    /* A path, or a name such as "[heap]". It is empty if the map has neither, or if the line does
     * not fit in the reader's buffer. It is valid until the reader is used again. */
    const char *path;
};

/* A buffer needs this many bytes in addition to the longest path that it is to hold. */
enum { MAP_LINE_OVERHEAD = 128 };

/* Reads /proc/PID/maps or smaps. The caller sets the first three fields and zeroes the rest, and
 * closes `fd` afterwards. A negative `fd` reads as an empty list. */
struct map_reader {
    int fd;
    char *buffer;
    size_t size;
    size_t start, end; /* the bytes of `buffer` that have been read and not yet parsed */
    bool is_cut;       /* the last line did not fit, and its rest is still to be skipped */
    char *put_back;    /* a line that map_reader_flags has read too far */
};

/* Whether there is another map. If so, it is in `out`. A failed read ends the list. */
bool map_reader_next(struct map_reader *reader, struct map_entry *out);

/* The VmFlags that smaps lists for the map that was just returned, as in " rd mr dd ". They are
 * empty if there are none. The map's path is no longer valid afterwards. */
const char *map_reader_flags(struct map_reader *reader);

/* A number that is the same for processes to which a process id means the same. */
uint64_t own_pid_namespace(void);
