#include "follow/link.h"

#include "cache/manifest.h"
#include "shm/fd_store.h"
#include "shm/runs.h"
#include "sys/numbers.h"
#include "util/array.h"
#include "util/cleanup.h"
#include "util/files.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { JOIN_TIMEOUT = 10 * SECOND };

/* Both of a rank's messages. */
struct request {
    bool is_leaving;
    uint32_t rank;
    cpu_set_t cpus;
    usec_t terminated_at;
};

/* Ranks can share a run only if they see the same files and the same shared memory, with the same
 * rights. Nodes that are containers may share the names of sockets. */
static struct sockaddr_un address_of(const char *launch)
{
    struct sockaddr_un address = {AF_UNIX, ""};
    struct fs_context files = {0};
    struct attrs memory = {0};
    char node[NODE_NAME_SIZE];
    node_own_name(node);
    (void)run_identify_fs_context(&files);
    (void)attrs_get(AT_FDCWD, "/proc/self/ns/ipc", 0, &memory);
    const uint64_t facts[] = {hash_text(node, strlen(node)),
                              files.mount_namespace.ino,
                              files.root.dev,
                              files.root.ino,
                              memory.id.ino,
                              run_identify_rights()};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "hither-%s-%016" PRIx64, launch,
             hash_text((const char *)facts, sizeof facts));
    return address;
}

static int receive(int socket, void *message, size_t size, usec_t timeout)
{
    AUTO_CLOSE int passed = -1;
    return socket_is_ready(socket, timeout)
               ? socket_receive(socket, message, size, O_CLOEXEC, &passed)
               : -ETIMEDOUT;
}

/* The supervisor is no child of the rank's, and has a session of its own. So a launcher that ends
 * one rank does not end it, nor wait for it. */
static void start_if_first(const struct sockaddr_un *address,
                           void (*supervise)(int listener, void *context), void *context)
{
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || bind(listener, (const struct sockaddr *)address, sizeof *address) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        return;
    pid_t child = fork();
    if (child == 0) {
        (void)setsid();
        if (fork() == 0)
            supervise(listener, context);
        _exit(0);
    }
    if (child > 0)
        (void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
}

static int try_joining(const struct sockaddr_un *address, const struct request *request,
                       usec_t deadline, struct run_address *out)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)address, sizeof *address) < 0)
        return -errno;
    int error = socket_peer_is_own(fd) ? socket_send(fd, request, sizeof *request, -1) : -EPERM;
    if (!error)
        error = receive(fd, out, sizeof *out, time_until(deadline));
    return error ? error : take_fd(&fd);
}

/* A supervisor that is just ending refuses or drops the connection, so the rank tries again. */
int link_join(const char *launch, const struct rank *rank,
              void (*supervise)(int listener, void *context), void *context,
              struct run_address *out)
{
    const struct sockaddr_un address = address_of(launch);
    struct request request = {.rank = rank->number};
    (void)sched_getaffinity(0, sizeof request.cpus, &request.cpus);
    usec_t deadline = time_now() + JOIN_TIMEOUT;
    for (usec_t pause = MILLISECOND;; pause *= 2) {
        start_if_first(&address, supervise, context);
        int status = try_joining(&address, &request, deadline, out);
        if (status >= 0 || status == -EPERM || time_until(deadline) <= pause)
            return status;
        usleep((useconds_t)pause);
    }
}

int link_leave(int socket, usec_t terminated_at, usec_t timeout, struct farewell *out)
{
    const struct request request = {.is_leaving = true, .terminated_at = terminated_at};
    int error = socket_send(socket, &request, sizeof request, -1);
    return error ? error : receive(socket, out, sizeof *out, timeout);
}

static void add_socket(struct link_server *server, int fd)
{
    if (ARRAY_RESERVE(server->sockets, server->capacity, server->count + 1))
        server->sockets[server->count++] = (struct pollfd){fd, POLLIN, 0};
    else
        close(fd);
}

static void accept_ranks(struct link_server *server)
{
    for (int fd; (fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        if (socket_peer_is_own(fd))
            add_socket(server, fd);
        else
            close(fd);
    }
}

static void welcome(struct link_server *server, int fd, const struct request *request)
{
    int before = CPU_COUNT(&server->cpus);
    CPU_OR(&server->cpus, &server->cpus, &request->cpus);
    if (socket_send(fd, &server->address, sizeof server->address, -1) == 0)
        json_array_append_new(server->ranks, json_integer(request->rank));
    if (before && CPU_COUNT(&server->cpus) > before)
        server->cpus_grew(&server->cpus, server->context);
}

static void dismiss(struct link_server *server, size_t index, const struct farewell *farewell)
{
    (void)socket_send(server->sockets[index].fd, farewell, sizeof *farewell, -1);
    close(server->sockets[index].fd);
    server->sockets[index] = server->sockets[--server->count];
}

/* Returns false if that was the last rank, which has left or was killed. */
static bool answer(struct link_server *server, size_t index)
{
    struct request request = {0};
    int fd = server->sockets[index].fd;
    if (receive(fd, &request, sizeof request, 0) == 0 && !request.is_leaving) {
        welcome(server, fd, &request);
        return true;
    }
    if (!request.is_leaving)
        server->lost_rank(server->context);
    server->terminated_at = max_u64(server->terminated_at, request.terminated_at);
    accept_ranks(server);
    size_t ranks = server->count - 1;
    if (ranks == 1)
        return false;
    dismiss(server, index, &(struct farewell){.has_arrived = true});
    return true;
}

void link_serve(struct link_server *server)
{
    server->ranks = json_array();
    add_socket(server, server->listener);
    for (bool goes_on = server->count; goes_on;) {
        int timeout = server->count > 1 ? -1 : JOIN_TIMEOUT / MILLISECOND;
        goes_on = poll(server->sockets, server->count, timeout) != 0;
        accept_ranks(server);
        for (size_t i = server->count; goes_on && i-- > 1;)
            goes_on = !server->sockets[i].revents || answer(server, i);
    }
    if (server->count)
        close(server->listener);
}

void link_close(struct link_server *server, const struct farewell *farewell)
{
    while (server->count > 1)
        dismiss(server, 1, farewell);
    free(server->sockets);
    json_decref(server->ranks);
}
