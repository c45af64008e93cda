#include "fetch/fd_store_server.h"

#include "shm/fd_store.h"
#include "shm/files.h"
#include "shm/names.h"
#include "shm/runs.h"
#include "sys/raw.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
    KERNEL_BYTES = 2 * KIB, /* that an open file pins, with its name and its inode */
    MOST_KEPT = 1 << 16,
    MOST_SCARCE = 128, /* on file systems that may allow few open files */
    FEWEST_SHARDS = 2, /* a close can be a request, which holds its shard up */
    OWN_FDS = 16,      /* that a shard leaves free in a table of its own */
    HELPER_FDS = 768,  /* that the rest of the helper may have open */
    MOST_WAITING = 32, /* requests to one shard; more are refused */
    WAITING_SHARE = 8, /* of the limit on descriptors, for all shards */
    BUCKETS = 4096,
    STACK_SIZE = 256 * KIB,

    REQUEST_TIMEOUT = 100 * MILLISECOND, /* from a connection to its message */
    SWEEP_PAUSE = 250 * MILLISECOND,
    SWEEP_LENGTH = 256,
    CLOSES_AT_ONCE = 16, /* since a close may be a request, and the job may be waiting */
    IDLE = 3 * SECOND,
    LONGEST_STAY = 5 * MINUTE,
};

struct kept {
    struct fd_store_key key;
    int fd;
    usec_t since;
    TAILQ_ENTRY(kept) by_age;
    LIST_ENTRY(kept) in_bucket;
};

TAILQ_HEAD(kept_queue, kept);

/* The descriptors on one class of file system, oldest first. */
struct queue {
    struct kept_queue items;
    uint32_t count, capacity;
};

/* Only its own thread uses a shard, once that has posted `is_ready`. */
struct shard {
    struct shm *shm;
    struct run *run;
    uint32_t number, shards;
    uint64_t fd_limit;
    sem_t is_ready;
    int listener;           /* or a negative errno */
    struct queue queues[2]; /* by is_scarce */
    LIST_HEAD(, kept) buckets[BUCKETS];
    uint32_t sweep_bucket;
};

/* Sanitizers take a descriptor's number to mean one file in all threads, so they must not see those
 * of a shard. */
static void close_unseen(int fd)
{
    if (fd >= 0)
        (void)SYS(SYS_close, fd);
}

static void discard(struct shard *shard, struct kept *kept)
{
    struct queue *queue = &shard->queues[kept->key.is_scarce];
    TAILQ_REMOVE(&queue->items, kept, by_age);
    LIST_REMOVE(kept, in_bucket);
    queue->count--;
    close_unseen(kept->fd);
    shard->run->fd_store.count--;
    free(kept);
}

/* Returns whether it has stopped at `most`. */
static bool discard_older(struct shard *shard, usec_t time, uint64_t most)
{
    for (struct queue *queue = shard->queues; queue < shard->queues + 2; queue++) {
        struct kept *next = TAILQ_FIRST(&queue->items);
        for (struct kept *kept; (kept = next) && kept->since < time && most; most--) {
            next = TAILQ_NEXT(kept, by_age);
            discard(shard, kept);
        }
    }
    return !most;
}

static size_t bucket_of(uint64_t inode)
{
    return (inode >> 32) % BUCKETS; /* the low bits have chosen the shard */
}

static void put(struct shard *shard, struct fd_store_key key, int fd)
{
    struct queue *queue = &shard->queues[key.is_scarce];
    if (queue->count && queue->count >= queue->capacity)
        discard(shard, TAILQ_FIRST(&queue->items));
    bool is_reset = queue->capacity && !run_is_paused(shard->run) &&
                    SYS(SYS_lseek, fd, 0, SEEK_SET) == 0 && SYS(SYS_fcntl, fd, F_SETFL, 0) == 0;
    struct kept *kept = is_reset ? malloc(sizeof *kept) : NULL;
    if (!kept) {
        close_unseen(fd);
        shard->run->fd_store.count--;
        return;
    }
    (void)SYS(SYS_fadvise64, fd, 0, 0, POSIX_FADV_NORMAL);
    *kept = (struct kept){.key = key, .fd = fd, .since = shm_now(shard->shm)};
    TAILQ_INSERT_TAIL(&queue->items, kept, by_age);
    LIST_INSERT_HEAD(&shard->buckets[bucket_of(key.inode)], kept, in_bucket);
    queue->count++;
}

