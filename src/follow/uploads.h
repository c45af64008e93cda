/* Knowing that what a launch's ranks have written back has arrived.
 *
 * A launcher may kill its ranks' parents and end while a node still uploads. So each supervisor
 * keeps a file in a directory of notes for as long as it may hold files, and changes it twice a
 * second once its ranks have gone. The launcher's parent waits until no such file is left. */
#pragma once

#include "follow/notes.h"
#include "util/strings.h"

#include <sys/types.h>

/* A supervisor's file. It starts as all zeros. */
struct upload_note {
    char path[PATH_MAX];
    pid_t renewer; /* the child that changes it, or 0 */
};

/* For the supervisor: before its ranks start, once they have gone, and once its uploader has ended.
 * The file stays unless all has arrived. */
void upload_note_make(struct upload_note *note, const char *dir);
void upload_note_keep_fresh(struct upload_note *note);
void upload_note_end(struct upload_note *note, bool has_arrived);

/* Waits for as long as some node is uploading. Returns whether all has arrived, and otherwise gives
 * the sorted names of the nodes at fault, as far as they are known. */
bool uploads_await(const char *dir, struct string_list *nodes);
