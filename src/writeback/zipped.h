/* A job's whole output as one archive. */
#pragma once

#include "writeback/upload.h"

/* Packs the local directory to a temporary name beside the destination, and renames that. Returns
 * 0, or an error that it has reported. */
int upload_as_zip(struct upload *upload);
