/* Gives a batch's drafts their names, in order. Nothing appears after something that has failed. */
#pragma once

#include "writeback/batch.h"

/* `roots` has room for all items. Drafts that may not appear yet are removed, but for those of
 * large files, which stay with their uploads. */
void reveal(struct batch *batch, struct item **roots);
