#include "fetch/frozen_versions.h"

#include "fetch/frozen_check.h"
#include "node/kernel.h"
#include "shm/frozen.h"
#include "util/files.h"
#include "util/replace.h"
#include "util/timeout.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define VERSIONS_DIR "frozen-v1"

static void name_file(const char *state, const char *path, char out[static PATH_MAX])
{
    snprintf(out, PATH_MAX, "%s/" VERSIONS_DIR "/%016" PRIx64, state,
             hash_text(path, strlen(path)));
}

uint64_t frozen_version_read(const char *state, const char *path)
{
    char file[PATH_MAX], text[32] = "";
    name_file(state ? state : "", path, file);
    if (state)
        (void)kernel_read(text, sizeof text, "%s", file);
    return strtoull(text, NULL, 16);
}

/* Some of a run's frozen directories, with a bit for each. */
struct choice {
    const struct run *run;
    const char *state;
    uint32_t dirs;
};

static void write_versions(void *data)
{
    const struct choice *changed = data;
    const struct run *run = changed->run;
    char file[PATH_MAX], text[32];
    snprintf(file, sizeof file, "%s/" VERSIONS_DIR, changed->state);
    (void)make_dirs(file);
    snprintf(text, sizeof text, "%" PRIx64,
             hash_mix(clock_read(CLOCK_REALTIME), (uint64_t)getpid()) | 1);
    for (uint32_t i = 0; i < run->frozen.count; i++) {
        name_file(changed->state, frozen_dir_path(run, &run->frozen.dirs[i]), file);
        if (changed->dirs >> i & 1)
            (void)replace_file(file, text, strlen(text));
    }
}

void frozen_versions_publish(struct run *run, const char *state)
{
    struct choice changed = {run, state, atomic_exchange(&run->frozen.changed, 0)};
    if (state && changed.dirs)
        (void)call_within(write_versions, &changed, sizeof changed, FROZEN_TIMEOUT);
}

static void keep_outdated(void *data)
{
    struct choice *outdated = data;
    const struct run *run = outdated->run;
    for (uint32_t i = 0; i < run->frozen.count; i++) {
        const struct frozen_dir *dir = &run->frozen.dirs[i];
        if (frozen_version_read(outdated->state, frozen_dir_path(run, dir)) == dir->version)
            outdated->dirs &= ~(1U << i);
    }
}

/* If the versions cannot be read, all count as new. */
void frozen_versions_follow(struct shm *shm, const struct run *run, const char *state)
{
    struct choice outdated = {run, state, UINT32_MAX};
    if (state && run->frozen.count)
        (void)call_within(keep_outdated, &outdated, sizeof outdated, FROZEN_TIMEOUT);
    for (uint32_t i = 0; i < run->frozen.count; i++)
        if (outdated.dirs >> i & 1)
            frozen_drop(shm, &run->frozen.dirs[i]);
}
