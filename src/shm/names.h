/* Names: absolute paths as jobs spell them, with links and ".." unresolved, and the file that each
 * led to when it was last checked.
 *
 * A path is stored as a chain of short pieces, each of which points to the one before it, so the
 * names in a directory share its path. The last piece is the name's entry, and holds its binding.
 * The same chains store other bytes that many files share; see text_add.
 *
 * A name may be forgotten at any time. Its handle then reads as a name that was never checked, and
 * has no path. Any process may add a name and renew its binding, but only a helper, or the table of
 * a frozen directory, binds it to another file. */
#pragma once

#include "shm/shm.h"

/* Three of the eight bits are free, for names that lead to directories or to pending writes. */
enum binding_flag {
    NAME_IS_LINK = 1,       /* its last part is a symbolic link */
    NAME_READABLE = 2,      /* it was opened for reading, and not just looked at */
    NAME_IGNORED = 4,       /* it is skipped, local, or different for each process */
    NAME_FROZEN = 8,        /* it needs no check, because of --frozen; see frozen.h */
    NAME_MISSING = 16,      /* hither found it missing, which the client may now remember */
    NAME_LISTED_AHEAD = 32, /* the helper has listed this directory into the client's caches */
};

/* The result of a check of a name. */
struct binding {
    usec_t checked; /* when the check began, rounded down a little; 0 if there has been none */
    handle_t file;  /* 0 if it is not to be cached */
    uint32_t flags;
};

extern const struct table_kind names_table;

/* Each returns the name's handle, or 0. Runs share a name only if they have the same `view`
 * in their config, which stands for their mounts, their rights and their options. */
handle_t name_find(struct shm *shm, const struct run *run, const char *path);
handle_t name_add(struct shm *shm, const struct run *run, const char *path);

/* Whether the name has not been forgotten. */
bool name_exists(struct shm *shm, handle_t name);

/* Copies the name's path. It is false, and `out` is empty, if the name has been forgotten, or if
 * `run` is not NULL and has another view. */
bool name_path(struct shm *shm, const struct run *run, handle_t name,
               char out[static SHORT_PATH_MAX]);

/* The result of the latest check. It is all zeros if there is none. */
struct binding name_binding(struct shm *shm, handle_t name);

/* Records the result of a check, unless that of a later one is recorded already. */
void name_bind(struct shm *shm, handle_t name, struct binding binding);

/* Asks the server whether the name still leads to the file that it is bound to, and records the
 * answer. `may_open` is as for attrs_fresh. */
bool name_renew(struct shm *shm, const struct run *run, handle_t name, struct binding binding,
                bool may_open);

/* Notes that a job asks for the name now. Returns whether that is the first time. */
bool name_note_use(struct shm *shm, handle_t name);

/* Whether a job has asked for the name in a later second than that of `time`. */
bool name_was_used_after(struct shm *shm, handle_t name, usec_t time);

/* The run whose helper is checking the name at this moment, or NULL. It is only a hint, which saves
 * others from making the same request. */
struct run *name_checker(struct shm *shm, handle_t name);
void name_begin_check(struct shm *shm, handle_t name, const struct run *run);

/* Ends that, and wakes those who wait for the name. */
void name_end_check(struct shm *shm, handle_t name);

/* hither has looked for `path` on its own account, and found it missing. The client may remember
 * that, on NFS for up to a minute. So the name and its missing directories become NAME_MISSING, and
 * are not forgotten for as long. */
void name_note_missing(struct shm *shm, const struct run *run, const char *path);

/* If `path` is NAME_MISSING, has the client look for it anew. */
void name_drop_negative_dentry(struct shm *shm, const struct run *run, const char *path);

/* Stores bytes that many files share, 27 or more, and returns their handle or 0. */
handle_t text_add(struct shm *shm, const void *bytes, size_t size);

/* Copies them back. False if they have been forgotten. */
bool text_read(struct shm *shm, handle_t text, void *out, size_t size);
