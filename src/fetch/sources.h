/* Sources: the originals that the engine has open. Threads that work on one name share its source,
 * so that a file is looked up and opened once. All functions are safe in any thread. */
#pragma once

#include "cache/cache.h"
#include "fetch/scope.h"
#include "shm/blocks.h"
#include "shm/reasons.h"

#include <pthread.h>
#include <sys/types.h>

struct source {
    /* The opening thread writes these. They are fixed once source_get has returned. */
    handle_t name;
    usec_t opened;  /* when the lookup began */
    uint32_t flags; /* for the name's binding */
    bool usable;    /* it may be read */
    fs_traits traits;
    usec_t settled; /* bytes that are read before this time must not be kept; see timestamps.h */
    struct attrs attrs;
    struct file *file;   /* NULL if it may not be kept */
    enum reason refusal; /* why not */
    struct file record;  /* what `file` points to */

    /* The rest is private. */
    bool is_fresh;        /* the lookup has brought `attrs` from the server */
    int anchor;           /* an O_PATH descriptor, through which the others are opened */
    pthread_mutex_t lock; /* over the next two lines */
    int direct, buffered;
    bool pages_dropped, direct_fails;
    _Atomic uint32_t readers; /* threads that are reading through those descriptors */
    /* Shared while pages are warmed, and exclusive to drop them, since the kernel would not drop a
     * page that is being read. */
    pthread_rwlock_t pages;

    /* These are under the lock of struct sources. A retired source is not handed out again. */
    enum { SOURCE_FREE, SOURCE_OPENING, SOURCE_OPEN, SOURCE_RETIRED } state;
    uint32_t users;
    usec_t last_used;
};

struct sources;

/* An empty set of sources, or NULL if memory runs out. */
struct sources *sources_new(struct cache *cache, struct scope *scope);

/* The source of a name, opened unless it is already. With `anew`, one that was opened earlier is
 * not good enough. It may be unusable, but is never NULL, and must be released. */
struct source *source_get(struct sources *sources, handle_t name, bool anew);

/* Ends a use of the source. With `done`, it is closed as soon as nobody uses it. */
void source_release(struct sources *sources, struct source *source, bool done);

enum reading {
    READ_TO_KEEP,          /* for the copy, and past the page cache if the file system allows it */
    READ_TO_KEEP_AND_WARM, /* for the copy, and through the page cache */
    READ_TO_WARM, /* for the page cache alone; only this may give the client's outdated bytes */
};

/* Whether the file may be on tape, from where a guess must not bring it back. */
bool source_may_be_offline(const struct source *source);

/* A descriptor to read it with, which the source owns, or a negative errno. */
int source_reader(struct source *source, enum reading reading);

/* Reads until `size` bytes or the end of the file, and returns the count or a negative errno. The
 * buffer, offset and size are whole pages. READ_TO_WARM need not fill the buffer. */
ssize_t source_read(struct source *source, enum reading reading, void *buffer, size_t size,
                    uint64_t offset);

/* Opens the file anew for reading, with these further flags. The caller owns the descriptor.
 * Returns it or a negative errno. */
int source_reopen(const struct source *source, int flags);

/* Waits until what is read of the source may be kept, if that takes only a moment. Returns whether
 * it may. */
bool source_settles(struct sources *sources, const struct source *source);

/* Reads the target of a source that is a link. Returns its length or -1. */
ssize_t source_read_link(const struct source *source, char *target, size_t size);

struct range {
    uint64_t offset, length;
};

/* Reads a range without copying it. Returns the bytes that there were, or a negative errno. */
ssize_t touch_pages(int fd, struct range range);

/* Reads just these ranges of the file into the page cache, side by side, through a descriptor of
 * the caller's choice. Returns the bytes that there were, or a negative errno. */
ssize_t source_warm(struct source *source, int fd, const struct range *ranges, size_t count);

/* The traits of the mount that `path` seems to lie in, going by its text alone. */
fs_traits sources_traits_at(struct sources *sources, const char *path);

/* Asks the server whether the file is still the version of its record, which dies if not. */
bool source_confirm(struct sources *sources, struct source *source);

/* The same, but it asks nothing if the source's own lookup was such a check. That will do only for
 * a copy that was whole before. */
bool source_confirm_once(struct sources *sources, struct source *source);

/* Whether source_confirm_once would cost no request. */
bool source_is_fresh(const struct source *source);

/* Whether this process has these rights (R_OK, X_OK) to the file. That may be a request. */
bool source_has_rights(const struct source *source, int rights);

/* A server may refuse what a file's mode allows, as when a ticket has expired or the user has left
 * a group. But whatever changes the rights to just one file also moves its ctime. So of the files
 * that have copies, each run opens one for each device, owner, group and mode. This returns whether
 * the mode grants these rights, and the server has granted them to such a file in this run. */
bool source_rights_are_known(struct sources *sources, const struct source *source, int rights);

/* Notes whether the server has granted them. A refusal ends that shortcut for the run. */
void source_note_rights(struct sources *sources, const struct source *source, bool are_granted);

/* Whether any source should be closed, because it is idle or the job may remove its file. */
bool sources_need_tidying(struct sources *sources);

/* Closes those. */
void sources_tidy(struct sources *sources);
