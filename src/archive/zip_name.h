/* A zip member's names as they are stored. libarchive gives those that are marked as UTF-8 in
 * composed form (NFC), which is another name on Linux, and may be that of another member. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* Each is empty if it is not marked as UTF-8, or was not found. */
struct zip_names {
    char path[PATH_MAX], target[PATH_MAX];
};

/* `end` is the offset after the member's local header, or for a link after its target. Returns 0 or
 * a negative errno. */
int zip_names_before(int fd, uint64_t end, bool is_link, struct zip_names *out);
