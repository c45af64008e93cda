/* A quick measurement of what a storage delivers to parallel readers. Unlike a full probe it takes
 * milliseconds, reads only the files that it is given, and writes nothing. */
#pragma once

#include "sys/clock.h"
#include "util/strings.h"

enum { BANDWIDTH_READERS = 16 };

/* All zeros if nothing could be measured. */
struct bandwidth {
    double round_trip; /* the seconds of one small read */
    double rate;       /* bytes per second, of all readers together */
    double requests; /* the small reads a second, if the readers clearly had to take turns; or 0 */
    bool is_limit;   /* the readers spent most of their time on bytes, and not on round trips */
};

/* Reads ever more of the files at `paths`, past this node's memory, for about `duration`.
 * It gives up on storage that hangs. */
struct bandwidth bandwidth_measure(const struct string_list *paths, usec_t duration);
