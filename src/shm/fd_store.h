/* The fd store: descriptors on originals that the helper keeps open for its job, so that the job's
 * next open of such a file costs no request. This module talks to it, and fetch/fd_store_server.h
 * is its other end.
 *
 * A descriptor has one owner at a time. Whoever puts one in gives it up, and whoever takes it out
 * has it alone, so no offset or lock is ever shared. Each is open for reading, at offset 0, with no
 * further flag.
 *
 * The helper holds them, and not the job, because the job's own descriptors are limited, visible
 * and inherited. Each request is a connection to a Unix socket in the abstract namespace, and both
 * sides make sure that the other is the same user. */
#pragma once

#include "shm/shm.h"

/* Which descriptors can stand in for one another: those that were opened by the same name, on the
 * same version of a file. */
struct fd_store_key {
    uint64_t inode; /* its hash */
    uint64_t version;
    handle_t name;
    bool is_scarce; /* its file system may allow few open files */
};

struct fd_store_key fd_store_key_of(const struct run *run, handle_t name,
                                    const struct attrs *attrs);

/* Sends the store a duplicate of `fd`, which the caller must close next without using it. Returns 0
 * or a negative errno. If the store is not running yet, this has the helper start it. */
int fd_store_put(struct shm *shm, struct run *run, struct fd_store_key key, int fd);

/* Asks for a descriptor. If there is one, this returns a socket on which it waits, and otherwise a
 * negative errno. To close that socket drops the descriptor, and leaves POSIX locks alone. */
int fd_store_ask(struct shm *shm, struct run *run, struct fd_store_key key);

/* Closes such a socket, and returns its descriptor or a negative errno. The descriptor gets the
 * lowest free number, as from open. `flags` may hold O_CLOEXEC. */
int fd_store_receive(int socket, int flags);

/* Has the store close its descriptors on an inode, or all if `id` is NULL, and waits for that. */
void fd_store_drop(struct shm *shm, struct run *run, const struct inode_id *id);

/* The storage has refused an open for want of descriptors. This has the helper close some of its
 * own, in the store and outside it, and keep fewer from now on. Returns whether it held any. */
bool fd_store_shrink(struct shm *shm, struct run *run);

/* The protocol. A request is one message. All but FD_STORE_PUT get a reply of one byte, which is 1
 * if a descriptor comes with it. */
enum fd_store_verb { FD_STORE_PUT, FD_STORE_TAKE, FD_STORE_DROP, FD_STORE_CLEAR, FD_STORE_SHRINK };

struct fd_store_request {
    uint64_t token; /* the shared index's */
    enum fd_store_verb verb;
    struct fd_store_key key;
};

/* Sends a message, with `fd` unless that is negative. Returns 0 or a negative errno. */
int socket_send(int socket, const void *bytes, size_t size, int fd);

/* Receives one of exactly this size, without waiting. `*fd` is its descriptor, or -1. */
int socket_receive(int socket, void *bytes, size_t size, int flags, int *fd);

/* Whether there is something to receive, or to accept, within the time. */
bool socket_is_ready(int socket, usec_t timeout);

/* Whether the other end belongs to this user. */
bool socket_peer_is_own(int socket);
