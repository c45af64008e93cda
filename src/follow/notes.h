/* The notes by which a job's head hears from its launchers and its ranks. They are files in a
 * directory of their own below the state directory. Each is an entry of the roll, and one of ranks
 * has a second file beside it, its body, with a summary or a record.
 *
 * The state directory may hang, so no function here waits for it without bound. */
#pragma once

#include "follow/roll.h"

#include <limits.h>

struct unique_name {
    char text[24];
};

/* A name that no other job, launch or note has. */
struct unique_name unique_name(void);

/* Chooses a directory for a job's notes, and makes nothing yet. `state` may be NULL. */
void notes_choose_dir(const char *state, char out[static PATH_MAX]);

/* Makes the directory, and leaves a launcher's entry there. If that fails it turns to one in /tmp,
 * which serves for the ranks on this node, and changes `dir`. */
void notes_begin(char dir[static PATH_MAX], const json_t *entry);

/* Leaves an entry of ranks, with `size` bytes as its body. If that is 0, the caller writes the body
 * itself. Returns 0 or a negative errno, and gives the body's path. */
int notes_leave(const char *dir, const json_t *entry, const void *body, size_t size,
                char body_path[static PATH_MAX]);

struct note {
    const json_t *entry;
    const char *path, *body; /* the path is the body's */
    size_t size;
};

/* What a head does with the notes. The functions run in a child, on a copy of the `size` bytes at
 * `result`, which is taken back at the end. */
struct notes_reader {
    /* Is called for one note at a time, and says whether that was of any use. */
    bool (*take)(void *context, void *result, const struct note *note);
    void (*finish)(void *context, void *result, const struct attendance *attendance);
    void *context, *result;
    size_t size;
};

/* Reads all notes. Returns 0, -ENOENT if no launcher has left any, or another negative errno. */
int notes_read(const char *dir, const struct notes_reader *reader);

/* Removes them, and those that jobs which were killed have left long ago. */
void notes_remove(const char *dir);
