#include "cli/interrupt.h"

#include "job/job.h"

#include <signal.h>
#include <stddef.h>

/* Only the signal handler writes these. */
static volatile sig_atomic_t caught, count;

static void note(int number)
{
    caught = number;
    count++;
}

static void handle_with(void (*handler)(int))
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction old;
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(numbers[i], &(struct sigaction){.sa_handler = handler}, NULL);
    }
}

void interrupt_catch(void)
{
    handle_with(note);
}

void interrupt_release(void)
{
    handle_with(SIG_DFL);
}

bool interrupt_came(void)
{
    return caught;
}

int interrupt_signal(void)
{
    return caught;
}

unsigned interrupt_count(void)
{
    return (unsigned)count;
}

void interrupt_obey(void)
{
    if (caught)
        raise_with_default_action(caught);
}
