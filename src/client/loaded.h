/* The libraries that this process has loaded from copies, and all else that the preloaded library
 * shares with the auditor (audit/). */
#pragma once

#include "client/loading.h"

enum { LOADED_MAX = 4096 };

struct loaded_library {
    /* The loader's link_map, or NULL if the entry is free. It is stored after the rest. */
    const void *_Atomic object;
    uintptr_t start, end; /* its addresses */
    struct key key;
    struct inode_id id; /* this and the rest describe the original */
    uint64_t size;
    struct file_time mtime;
    char path[SHORT_PATH_MAX]; /* free of links */
};

/* The auditor finds this by its name, before the preloaded library is even relocated. */
struct auditor_link {
    /* The auditor writes these, under the loader's lock. */
    bool has_auditor;
    bool has_announced; /* it has called lifecycle_before_loading */
    struct loaded_library *libraries;
    _Atomic size_t count;

    /* The preloaded library writes these. */
    const struct load_calls *_Atomic calls;
    _Atomic pid_t prober; /* a thread whose dlopen only asks whether a library is loaded */
};

#define AUDITOR_LINK_NAME "hither_auditor_link"

extern struct auditor_link auditor_link __asm__(AUDITOR_LINK_NAME)
    __attribute__((visibility("default")));

/* For the library's constructor. */
void loaded_start(void);

/* To be called before a dlopen. */
void loaded_note_request(const char *file, int flags);

/* Keeps the auditor from the programs that this process starts, as is due when those may be in a
 * container. A loader that cannot find it would complain, and might run out of thread-local storage
 * with nobody there to help (audit/restart.h). */
void loaded_disown_auditor(void);

/* Whether this address lies in a library that was loaded from its copy. */
bool loaded_holds(uintptr_t address);

/* If `fd` has just been opened, by this path, on the list of the process's maps, it is replaced by
 * one on a list that names the originals. Programs look there for the directory of a library. */
void loaded_disguise_maps(const char *path, int fd);
