/* The requests of one batch, many at a time. */
#pragma once

#include "writeback/batch.h"

/* Whether its upload may take several batches, and so goes under a temporary name of its own. */
bool is_large_file(const struct upload *upload, const struct parcel *parcel);

/* Sets each item's state or error. What has arrived is synced, and no temporary name is left but
 * those of uploads that are under way. */
void transfer(struct batch *batch);

/* The rest is for reveal.c. Each returns 0 or a negative errno. */

/* Where an item lies until its root is renamed. */
int item_draft(const struct upload *upload, const struct item *item, char out[static PATH_MAX]);

/* Makes a directory under its final name, or finds it there. */
int transfer_dir(const struct upload *upload, struct item *item);

/* Uploads a file under its final name. It may also return FILE_UPLOAD_OUTDATED. */
int transfer_in_place(struct upload *upload, struct item *item, bool may_replace);
