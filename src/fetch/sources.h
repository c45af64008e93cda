/* The originals that the helper has open. Threads that work on one name share its source. */
#pragma once

#include "cache/cache.h"
#include "fetch/scope.h"

#include <pthread.h>
#include <sys/types.h>

struct source {
    /* Fixed once it is open. */
    uint32_t name;
    uint64_t opened; /* when the lookup began */
    uint32_t flags;  /* for the name's binding */
    bool usable;
    fs_traits traits;
    uint64_t settled; /* bytes that are read before this time must not be kept; see stamps.h */
    struct attrs attrs;
    struct file *file; /* NULL if it may be read, but not kept */

    /* The rest is private. */
    int anchor, direct, buffered;
    bool pages_dropped, direct_fails;
    _Atomic uint32_t readers;
    pthread_mutex_t lock;   /* over the descriptors */
    pthread_rwlock_t pages; /* one that is being read would not be dropped */
    enum { SOURCE_FREE, SOURCE_OPENING, SOURCE_OPEN, SOURCE_RETIRED } state;
    uint32_t users;
    uint64_t last_used;
};

struct sources;

struct sources *sources_new(struct cache *cache, struct scope *scope);

/* The source of a name, opened unless it is already. With `anew`, one that was opened earlier is
 * not good enough. It may be unusable, but is never NULL, and must be released. */
struct source *source_get(struct sources *sources, uint32_t name, bool anew);

/* With `done`, it is closed as soon as nobody uses it. */
void source_release(struct sources *sources, struct source *source, bool done);

enum reading {
    READ_TO_KEEP, /* past the page cache, if the file system allows it */
    READ_TO_KEEP_AND_WARM,
    READ_TO_WARM, /* alone; only this may give the client's old bytes and not the server's */
};

/* Whether it may be on tape, from where a guess must not bring it back. */
bool source_may_be_offline(const struct source *source);

/* A descriptor to read it with, or a negative errno. */
int source_reader(struct source *source, enum reading reading);

/* Reads until `size` bytes or the end of the file. The buffer, offset and size are whole pages.
 * READ_TO_WARM need not fill the buffer. */
ssize_t source_read(struct source *source, enum reading reading, void *buffer, size_t size,
                    uint64_t offset);

/* Asks the server whether it is still the version of its record, which dies if not. */
bool source_confirm(struct sources *sources, struct source *source);

/* Whether any is open, and whether any should be closed: it is idle, or the job may remove it. */
bool sources_any_open(struct sources *sources);
bool sources_need_tidying(struct sources *sources);
void sources_tidy(struct sources *sources);
