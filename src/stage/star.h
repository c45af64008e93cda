/* RELION's STAR files, as versions 3 to 5 write them. */
#pragma once

#include "stage/list_reader.h"

/* Whether the list's head is that of a STAR file. */
bool star_matches(const struct list_reader *reader);

/* Collects the files that a job reads when it is given this STAR file, also through the STAR files
 * that it refers to. It is an error if there are none. */
int star_read(struct list_reader *reader);