/* The newest is taken, so that a file's spare descriptors grow old and go. */
static void take(struct shard *shard, struct fd_store_key key, int socket)
{
    struct kept *kept = LIST_FIRST(&shard->buckets[bucket_of(key.inode)]);
    while (kept && (kept->key.inode != key.inode || kept->key.version != key.version ||
                    kept->key.name != key.name))
        kept = LIST_NEXT(kept, in_bucket);
    if (socket_send(socket, &(uint8_t){kept != NULL}, 1, kept ? kept->fd : -1) == 0 && kept)
        discard(shard, kept);
}

static void drop(struct shard *shard, uint64_t inode)
{
    struct kept *next = LIST_FIRST(&shard->buckets[bucket_of(inode)]);
    for (struct kept *kept; (kept = next);) {
        next = LIST_NEXT(kept, in_bucket);
        if (kept->key.inode == inode)
            discard(shard, kept);
    }
}

static void shrink(struct shard *shard)
{
    for (struct queue *queue = shard->queues; queue < shard->queues + 2; queue++) {
        if (queue->count)
            queue->capacity =
                queue->count - (uint32_t)min_u64(queue->count, queue->count / 32 + 16);
        struct kept *next = TAILQ_FIRST(&queue->items);
        for (struct kept *kept; (kept = next) && queue->count > queue->capacity;
             discard(shard, kept))
            next = TAILQ_NEXT(kept, by_age);
    }
}

static void answer(struct shard *shard, int socket)
{
    struct fd_store_request request = {0};
    int fd = -1;
    if (!socket_peer_is_own(socket) || !socket_is_ready(socket, REQUEST_TIMEOUT) ||
        socket_receive(socket, &request, sizeof request, O_CLOEXEC, &fd) < 0 ||
        request.token != shard->shm->token) {
        close_unseen(fd);
        return;
    }
    if (request.verb == FD_STORE_PUT || request.verb == FD_STORE_TAKE)
        shard->run->fd_store.last_use = shm_now(shard->shm);
    if (request.verb == FD_STORE_PUT) {
        put(shard, request.key, fd);
        return;
    }
    if (request.verb == FD_STORE_TAKE) {
        take(shard, request.key, socket);
        return;
    }
    if (request.verb == FD_STORE_SHRINK)
        shrink(shard);
    else if (request.verb == FD_STORE_DROP)
        drop(shard, request.key.inode);
    else
        (void)discard_older(shard, FOREVER, UINT64_MAX);
    (void)socket_send(socket, &(char){0}, 1, -1);
}

/* Whether no open will ask for this descriptor. A name that is unchecked may yet be bound. */
static bool is_useless(const struct shard *shard, const struct kept *kept)
{
    struct binding binding = name_binding(shard->shm, kept->key.name);
    const struct file *file = file_load(shard->shm, binding.file, &(struct file){0});
    if (!file)
        return binding.checked || !name_exists(shard->shm, kept->key.name);
    return file_is_dead(file) || file_state(file) == COPY_WHOLE ||
           fd_store_key_of(shard->run, kept->key.name, &file->attrs).version != kept->key.version;
}

/* Returns whether there is more to close right away. */
static bool sweep(struct shard *shard, usec_t now)
{
    bool is_idle = now > shard->run->fd_store.last_use + IDLE;
    if (discard_older(shard, is_idle ? FOREVER : now - min_u64(now, LONGEST_STAY), CLOSES_AT_ONCE))
        return true;
    uint32_t closes = 0;
    for (uint32_t buckets = 0, seen = 0;
         buckets < BUCKETS && seen < SWEEP_LENGTH && closes < CLOSES_AT_ONCE; buckets++) {
        struct kept *next = LIST_FIRST(&shard->buckets[shard->sweep_bucket++ % BUCKETS]);
        for (struct kept *kept; (kept = next); seen++) {
            next = LIST_NEXT(kept, in_bucket);
            if (is_useless(shard, kept)) {
                discard(shard, kept);
                closes++;
            }
        }
    }
    return closes >= CLOSES_AT_ONCE;
}

