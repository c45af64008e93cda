/* Whether an event from epoll may be external input. Events do not say which descriptor they are
 * about. So an instance is *closed to the outside* only while all that it has ever watched are the
 * run's own channels, as is so in an asyncio loop that only waits for its threads. Nothing here
 * changes `errno`. */
#pragma once

#include <stdbool.h>

/* `epoll` has just been made, unless it is negative. Returns it. */
int epoll_made(int epoll);

/* It is about to watch `fd`. */
void epoll_will_watch(int epoll, int fd);

bool epoll_is_closed_to_outside(int epoll);

/* Forgets a descriptor that is being closed, or whose number has come to be used again. */
void epoll_forget(int fd);

/* Before a fork, after which another process may add to each instance. */
void epolls_will_be_shared(void);
