#include "prefetch/recheck.h"

#include "shm/external.h"
#include "shm/files.h"
#include "shm/names.h"
#include "shm/runs.h"

enum {
    SWEEP_PAUSE = 50 * MILLISECOND,
    SWEEP_LENGTH = 4096,
};

bool recheck_is_due(struct shm *shm, const struct run *run, uint32_t name)
{
    struct binding binding = name_binding(shm, name);
    const struct file *file = file_load(shm, binding.file, &(struct file){0});
    if (!file || file_is_dead(file) || binding.flags & NAME_FROZEN || name_checker(shm, name))
        return false;
    return run->config.recheck > 2 * SWEEP_PAUSE &&
           (binding.checked <= run->external.last_input ||
            !check_counts(shm, run, binding.checked,
                          run->config.recheck - run->config.recheck / 3));
}

/* Only a check that the job has gained from is renewed, so there are never more renewals than
 * opens. One that input from outside has ended is left to the job, which may get more input before
 * it needs the file. */
static bool is_worth_renewing(struct shm *shm, const struct run *run, uint32_t name)
{
    usec_t checked = name_binding(shm, name).checked;
    return name_was_used_after(shm, name, checked) && checked > run->external.last_input &&
           recheck_is_due(shm, run, name);
}

void recheck_sweep(struct recheck *recheck, const struct tracker *tracker, struct shm *shm,
                   struct run *run)
{
    usec_t now = shm_now(shm);
    if (now < recheck->last_sweep + SWEEP_PAUSE ||
        (run->config.is_close_to_open && run_is_opaque(shm, run)))
        return;
    recheck->last_sweep = now;
    uint32_t count = tracker_count(tracker, LIST_OF_USES);
    recheck->cursor = (uint32_t)max_u64(recheck->cursor, tracker_oldest_use(tracker));
    uint64_t last = min_u64(count, (uint64_t)recheck->cursor + SWEEP_LENGTH - 1);
    for (; recheck->cursor <= last && recheck->due_count < RECHECK_QUEUE; recheck->cursor++) {
        uint32_t name = tracker_name_at(tracker, LIST_OF_USES, recheck->cursor);
        if (tracker_is_reused(tracker, name) && is_worth_renewing(shm, run, name)) {
            name_begin_check(shm, name, run);
            recheck->due[recheck->due_count++] = name;
        }
    }
    if (recheck->cursor > count)
        recheck->cursor = 0;
}
