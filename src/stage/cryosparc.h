/* cryoSPARC's .cs files, which are arrays of records in NumPy's .npy format, versions 1 to 3. */
#pragma once

#include "stage/list_reader.h"

/* Whether the list's head is that of a .cs file, even one of the compressed kind. */
bool cryosparc_matches(const struct list_reader *reader);

/* Collects the files that a job reads when it is given this .cs file. It is an error if there are
 * none, or if the file is compressed. */
int cryosparc_read(struct list_reader *reader);
