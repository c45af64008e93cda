/* Sleeping, and waiting for semaphores and descriptors. */
#include "client/channels.h"
#include "client/epolls.h"
#include "client/external.h"
#include "client/maps.h"
#include "preload/wrap.h"

#include <poll.h>
#include <sys/select.h>
#include <time.h>

static usec_t length_of(const struct timespec *time)
{
    return time ? usec_from_timespec(*time) : FOREVER;
}

/* How long a sleep had lasted when a signal cut it short is not known. */
WRAPPER(int, nanosleep, const struct timespec *time, struct timespec *left)
{
    int status = PASS(nanosleep, (time, left), SYS(SYS_nanosleep, time, left));
    slept(status == 0 ? length_of(time) : errno == EINTR ? FOREVER : 0);
    return status;
}

WRAPPER(int, clock_nanosleep, clockid_t clock, int flags, const struct timespec *time,
        struct timespec *left)
{
    struct timespec start = {0};
    if (flags & TIMER_ABSTIME)
        (void)SYS(SYS_clock_gettime, clock, &start);
    int error = NEXT(clock_nanosleep)(clock, flags, time, left);
    usec_t end = error == 0 ? length_of(time) : error == EINTR ? FOREVER : 0;
    slept(end - min_u64(end, length_of(&start)));
    return error;
}

WRAPPER(int, usleep, unsigned microseconds)
{
    int status = NEXT(usleep)(microseconds);
    slept(microseconds);
    return status;
}

WRAPPER(unsigned, sleep, unsigned seconds)
{
    unsigned left = NEXT(sleep)(seconds);
    slept((usec_t)seconds * SECOND);
    return left;
}

/* libc's version calls clock_nanosleep without passing the wrapper. */
STAND_IN(int, thrd_sleep, const struct timespec *time, struct timespec *left)
{
    int error = wrap_clock_nanosleep(CLOCK_REALTIME, 0, time, left);
    return !error ? 0 : error == EINTR ? -1 : -2;
}

/* Processes of one run meet at semaphores, and Python's timed waits are made of them. */
WRAPPER(int, sem_wait, void *semaphore)
{
    int status = NEXT_ANYWHERE(sem_wait) ? NEXT(sem_wait)(semaphore) : (int)with_errno(-ENOSYS);
    sync_point();
    return status;
}

/* The value of a call of `name`, a wait that the library's own signal must not cut short. */
#define TIMED_WAIT(name, ...)                                                                      \
    __extension__({                                                                                \
        int saved = errno;                                                                         \
        usec_t began = attached() ? now() : 0;                                                     \
        int status;                                                                                \
        unsigned signals;                                                                          \
        do {                                                                                       \
            errno = saved;                                                                         \
            signals = maps_signals_taken();                                                        \
            status = NEXT_ANYWHERE(name) ? NEXT(name)(__VA_ARGS__) : (int)with_errno(-ENOSYS);     \
        } while (status < 0 && errno == EINTR && signals != maps_signals_taken());                 \
        slept(status < 0 && errno == ETIMEDOUT && began ? now() - began : 0);                      \
        status;                                                                                    \
    })

WRAPPER(int, sem_timedwait, void *semaphore, const struct timespec *deadline)
{
    return TIMED_WAIT(sem_timedwait, semaphore, deadline);
}

WRAPPER(int, sem_clockwait, void *semaphore, clockid_t clock, const struct timespec *deadline)
{
    return TIMED_WAIT(sem_clockwait, semaphore, clock, deadline);
}

static int polled(int ready, const struct pollfd *fds, nfds_t count, usec_t timeout)
{
    for (nfds_t i = 0; ready > 0 && i < count && external_input_matters(); i++)
        if (fds[i].revents)
            received_from(fds[i].fd);
    slept(ready == 0 ? timeout : 0);
    return ready;
}

WRAPPER(int, poll, struct pollfd *fds, nfds_t count, int timeout)
{
    return polled(NEXT(poll)(fds, count, timeout), fds, count, (usec_t)timeout * MILLISECOND);
}

