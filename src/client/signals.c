#include "client/signals.h"

#include "client/external.h"
#include "client/maps.h"
#include "shm/mappers.h"

typedef void full_handler(int, siginfo_t *, void *);

/* The program's handlers. The thread that installs one stores it here before it installs the relay.
 * There are two tables, so that a relay never calls a handler with the wrong arguments. */
static plain_handler *_Atomic plain_handlers[NSIG];
static full_handler *_Atomic full_handlers[NSIG];

static void relay_plain(int number)
{
    note_external_input();
    plain_handler *handler = plain_handlers[number];
    handler(number);
}

static void relay_full(int number, siginfo_t *info, void *context)
{
    note_external_input();
    full_handler *handler = full_handlers[number];
    handler(number, info, context);
}

/* The others are raised by the process's own doing, or tell of a child, which is dealt with when it
 * is reaped. */
bool signal_is_external(int number)
{
    switch (number) {
    case SIGABRT:
    case SIGBUS:
    case SIGCHLD:
    case SIGFPE:
    case SIGILL:
    case SIGKILL:
    case SIGPROF:
    case SIGSEGV:
    case SIGSTOP:
    case SIGSYS:
    case SIGTRAP:
    case SIGVTALRM:
    case SIGXFSZ:
        return false;
    default:
        return number > 0 && number < NSIG;
    }
}

static bool is_ours(plain_handler *handler)
{
    return handler == relay_plain || handler == maps_on_signal ||
           handler == (plain_handler *)(void (*)(void))relay_full;
}

static bool is_to_be_relayed(int number, plain_handler *handler)
{
    if (number == MAPPERS_SIGNAL && handler != SIG_DFL && handler != maps_on_signal && attached())
        maps_give_up_signal();
    return handler != SIG_DFL && handler != SIG_IGN && handler != SIG_ERR && handler != SIG_HOLD &&
           !is_ours(handler) && attached() && !is_vfork_child();
}

/* What the program had installed, before a call replaces it. */
struct installed {
    plain_handler *plain;
    full_handler *full;
};

static struct installed installed_for(int number)
{
    return (struct installed){plain_handlers[number], full_handlers[number]};
}

static plain_handler *as_program_sees(plain_handler *found, struct installed was)
{
    if (!is_ours(found))
        return found;
    if (found == maps_on_signal)
        return SIG_DFL;
    return found == relay_plain ? was.plain : (plain_handler *)(void (*)(void))was.full;
}

int signal_set_action(sigaction_function *next, int number, const struct sigaction *action,
                      struct sigaction *old)
{
    if (!signal_is_external(number))
        return next(number, action, old);
    struct installed was = installed_for(number);
    struct sigaction relayed;
    if (action && is_to_be_relayed(number, action->sa_handler)) {
        relayed = *action;
        if (action->sa_flags & SA_SIGINFO) {
            full_handlers[number] = action->sa_sigaction;
            relayed.sa_sigaction = relay_full;
        } else {
            plain_handlers[number] = action->sa_handler;
            relayed.sa_handler = relay_plain;
        }
        action = &relayed;
    }
    int status = next(number, action, old);
    if (status == 0 && old)
        old->sa_handler = as_program_sees(old->sa_handler, was);
    return status;
}

plain_handler *signal_set_handler(signal_function *next, int number, plain_handler *handler)
{
    if (!signal_is_external(number))
        return next(number, handler);
    struct installed was = installed_for(number);
    if (is_to_be_relayed(number, handler)) {
        plain_handlers[number] = handler;
        handler = relay_plain;
    }
    return as_program_sees(next(number, handler), was);
}

/* In the library, sigaction is the wrapper. That reports our handler as SIG_DFL, and installs it
 * as it is. */
bool signal_borrow(void)
{
    struct sigaction action = {.sa_handler = maps_on_signal, .sa_flags = SA_RESTART};
    struct sigaction old;
    return sigaction(MAPPERS_SIGNAL, NULL, &old) == 0 &&
           (old.sa_handler == SIG_DFL || old.sa_handler == maps_on_signal) &&
           sigaction(MAPPERS_SIGNAL, &action, NULL) == 0;
}
