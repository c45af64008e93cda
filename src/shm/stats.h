/* What a run counts, for its summary. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* What the library counts. There are several, so that processes do not fight over a cache line. */
struct counters {
    _Alignas(64) _Atomic uint64_t cached_bytes;
    _Atomic uint64_t remote_bytes, cached_map_bytes, remote_map_bytes, opens, waited;
    _Atomic uint64_t checked; /* the part of `waited` that went to checks of cached files */
};

/* What the helper leaves for the summary. */
struct outcome {
    _Atomic uint64_t fetched_bytes, files, wanted_bytes;
    _Atomic int cache_error; /* an errno */
    _Atomic bool read_ahead, cache_full, cache_slow, complete;
};
