/* One step of a program, such as "pread 2 4096 100", and the operations that steps name. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { REGISTERS = 6, MAX_OPERANDS = 4, MAX_TRANSFER = 1 << 20 };

/* "a/b" is relative, "/a/b" starts at the tree's root, "2:a/b" at the directory in register 2, and
 * "#2" is register 2's name in /proc. */
struct path {
    int dirfd;
    char text[PATH_MAX];
};

struct step {
    int reg[2];
    int fd[2]; /* what those registers hold, or -1 */
    struct path path[2];
    long number[MAX_OPERANDS];
    char word[16];
    char detail[512]; /* printed after the result */
};

enum trait {
    WRITES = 1,        /* may change a file's bytes, or open it to that end */
    REMOVES = 2,       /* may take a file's name away */
    BUFFERED = 4,      /* goes through stdio */
    IN_A_CHILD = 8,    /* starts one by itself */
    FROM_OUTSIDE = 16, /* has another node change a file */
};

struct operation {
    const char *name;
    const char *operands; /* a letter each: register, path, number or word */
    unsigned traits;
    long (*perform)(struct step *step); /* returns the call's result, and leaves its errno */
};

/* Each ends with an entry that has no name. */
extern const struct operation descriptor_operations[], transfer_operations[], stream_operations[],
    map_operations[], name_operations[], listing_operations[], attribute_operations[],
    lock_operations[], thread_operations[], command_operations[], notification_operations[];

extern const char *tree_root, *meeting_dir;

/* Performs a step and prints what came of it. A malformed step ends the process. */
void step_run(const char *text);
unsigned step_traits(const char *text);

/* Lets go of what docs/promises.md allows to keep its version once another process has done steps
 * with these traits: streams, and descriptors whose file is removed. What that process
 * inherited, as a forked one does everything, is on the original and so has no such excuse.
 * Another node's change is due only at the next open, so after one no file stays open or mapped. */
void avoid_exceptions(unsigned traits, bool forked);

/* Whether the step's word is this one, and whether it has this letter. */
bool step_is(const struct step *step, const char *word);
bool step_has(const struct step *step, char letter);

__attribute__((format(printf, 2, 3))) void step_note(struct step *step, const char *format, ...);

/* Notes a digest of the `count` bytes that a read gave, if any, and returns `count`. */
long step_note_bytes(struct step *step, const void *bytes, long count);

/* Notes the listing of the directory that the step's path lies in, and where that path leads. */
void step_note_surroundings(struct step *step);

uint64_t digest(const void *bytes, size_t count);

/* MAX_TRANSFER bytes to read into, and as many as asked of text that depends on `count` alone. */
char *scratch(void);
char *filler(size_t count);
