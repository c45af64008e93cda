/* Finds the waits in which the loader, an interpreter or a shell goes along a search path. */
#pragma once

#include "why/sample_threads.h"

enum { SEARCH_DIRS = 1024, SEARCH_PATHS = 16 };

/* Starts as all zeros. */
struct search_log {
    struct search paths[SEARCH_PATHS]; /* in the order of the table in sample_search.c */
    size_t count;
    struct search_dir {
        uint64_t hash; /* of its path */
        size_t path;
        double seconds;
    } dirs[SEARCH_DIRS];
};

/* The thread waits to open, look up or list `path`, in a call that it made at `address`. Returns a
 * number for the directory of a search path that this is in, or 0 if it is in none. */
size_t search_note(struct search_log *log, const struct thread *thread, const char *path,
                   uint64_t address);

/* Adds a thread's seconds to the directory with that number, unless it is 0. */
void search_add_time(struct search_log *log, size_t dir, double seconds);

/* Gives the record the costliest search paths. */
void search_report(const struct search_log *log, struct record *record);
