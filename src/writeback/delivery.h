/* Bringing a backlog's sealed changes to the storage. delivery.c writes them side by side under
 * temporary names, and reveal.c renames them in the order of steps.h. */
#pragma once

#include "cache/cache.h"
#include "writeback/steps.h"
#include "writeback/upload.h"

struct delivery {
    struct backlog *backlog;
    struct upload *upload;     /* for its limiter and its status */
    const struct cache *cache; /* whose records of what changes must die; or NULL */
    struct step_item *items;
    size_t count;
    unsigned threads;
    atomic_bool has_failed; /* any thread sets it, and the others then stop */
};

/* Delivers the items, which are as steps_plan takes them, and sets `has_arrived` for those that
 * have. Returns 0, or the first error, which it has recorded. The backlog's lock must not be held.
 */
int deliver(struct delivery *delivery);

/* Removes the temporary names that the items may have left. Returns 0 or a negative errno. */
int delivery_clean_up(struct delivery *delivery);

/* Sends the bytes of a local file from `offset` to `end` to the offset of `to`. Holes stay holes if
 * `to` is `alone` in its description. Returns 0 or a negative errno. */
int send_bytes(struct upload *upload, int from, uint64_t offset, uint64_t end, int to, bool alone);

/* The rest is shared by the two files only. */

/* Gives the temporary name that a change has beside its path. */
int delivery_temp(const struct delivery *delivery, const struct pending *change,
                  char out[static PATH_MAX]);

/* Makes a change's directory at `path`. -EEXIST if it is there. */
int delivery_make_dir(struct delivery *delivery, const struct pending *change, const char *path);

/* Writes an item's file under its temporary name, or `in_place` under its own. */
int delivery_write_file(struct delivery *delivery, struct step_item *item, bool in_place);

/* Makes the directory above a change again, which another job may have removed as empty. */
int delivery_restore_dir(const struct delivery *delivery, const struct pending *change);

/* Has the job see the file with these attributes as the one that it knew as `change`. */
void delivery_keep_identity(struct delivery *delivery, const struct pending *change,
                            const struct attrs *real);

/* Renames the roots, and stops after the first step that has a failure. */
void reveal_all(struct delivery *delivery);
