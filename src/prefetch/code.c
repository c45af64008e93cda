#include "prefetch/code.h"

#include "shm/names.h"
#include "shm/processes.h"
#include "shm/runs.h"
#include "sys/cleanup.h"
#include "sys/proc.h"

#include <sys/mman.h>

enum { PROCESSES_AT_ONCE = 4 };

static bool is_remote_code(const struct run *run, const struct map_entry *map)
{
    return map->protection == (PROT_READ | PROT_EXEC) && map->sharing == MAP_PRIVATE &&
           *map->path == '/' && !map->is_deleted && run_device_kind(run, map->dev) == DEVICE_REMOTE;
}

size_t code_find(const struct cache *cache, const struct scope_rules *rules, uint32_t *cursor,
                 uint32_t names[static CODE_AT_ONCE])
{
    struct run *run = cache->run;
    size_t count = 0;
    for (unsigned cells = 0, read = 0; cells < SHM_PROCESSES && read < PROCESSES_AT_ONCE; cells++) {
        pid_t pid = process_in_cell(cache->shm, run, (*cursor)++);
        if (!pid)
            continue;
        char buffer[4 * KIB];
        AUTO_CLOSE int maps = proc_open(pid, "maps");
        struct map_reader reader = {.fd = maps, .buffer = buffer, .size = sizeof buffer};
        read += maps >= 0;
        for (struct map_entry map; count < CODE_AT_ONCE && map_reader_next(&reader, &map);) {
            if (!is_remote_code(run, &map) || scope_rules_skip(rules, map.path))
                continue;
            if (stats_charge(&run->stats, REASON_LOADED_CODE, 0, 0))
                stats_name_file(&run->stats, REASON_LOADED_CODE, 0, map.path);
            if ((names[count] = name_add(cache->shm, run, map.path)))
                count++;
        }
    }
    return count;
}
