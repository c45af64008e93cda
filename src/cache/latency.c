#include "cache/latency.h"

#include "shm/files.h"
#include "util/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SAMPLES = 8 };

uint64_t cache_latency(const struct cache *cache)
{
    char name[32];
    snprintf(name, sizeof name, "probe-%x", (unsigned)cache->run_id);
    int fd =
        openat(cache->copies, name, O_RDWR | O_CREAT | O_DIRECT | O_NOFOLLOW | O_CLOEXEC, 0600);
    (void)unlinkat(cache->copies, name, 0);
    if (fd < 0)
        return 0;
    uint64_t best = UINT64_MAX;
    void *block = aligned_alloc(BLOCK_SIZE, BLOCK_SIZE);
    if (block && write_all_at(fd, memset(block, 1, BLOCK_SIZE), BLOCK_SIZE, 0) == 0) {
        for (int sample = 0; sample < SAMPLES; sample++) {
            uint64_t began = shm_now(cache->shm);
            if (pread(fd, block, BLOCK_SIZE, 0) == BLOCK_SIZE)
                best = min_u64(best, shm_now(cache->shm) - began);
        }
    }
    free(block);
    close(fd);
    return best == UINT64_MAX ? 0 : best;
}
