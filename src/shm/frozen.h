/* Frozen directories: those given with --frozen, by which the user promises that nothing below them
 * changes while it is cached.
 *
 * A name in one is checked once. The helper then binds it as NAME_FROZEN and writes a record into
 * the directory's table (frozen_table.h), from which any process of a later run can bind it again
 * without a request.
 *
 * The job's own changes must still show, in later runs too, so they erase records at once. Three
 * parties race here, and each orders its steps so that, of any two, one sees the other:
 *
 *   - A job that changes a file kills its entries in the shared index, erases its record in the
 *     table, and kills the entries again.
 *   - A helper that writes a record then looks whether the entry has died, and if so does the same.
 *   - A process that binds a name from a record then looks whether the record is still there, and
 *     if not kills the entry. */
#pragma once

#include "shm/files.h"
#include "shm/names.h"

/* Stores a path in the run's `text`. Returns where it starts, or 0 if there is no room. One thread
 * at a time may call it. */
uint32_t frozen_add_text(struct run *run, const char *text);

/* The directory's path, which is free of links. */
static inline const char *frozen_dir_path(const struct run *run, const struct frozen_dir *dir)
{
    return run->frozen.text + dir->path;
}

/* The innermost frozen directory that holds `path`, which is free of links; or NULL. */
const struct frozen_dir *frozen_dir_of(const struct run *run, const char *path);

/* The same for a name that begins with a known spelling of the directory. `out` gets the name with
 * the directory's real path in place of that spelling. */
const struct frozen_dir *frozen_respell(const struct run *run, const char *name,
                                        char out[static SHORT_PATH_MAX]);

/* Whether `path` leads to the directory, as far as this client knows. */
bool frozen_is_at(const struct frozen_dir *dir, const char *path);

/* Makes `spelling` known as a name of the directory. One thread at a time may call it. */
void frozen_add_spelling(struct run *run, const struct frozen_dir *dir, const char *spelling);

/* Whether a binding is NAME_FROZEN, but from before this run or the last epoch. Such a binding is
 * not renewed but made anew, so that the name gets its record back. */
bool frozen_has_lapsed(const struct shm *shm, const struct run *run, struct binding binding);

/* Whether the name is bound to this file as frozen, so that a descriptor that was opened by it
 * needs no check. */
bool frozen_covers(struct shm *shm, const struct run *run, handle_t name, const struct file *file);

/* Returns the name of `path` if that is bound as frozen, or else 0. If need be it is bound from the
 * directory's table, provided that the file's copy is whole. `seen` is NULL, or the attributes that
 * an open of it has found. */
handle_t frozen_recall(struct shm *shm, struct run *run, const char *path,
                       const struct attrs *seen);

/* What one of the job's own changes concerns. */
struct frozen_change {
    uint32_t dirs; /* a bit for each directory that it lies in, or that lies in it */
    uint64_t name; /* the hash of its real path */
    struct inode_id id;
    bool is_file; /* or else names may pass through it */
};

/* Describes a change. `path` is free of links, or NULL if it could not be found. */
struct frozen_change frozen_change_of(const struct run *run, const char *path,
                                      const struct attrs *attrs);

/* The inode that a file is recorded under if its directory `is_renumbered`, and its real number
 * would take a request to find out. */
struct inode_id frozen_stand_in(uint64_t device, uint64_t name_hash);

/* Erases the records that the change makes untrue. */
void frozen_forget(struct shm *shm, struct run *run, const struct frozen_change *change);

/* Forgets the directory's own saved attributes. The job may have made or removed an entry in it, so
 * a change in those would no longer show that the user has broken the promise. */
void frozen_unstamp(const struct shm *shm, const struct frozen_dir *dir);

/* Drops all that any run knows of a directory. Its copies stay, and new checks will find them. */
void frozen_drop(struct shm *shm, const struct frozen_dir *dir);

/* The same for all directories of a run, which may have changed anything unseen. */
void frozen_drop_all(struct shm *shm, struct run *run);
