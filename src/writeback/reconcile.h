/* What became of the destination while nobody was shipping to it. */
#pragma once

#include "writeback/upload.h"

/* Compares the destination with the journal, so that what this run had shipped and has gone from
 * there is shipped again. Returns 0, or an error that it has reported. */
int reconcile_destination(struct upload *upload);
