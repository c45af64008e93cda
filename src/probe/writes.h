/* The probe's temporary directory, and the writing that is timed in it. */
#pragma once

#include "probe/find_files.h"

/* Makes the directory in `parent`, as `trial->litter`. Returns 0 or a negative errno. */
int litter_make(struct trial *trial, const char *parent);
void litter_remove(struct trial *trial);

/* Writes and syncs one file of at most `most` bytes, and adds it to `made`. */
void measure_writing(struct trial *trial, uint64_t most, double seconds, struct file_search *made);

/* Creates small files, and adds them to `made`. */
void measure_creates(struct trial *trial, double seconds, struct file_search *made);