/* A socket that is bound to no name gets an unused one from the kernel. */
static int listen_anywhere(_Atomic uint64_t *name, uint64_t backlog)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    uint64_t bytes = 0;
    int fd = (int)SYS(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || SYS(SYS_bind, fd, &address, sizeof address.sun_family) < 0 ||
        SYS(SYS_getsockname, fd, &address, &(socklen_t){sizeof address}) < 0 ||
        SYS(SYS_listen, fd, backlog) < 0) {
        close_unseen(fd);
        return -EADDRNOTAVAIL;
    }
    memcpy(&bytes, address.sun_path, FD_STORE_ADDRESS);
    *name = bytes;
    return fd;
}

/* Returns how many descriptors the shard has room for. Containers may refuse unshare. */
static uint64_t take_own_table(const struct shard *shard)
{
    if (SYS(SYS_unshare, CLONE_FILES) < 0)
        return (shard->fd_limit - min_u64(shard->fd_limit, HELPER_FDS)) / shard->shards;
    for (int fd = 0; fd < 2 * HELPER_FDS; fd++)
        close_unseen(fd);
    return shard->fd_limit - OWN_FDS;
}

static void *run_shard(void *argument)
{
    struct shard *shard = argument;
    uint64_t room = take_own_table(shard);
    struct queue *scarce = &shard->queues[true], *others = &shard->queues[false];
    scarce->capacity = (uint32_t)min_u64(MOST_SCARCE / shard->shards, room / 2);
    others->capacity = (uint32_t)min_u64(others->capacity, room - scarce->capacity);
    /* Descriptors on their way count against a limit that the job's own messages need too. */
    uint64_t backlog = min_u64(MOST_WAITING, shard->fd_limit / WAITING_SHARE / shard->shards);
    shard->listener =
        listen_anywhere(&shard->run->fd_store.addresses[shard->number], max_u64(1, backlog));
    sem_post(&shard->is_ready);

    bool is_sweeping = false;
    for (usec_t swept = 0; shard->listener >= 0;) {
        bool holds_any = scarce->count || others->count;
        if (socket_is_ready(shard->listener, is_sweeping ? 0 : holds_any ? SWEEP_PAUSE : MINUTE)) {
            int socket = (int)SYS(SYS_accept4, shard->listener, NULL, NULL, SOCK_CLOEXEC);
            if (socket >= 0)
                answer(shard, socket);
            else
                (void)SYS(SYS_nanosleep, &(struct timespec){.tv_nsec = 1000L * MILLISECOND}, NULL);
            close_unseen(socket);
            is_sweeping = false;
        }
        usec_t now = shm_now(shard->shm);
        if (is_sweeping || now >= swept + SWEEP_PAUSE)
            is_sweeping = sweep(shard, swept = now);
    }
    return NULL;
}

static int start_shard(struct shard *shard)
{
    pthread_t thread;
    pthread_attr_t attributes;
    TAILQ_INIT(&shard->queues[false].items);
    TAILQ_INIT(&shard->queues[true].items);
    sem_init(&shard->is_ready, 0, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    int error = pthread_create(&thread, &attributes, run_shard, shard);
    pthread_attr_destroy(&attributes);
    if (error)
        return -error;
    while (sem_wait(&shard->is_ready) < 0)
        continue;
    return shard->listener < 0 ? shard->listener : 0;
}

int fd_store_serve(struct shm *shm, struct run *run, uint64_t memory)
{
    static struct shard *shards; /* its threads never end */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur < 4 * OWN_FDS)
        return -EMFILE;
    uint64_t wanted = min_u64(MOST_KEPT, memory / KERNEL_BYTES);
    uint32_t count = (uint32_t)min_u64(
        FD_STORE_SHARDS, max_u64(FEWEST_SHARDS, wanted / (limit.rlim_cur - OWN_FDS) + 1));
    if (!(shards = calloc(count, sizeof *shards)))
        return -ENOMEM;

    uint32_t started = 0;
    for (; started < count; started++) {
        struct shard *shard = &shards[started];
        shard->shm = shm;
        shard->run = run;
        shard->number = started;
        shard->shards = count;
        shard->fd_limit = limit.rlim_cur;
        shard->queues[false].capacity = (uint32_t)(wanted / count);
        if (start_shard(shard) < 0)
            break;
    }
    run->fd_store.shards = started;
    return started ? 0 : -EAGAIN;
}