WRAPPER(int, ppoll, struct pollfd *fds, nfds_t count, const struct timespec *timeout,
        const void *mask)
{
    int ready = NEXT(ppoll)(fds, count, timeout, mask);
    return polled(ready, fds, count, ready == 0 ? length_of(timeout) : 0);
}

STAND_IN(int, __poll_chk, struct pollfd *fds, nfds_t count, int timeout, size_t capacity)
{
    if (capacity / sizeof *fds < count)
        __chk_fail();
    return wrap_poll(fds, count, timeout);
}

STAND_IN(int, __ppoll_chk, struct pollfd *fds, nfds_t count, const struct timespec *timeout,
         const void *mask, size_t capacity)
{
    if (capacity / sizeof *fds < count)
        __chk_fail();
    return wrap_ppoll(fds, count, timeout, mask);
}

/* A set may be larger or smaller than an fd_set. */
static int selected(int ready, int end, const unsigned long *const sets[static 3], usec_t timeout)
{
    enum { BITS = 8 * sizeof(unsigned long) };
    for (int fd = 0, left = ready; left > 0 && fd < end && external_input_matters(); fd++) {
        for (size_t i = 0; i < 3; i++) {
            if (sets[i] && sets[i][fd / BITS] >> fd % BITS & 1) {
                received_from(fd);
                left--;
            }
        }
    }
    slept(ready == 0 ? timeout : 0);
    return ready;
}

WRAPPER(int, select, int end, void *reads, void *writes, void *errors, struct timeval *timeout)
{
    usec_t length = timeout ? (usec_t)timeout->tv_sec * SECOND + (usec_t)timeout->tv_usec : 0;
    return selected(NEXT(select)(end, reads, writes, errors, timeout), end,
                    (const unsigned long *[]){reads, writes, errors}, length);
}

WRAPPER(int, pselect, int end, void *reads, void *writes, void *errors,
        const struct timespec *timeout, const void *mask)
{
    int ready = NEXT(pselect)(end, reads, writes, errors, timeout, mask);
    return selected(ready, end, (const unsigned long *[]){reads, writes, errors},
                    ready == 0 ? length_of(timeout) : 0);
}

WRAPPER(int, epoll_create, int size)
{
    return epoll_made(NEXT(epoll_create)(size));
}

WRAPPER(int, epoll_create1, int flags)
{
    return epoll_made(PASS(epoll_create1, (flags), SYS(SYS_epoll_create1, flags)));
}

WRAPPER(int, epoll_ctl, int epoll, int operation, int fd, void *event)
{
    enum { ADD = 1 }; /* EPOLL_CTL_ADD */
    if (operation == ADD)
        epoll_will_watch(epoll, fd);
    return PASS(epoll_ctl, (epoll, operation, fd, event),
                SYS(SYS_epoll_ctl, epoll, operation, fd, event));
}

static int epolled(int epoll, int ready, usec_t timeout)
{
    slept(ready == 0 ? timeout : ready > 0 && !epoll_is_closed_to_outside(epoll) ? FOREVER : 0);
    return ready;
}

WRAPPER(int, epoll_wait, int fd, void *events, int most, int timeout)
{
    return epolled(fd, NEXT(epoll_wait)(fd, events, most, timeout), (usec_t)timeout * MILLISECOND);
}

WRAPPER(int, epoll_pwait, int fd, void *events, int most, int timeout, const void *mask)
{
    return epolled(fd, NEXT(epoll_pwait)(fd, events, most, timeout, mask),
                   (usec_t)timeout * MILLISECOND);
}

WRAPPER(int, epoll_pwait2, int fd, void *events, int most, const struct timespec *timeout,
        const void *mask)
{
    int ready = PASS(epoll_pwait2, (fd, events, most, timeout, mask),
                     SYS(NR_EPOLL_PWAIT2, fd, events, most, timeout, mask, sizeof(usec_t)));
    return epolled(fd, ready, ready == 0 ? length_of(timeout) : 0);
}
