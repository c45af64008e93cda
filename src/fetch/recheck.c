#include "fetch/recheck.h"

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
    const struct file *file = file_at(shm, binding.file);
    if (!file || file->dead || binding.flags & NAME_FROZEN ||
        run_by_id(shm, name_at(shm, name)->checker))
        return false;
    return run->recheck > 2 * SWEEP_PAUSE &&
           (binding.checked <= run->external.heard ||
            !check_counts(shm, run, binding.checked, run->recheck - run->recheck / 3));
}

/* Only a check that the job has gained from is renewed, so there are never more than it has opens.
 * One that news has ended is left for the job, which may hear more before it needs it. */
static bool is_worth_renewing(struct shm *shm, const struct run *run, uint32_t name)
{
    uint64_t checked = name_binding(shm, name).checked;
    return (uint64_t)name_at(shm, name)->used * SECOND > checked && checked > run->external.heard &&
           recheck_is_due(shm, run, name);
}

void recheck_sweep(struct recheck *recheck, const struct policy *policy, struct shm *shm,
                   struct run *run)
{
    uint64_t now = shm_now(shm);
    if (now < recheck->last_sweep + SWEEP_PAUSE ||
        (run->is_close_to_open && run_is_opaque(shm, run)))
        return;
    recheck->last_sweep = now;
    size_t count = policy_use_count(policy);
    size_t end = min_u64(count, recheck->cursor + SWEEP_LENGTH);
    for (; recheck->cursor < end && recheck->due_count < RECHECK_QUEUE; recheck->cursor++) {
        struct use use = policy_use(policy, recheck->cursor);
        if (use.reused && is_worth_renewing(shm, run, use.name)) {
            name_at(shm, use.name)->checker = run->run_id;
            recheck->due[recheck->due_count++] = use.name;
        }
    }
    if (recheck->cursor == count)
        recheck->cursor = 0;
}

uint32_t recheck_take(struct recheck *recheck)
{
    return recheck->due_count ? recheck->due[--recheck->due_count] : 0;
}

void recheck_renew(struct shm *shm, struct run *run, uint32_t name)
{
    struct binding binding = name_binding(shm, name);
    name_at(shm, name)->checker = run->run_id;
    /* The job is about to find what has changed, and it may not look new by its timestamps. */
    if (binding.file && !name_renew(shm, run, name, binding, true) && run->is_close_to_open) {
        run->external.has_found_change = true;
        run_note_external_input(shm, run);
    }
    name_at(shm, name)->checker = 0;
    waitq_wake(shm, name);
}
