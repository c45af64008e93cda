#include "prefetch/code.h"

#include "shm/names.h"
#include "shm/processes.h"
#include "shm/runs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

enum { PROCESSES_AT_ONCE = 4 };

/* A line is "START-END r-xp OFFSET MAJOR:MINOR INODE PATH". */
static const char *remote_code(const struct run *run, char *line)
{
    char *at = strstr(line, " r-xp ");
    char *path = strchr(line, '/');
    if (!at || !path || at > path || !(at = strchr(at + strlen(" r-xp "), ' ')))
        return NULL;
    unsigned major = (unsigned)strtoul(at, &at, 16);
    unsigned minor = (unsigned)strtoul(at + 1, NULL, 16);
    path[strcspn(path, "\n")] = '\0';
    return run_device_kind(run, makedev(major, minor)) == DEVICE_REMOTE ? path : NULL;
}

size_t code_find(struct shm *shm, struct run *run, uint32_t *cursor,
                 uint32_t names[static CODE_AT_ONCE])
{
    size_t count = 0;
    char line[SHORT_PATH_MAX];
    for (unsigned looked = 0, read = 0; looked < SHM_PROCESSES && read < PROCESSES_AT_ONCE;
         looked++) {
        pid_t pid = process_in_cell(shm, run, (*cursor)++);
        FILE *maps =
            pid && snprintf(line, sizeof line, "/proc/%d/maps", pid) ? fopen(line, "re") : NULL;
        if (!maps)
            continue;
        read++;
        while (count < CODE_AT_ONCE && fgets(line, sizeof line, maps)) {
            const char *path = remote_code(run, line);
            if (path && (names[count] = name_add(shm, run, path)))
                count++;
        }
        (void)fclose(maps);
    }
    return count;
}
