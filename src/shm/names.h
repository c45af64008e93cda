/* Names: absolute paths as jobs spell them, links and ".." unresolved, and the file that each led
 * to when it was last checked. Anyone may add a name, but only a helper binds it to a file. */
#pragma once

#include "shm/shm.h"

struct name {
    uint32_t next, text;
    uint64_t hash;
    _Atomic uint64_t binding; /* a packed struct binding, so that it changes as one */
    _Atomic uint32_t used;    /* when a job last asked for it, in seconds */
    _Atomic uint32_t checker; /* the run id of the run whose helper is looking at it now */
};

enum binding_flag {
    NAME_IS_LINK = 1,  /* its last part is a symbolic link */
    NAME_READABLE = 2, /* it was opened for reading, not just looked at */
    NAME_IGNORED = 4,  /* skipped, local, or different for each process */
    NAME_FROZEN = 8,   /* it needs no check, on the user's word; see frozen.h */
    NAME_MISSING = 16, /* hither found it missing, which the client may now remember */
};

struct binding {
    uint64_t checked; /* when the check began; 0 if there has been none */
    uint32_t file;    /* 0 if it is not to be cached */
    uint32_t flags;
};

/* A name is known by a handle. Its low bits are a slot, a dense number that arrays may be indexed
 * by, and the rest are a generation, which changes when the slot is reused. */
static inline uint32_t name_slot(uint32_t handle)
{
    return handle & 0x1fffff;
}

struct name *name_at(struct shm *shm, uint32_t id);
const char *name_path(struct shm *shm, uint32_t id);

/* Each returns the name's id, or 0 if it is not there or does not fit. */
uint32_t name_find(struct shm *shm, const struct run *run, const char *path);
uint32_t name_add(struct shm *shm, const struct run *run, const char *path);

struct binding name_binding(struct shm *shm, uint32_t id);

/* Records the result of a check, unless a later one is recorded already. */
void name_bind(struct shm *shm, uint32_t id, struct binding binding);

/* Asks the server whether the name still leads to the file that it is bound to, and records the
 * answer. `may_open` is as for attrs_fresh. */
bool name_renew(struct shm *shm, const struct run *run, uint32_t id, struct binding binding,
                bool may_open);

/* hither has looked for the name on its own account, and found it missing. The client may remember
 * that, on NFS for up to a minute, so the name and its missing directories become NAME_MISSING. */
void name_note_missing(struct shm *shm, const struct run *run, uint32_t id);

/* Has the client look for such a name anew. */
void name_drop_negative_dentry(struct shm *shm, uint32_t id);
