#include "prefetch/trial.h"

#include "sys/numbers.h"

enum {
    FIRST_TURN_ALONE = 800 * MILLISECOND, /* the second half of each such turn is measured */
    MOST_FAILURES = 4,
    /* A client that gives as much as a SATA disk leaves little to gain, and help that fails costs a
     * fifth of a second. Its first turn is long enough for that not to matter. */
    FAST_CLIENT = 400 * 1000 * 1000, /* bytes a second */
    FAST_TURN_ALONE = 4 * SECOND,
    HELP_WARM_UP = 40 * MILLISECOND,
    SHORTEST_HELP = 100 * MILLISECOND,
    HELP_STAYS = 3 * SECOND,
    LONGEST_GAP = 200 * MILLISECOND, /* a job that has read nothing for longer was busy otherwise */
    GOOD_PERCENT = 95,
};

void trial_note_progress(struct trial *trial, uint64_t bytes)
{
    trial->unseen_bytes += bytes;
}

static void begin_turn(struct trial *trial, bool helps)
{
    trial->helps = helps;
    trial->age = trial->measured = trial->bytes = 0;
}

void trial_tick(struct trial *trial, usec_t now)
{
    if (!trial->unseen_bytes || (trial->helps && trial->age >= HELP_STAYS))
        return;
    usec_t step = trial->last_tick ? min_u64(now - trial->last_tick, LONGEST_GAP) : 0;
    usec_t turn_alone = (usec_t)FIRST_TURN_ALONE << 2 * trial->failures;
    if (trial->age >= (trial->helps ? HELP_WARM_UP : turn_alone / 2)) {
        trial->measured += step;
        trial->bytes += trial->unseen_bytes;
    }
    trial->age += step;
    trial->last_tick = now;
    trial->unseen_bytes = 0;
    if (!trial->measured)
        return;

    uint64_t rate = trial->bytes * SECOND / trial->measured;
    if (!trial->helps &&
        trial->age >= max_u64(turn_alone, rate >= FAST_CLIENT ? FAST_TURN_ALONE : 0)) {
        trial->unhelped_rate = rate;
        begin_turn(trial, true);
    } else if (trial->helps && trial->age >= SHORTEST_HELP &&
               rate < trial->unhelped_rate / 100 * GOOD_PERCENT) {
        trial->failures += trial->failures < MOST_FAILURES;
        begin_turn(trial, false);
    }
}
