/* Installing signal handlers, and waiting for signals. */
#include "client/announcements.h"
#include "client/external.h"
#include "client/signals.h"
#include "preload/rank_group.h"
#include "preload/wrap.h"

WRAPPER(int, sigaction, int number, const struct sigaction *action, struct sigaction *old)
{
    return signal_set_action(NEXT(sigaction), number, action, old);
}

WRAPPER(plain_handler *, signal, int number, plain_handler *handler)
{
    return signal_set_handler(NEXT(signal), number, handler);
}
ALIAS(bsd_signal, signal);
ALIAS(ssignal, signal);

WRAPPER(plain_handler *, sysv_signal, int number, plain_handler *handler)
{
    return signal_set_handler(NEXT(sysv_signal), number, handler);
}
ALIAS(__sysv_signal, sysv_signal);

WRAPPER(plain_handler *, sigset, int number, plain_handler *handler)
{
    return signal_set_handler(NEXT(sigset), number, handler);
}

/* `number` is the signal that a wait took, or negative if it ran out or failed. */
static int took(int number)
{
    if (signal_is_external(number) || (number < 0 && errno == EAGAIN))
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
    if (number)
        announce_signal(pid);
    int status = NEXT(kill)(target_meant(pid), number);
    if (status < 0 && number == 0)
        note_external_input();
    return status;
}
