#include "client/epolls.h"

#include "client/channels.h"
#include "client/session.h"

enum { EPOLL_FDS = 1024 }; /* a higher descriptor counts as open to the outside */

enum { UNKNOWN, CLOSED_TO_OUTSIDE, OPEN_TO_OUTSIDE };

/* Any thread writes any cell. "common" is as in fd_table.c. */
__attribute__((common)) _Atomic unsigned char epoll_states[EPOLL_FDS];
static atomic_bool has_any;

static unsigned char state_of(int fd)
{
    return has_any && fd >= 0 && fd < EPOLL_FDS ? epoll_states[fd] : UNKNOWN;
}

int epoll_made(int epoll)
{
    if (epoll >= 0 && epoll < EPOLL_FDS && attached() && !is_vfork_child()) {
        has_any = true;
        epoll_states[epoll] = CLOSED_TO_OUTSIDE;
    }
    return epoll;
}

void epolls_will_be_shared(void)
{
    for (int fd = 0; has_any && fd < EPOLL_FDS; fd++)
        if (epoll_states[fd] == CLOSED_TO_OUTSIDE)
            epoll_states[fd] = OPEN_TO_OUTSIDE;
}

/* An instance that is not known may be a duplicate of any. */
void epoll_will_watch(int epoll, int fd)
{
    struct attrs attrs;
    if (!has_any || !has_joined() || state_of(epoll) == OPEN_TO_OUTSIDE ||
        (attrs_of_fd(fd, &attrs) == 0 && (S_ISFIFO(attrs.mode) || S_ISSOCK(attrs.mode)) &&
         channel_is_own(fd, &attrs)))
        return;
    if (state_of(epoll) == UNKNOWN)
        epolls_will_be_shared();
    else
        epoll_states[epoll] = OPEN_TO_OUTSIDE;
}

bool epoll_is_closed_to_outside(int epoll)
{
    return state_of(epoll) == CLOSED_TO_OUTSIDE;
}

void epoll_forget(int fd)
{
    if (state_of(fd) != UNKNOWN && !is_vfork_child())
        epoll_states[fd] = UNKNOWN;
}
