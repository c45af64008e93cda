/* Signals, by which others tell a job things. Its handlers are installed behind one of the
 * library's, which notes the news and calls them. The program never sees that one. */
#include "client/external.h"
#include "client/maps.h"
#include "client/signals.h"
#include "preload/wrap.h"
#include "shm/mappers.h"

#include <signal.h>

typedef void plain_handler(int);
typedef void full_handler(int, siginfo_t *, void *);

/* There are two tables, so that a handler is never called in the way that another was installed. */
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

/* The others are raised by the process's own doing, or tell of a child, which is judged when it is
 * reaped. */
static bool may_bring_news(int number)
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
           handler == (plain_handler *)(any_function *)relay_full;
}

static bool is_to_be_relayed(int number, plain_handler *handler)
{
    if (number == MAPPERS_SIGNAL && handler != SIG_DFL && attached())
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
    return found == relay_plain ? was.plain : (plain_handler *)(any_function *)was.full;
}

WRAPPER(int, sigaction, int number, const struct sigaction *action, struct sigaction *old)
{
    if (!may_bring_news(number))
        return NEXT(sigaction)(number, action, old);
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
    int status = NEXT(sigaction)(number, action, old);
    if (status == 0 && old)
        old->sa_handler = as_program_sees(old->sa_handler, was);
    return status;
}

typedef plain_handler *installer(int, plain_handler *);

static plain_handler *install(installer *next, int number, plain_handler *handler)
{
    if (!may_bring_news(number))
        return next(number, handler);
    struct installed was = installed_for(number);
    if (is_to_be_relayed(number, handler)) {
        plain_handlers[number] = handler;
        handler = relay_plain;
    }
    return as_program_sees(next(number, handler), was);
}

WRAPPER(plain_handler *, signal, int number, plain_handler *handler)
{
    return install(NEXT(signal), number, handler);
}
ALIAS(bsd_signal, signal);
ALIAS(ssignal, signal);

WRAPPER(plain_handler *, sysv_signal, int number, plain_handler *handler)
{
    return install(NEXT(sysv_signal), number, handler);
}
ALIAS(__sysv_signal, sysv_signal);

WRAPPER(plain_handler *, sigset, int number, plain_handler *handler)
{
    return install(NEXT(sigset), number, handler);
}

bool signal_borrow(int number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    struct sigaction old;
    if (NEXT(sigaction)(number, NULL, &old) < 0)
        return false;
    return old.sa_handler == handler ||
           (old.sa_handler == SIG_DFL && NEXT(sigaction)(number, &action, NULL) == 0);
}

/* `number` is the signal that a wait took, or negative if it ran out or failed. */
static int took(int number)
{
    if (may_bring_news(number) || (number < 0 && errno == EAGAIN))
        note_external_input();
    else
        sync_point();
    return number;
}

WRAPPER(int, sigwait, const sigset_t *set, int *number)
{
    int error = NEXT(sigwait)(set, number);
    if (!error)
        (void)took(*number);
    return error;
}

WRAPPER(int, sigwaitinfo, const sigset_t *set, siginfo_t *info)
{
    return took(NEXT(sigwaitinfo)(set, info));
}

WRAPPER(int, sigtimedwait, const sigset_t *set, siginfo_t *info, const void *timeout)
{
    return took(NEXT(sigtimedwait)(set, info, timeout));
}

/* Signal 0 is how a script waits for a process that is not its child. */
WRAPPER(int, kill, pid_t pid, int number)
{
    int status = NEXT(kill)(pid, number);
    if (status < 0 && number == 0)
        note_external_input();
    return status;
}
