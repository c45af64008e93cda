#include "fetch/recheck.h"

#include "board/files.h"
#include "board/hearing.h"
#include "board/names.h"
#include "board/runs.h"

enum {
    SWEEP_PAUSE = 50 * MILLISECOND,
    SWEEP_LENGTH = 4096,
};

bool recheck_is_due(struct board *board, const struct run *run, uint32_t name)
{
    struct binding binding = name_binding(board, name);
    const struct file *file = file_at(board, binding.file);
    if (!file || file->dead || binding.flags & NAME_FROZEN ||
        run_by_ticket(board, name_at(board, name)->checker))
        return false;
    return run->recheck > 2 * SWEEP_PAUSE &&
           (binding.checked <= run->hearing.heard ||
            !check_counts(board, run, binding.checked, run->recheck - run->recheck / 3));
}

/* Only a check that the job has gained from is renewed, so there are never more than it has opens.
 * One that news has ended is left for the job, which may hear more before it needs it. */
static bool is_worth_renewing(struct board *board, const struct run *run, uint32_t name)
{
    uint64_t checked = name_binding(board, name).checked;
    return (uint64_t)name_at(board, name)->used * SECOND > checked &&
           checked > run->hearing.heard && recheck_is_due(board, run, name);
}

void recheck_sweep(struct recheck *recheck, const struct policy *policy, struct board *board,
                   struct run *run)
{
    uint64_t now = board_now(board);
    if (now < recheck->last_sweep + SWEEP_PAUSE || (run->listens && run_is_deaf(board, run)))
        return;
    recheck->last_sweep = now;
    size_t count = policy_use_count(policy);
    size_t end = min_u64(count, recheck->cursor + SWEEP_LENGTH);
    for (; recheck->cursor < end && recheck->due_count < RECHECK_QUEUE; recheck->cursor++) {
        struct use use = policy_use(policy, recheck->cursor);
        if (use.reused && is_worth_renewing(board, run, use.name)) {
            name_at(board, use.name)->checker = run->ticket;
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

void recheck_renew(struct board *board, struct run *run, uint32_t name)
{
    struct binding binding = name_binding(board, name);
    name_at(board, name)->checker = run->ticket;
    /* The job is about to find what has changed, and it may not look new by its timestamps. */
    if (binding.file && !name_renew(board, run, name, binding, true) && run->listens) {
        run->hearing.has_found_change = true;
        run_hear(board, run);
    }
    name_at(board, name)->checker = 0;
    bell_ring(board, name);
}
