/* Decides which of the hosts' views of a path show the files that a job means. It does no I/O. */
#pragma once

#include "cluster/data_view.h"

enum data_match {
    DATA_SAME,
    DATA_MISSING,
    DATA_EMPTY, /* as a mount point is while nothing is mounted */
    DATA_OTHER,
    DATA_LINKS_BROKEN, /* links lead nowhere that do lead somewhere on another host */
    DATA_UNREADABLE,   /* files cannot be read that can be on another host */
    DATA_IN_DOUBT,     /* the views differ, and nothing says which is meant */
};

/* Whether two digests are known to be of the very same files, on their disk or through a mount. */
bool data_is_one_place(const struct digest *a, const struct digest *b);

/* Judges `count` views. `ours` is that of the submitting host, which was taken before the others,
 * and decides if it shows anything. */
void data_match(const struct data_view *ours, const struct data_view *views, size_t count,
                int64_t settled_before, enum data_match *out);
