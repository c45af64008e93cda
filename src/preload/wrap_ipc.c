/* Shared memory, semaphores and message queues that have a name, and so may reach outside the run.
 */
#include "client/channels.h"
#include "client/external.h"
#include "client/sharing.h"
#include "preload/wrap.h"

#include <stdarg.h>

WRAPPER(void *, shmat, int segment, const void *wanted, int flags)
{
    void *address = NEXT(shmat)(segment, wanted, flags);
    if (address != (void *)-1)
        sharing_attached(address);
    return address;
}

WRAPPER(int, shmdt, const void *address)
{
    sharing_unmapped(address);
    return NEXT(shmdt)(address);
}

WRAPPER(int, shm_unlink, const char *name)
{
    int status = NEXT_ANYWHERE(shm_unlink) ? NEXT(shm_unlink)(name) : (int)with_errno(-ENOSYS);
    sharing_unlinked();
    return status;
}

/* Waiting for a semaphore need not take a call. Python's multiprocessing makes its own, and its
 * workers open them by name. */
WRAPPER(void *, sem_open, const char *name, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    unsigned mode = flags & O_CREAT ? va_arg(rest, unsigned) : 0;
    unsigned value = flags & O_CREAT ? va_arg(rest, unsigned) : 0;
    va_end(rest);
    if (!NEXT_ANYWHERE(sem_open)) {
        errno = ENOSYS;
        return NULL;
    }
    void *semaphore = NEXT(sem_open)(name, flags, mode, value);
    if (semaphore && attached() && flags & O_CREAT && flags & O_EXCL)
        channel_note_own_name(name);
    else if (semaphore && attached() && !channel_is_own_name(name))
        become_opaque();
    return semaphore;
}

static long heard(long result)
{
    note_external_input();
    return result;
}

WRAPPER(int, semop, int set, void *operations, size_t count)
{
    return (int)heard(NEXT(semop)(set, operations, count));
}

WRAPPER(int, semtimedop, int set, void *operations, size_t count, const void *timeout)
{
    return (int)heard(NEXT(semtimedop)(set, operations, count, timeout));
}

WRAPPER(ssize_t, msgrcv, int queue, void *message, size_t size, long type, int flags)
{
    return heard(NEXT(msgrcv)(queue, message, size, type, flags));
}

WRAPPER(ssize_t, mq_timedreceive, int queue, char *message, size_t size, unsigned *priority,
        const void *deadline)
{
    if (!NEXT_ANYWHERE(mq_timedreceive))
        return with_errno(-ENOSYS);
    return heard(NEXT(mq_timedreceive)(queue, message, size, priority, deadline));
}

STAND_IN(ssize_t, mq_receive, int queue, char *message, size_t size, unsigned *priority)
{
    return wrap_mq_timedreceive(queue, message, size, priority, NULL);
}
