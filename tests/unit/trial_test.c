/* The trial of help for a reader in a row, against clients of different speeds. */
#include "prefetch/trial.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum { TICK = 5 * MILLISECOND, TICKS = 12000 };

/* The percentage of a minute in which a job is helped. It reads this many bytes a microsecond. */
static unsigned percent_helped(uint64_t alone, uint64_t helped, unsigned ticks_per_read)
{
    struct trial trial = {0};
    unsigned ticks = 0;
    for (unsigned tick = 1; tick <= TICKS; tick++) {
        if (tick % ticks_per_read == 0)
            trial_note_progress(&trial, (trial.helps ? helped : alone) * TICK * ticks_per_read);
        trial_tick(&trial, (usec_t)tick * TICK);
        ticks += trial.helps;
    }
    return 100 * ticks / TICKS;
}

static void help_that_slows_the_job_is_seldom_tried(void **state)
{
    (void)state;
    assert_int_equal(percent_helped(500, 400, 1), 0);
    assert_int_equal(percent_helped(500, 100, 10), 0);
}

static void help_that_speeds_it_up_stays(void **state)
{
    (void)state;
    assert_in_range(percent_helped(100, 900, 1), 98, 100);
}

static void so_does_help_for_a_job_that_mostly_computes(void **state)
{
    (void)state;
    assert_in_range(percent_helped(20, 20, 10), 98, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(help_that_slows_the_job_is_seldom_tried),
        cmocka_unit_test(help_that_speeds_it_up_stays),
        cmocka_unit_test(so_does_help_for_a_job_that_mostly_computes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
