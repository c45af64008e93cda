#include "fetch/recheck.h"

#include "board/files.h"
#include "board/names.h"
#include "board/runs.h"

enum {
    SWEEP_PAUSE = 50 * MILLISECOND,
    SWEEP_LENGTH = 4096,
    SWEEP_RENEWALS = 20, /* so 400 a second at most; the default --recheck needs about half */
    FILES_PER_STEP = 1000,
    IN_USE_FOR = 60 * SECOND,
};

static bool used_within(struct board *board, uint32_t name, uint64_t now, uint64_t time)
{
    return ((uint64_t)name_at(board, name)->used + 1) * SECOND + time > now;
}

static bool runs_out(struct board *board, const struct run *run, uint32_t name, uint64_t *lease)
{
    struct binding binding = name_binding(board, name);
    const struct file *file = file_at(board, binding.file);
    if (!file || file->dead || run_by_ticket(board, name_at(board, name)->checker))
        return false;
    *lease = file_lease(run, file, binding.checked);
    return *lease > 2 * SWEEP_PAUSE &&
           !check_counts(board, run, binding.checked, *lease - *lease / 3);
}

static bool is_due(struct board *board, const struct run *run, uint32_t name, uint64_t now)
{
    uint64_t lease;
    return runs_out(board, run, name, &lease) &&
           used_within(board, name, now, min_u64(lease, UINT32_MAX) * 2);
}

void recheck_sweep(struct recheck *recheck, const struct policy *policy, struct board *board,
                   struct run *run)
{
    uint64_t now = board_now(board);
    if (now < recheck->last_sweep + SWEEP_PAUSE)
        return;
    recheck->last_sweep = now;
    size_t count = policy_use_count(policy);
    size_t end = min_u64(count, recheck->cursor + SWEEP_LENGTH);
    for (uint32_t found = 0; recheck->cursor < end; recheck->cursor++) {
        struct use use = policy_use(policy, recheck->cursor);
        if (use.reused && is_due(board, run, use.name, now)) {
            if (found++ == SWEEP_RENEWALS || recheck->due_count == RECHECK_QUEUE)
                return;
            name_at(board, use.name)->checker = run->ticket;
            recheck->due[recheck->due_count++] = use.name;
        }
        if (run->recheck_by_age)
            recheck->in_use +=
                used_within(board, use.name, now, max_u64(IN_USE_FOR, 2 * run->recheck));
    }
    if (recheck->cursor < count)
        return;
    if (run->recheck_by_age)
        run->recheck = RECHECK_BASE * (1 + recheck->in_use / FILES_PER_STEP);
    recheck->cursor = 0;
    recheck->in_use = 0;
}

uint32_t recheck_take(struct recheck *recheck)
{
    return recheck->due_count ? recheck->due[--recheck->due_count] : 0;
}

void recheck_renew(struct board *board, uint32_t name)
{
    struct binding binding = name_binding(board, name);
    if (binding.file)
        (void)name_renew(board, name, binding, true);
    name_at(board, name)->checker = 0;
}

void recheck_ahead(struct board *board, const struct run *run, uint32_t name)
{
    uint64_t lease;
    if (runs_out(board, run, name, &lease)) {
        name_at(board, name)->checker = run->ticket;
        recheck_renew(board, name);
    }
}
