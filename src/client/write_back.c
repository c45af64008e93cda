#include "client/write_back.h"

#include "client/announcements.h"
#include "client/deferred.h"
#include "client/habits.h"
#include "client/pending_fds.h"
#include "shm/external.h"
#include "shm/fd_store.h"
#include "shm/processes.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum { EXIT_NOT_ARRIVED = 125 };

static _Atomic mode_t own_umask; /* the thread that starts the program or calls umask stores it */
static atomic_bool is_running;   /* between write_back_start and write_back_end */

static atomic_bool has_met_failure; /* any thread sets it */

bool may_defer(void)
{
    unsigned reasons = 1U << OPAQUE_FOR_LIFE | 1U << OPAQUE_SHARING | 1U << OPAQUE_UNSEEN;
    if (!is_running || !served() || is_vfork_child())
        return false;
    if (session.run->ranks.joined < session.run->ranks.expected)
        reasons |= 1U << OPAQUE_MPI;
    return !run_is_opaque_for(session.shm, session.run, reasons);
}

static int connect_to_uploader(void)
{
    const struct sockaddr_un *address = &session.write_back->address;
    AUTO_CLOSE int socket = (int)SYS(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    long status = socket;
    while (socket >= 0 && (status = SYS(SYS_connect, socket, address, sizeof *address)) == -EINTR)
        continue;
    return status < 0 ? (int)status : socket_peer_is_own(socket) ? take_fd(&socket) : -EPERM;
}

/* The socket has the lowest free number, which the descriptor takes over. */
int ask_uploader(struct request *request, struct reply *reply)
{
    request->token = session.write_back->token;
    AUTO_CLOSE int socket = connect_to_uploader();
    int status = socket < 0 ? socket : socket_send(socket, request, sizeof *request, -1);
    if (status < 0)
        return status == -ENOENT ? -EIO : status;
    AUTO_CLOSE int fd = -1;
    (void)socket_is_ready(socket, FOREVER);
    if (socket_receive(socket, reply, sizeof *reply, O_CLOEXEC, &fd) < 0)
        return -EIO;
    if (fd < 0)
        return -ENOENT;
    status = (int)SYS(SYS_dup3, fd, socket, request->flags & O_CLOEXEC);
    return status < 0 ? status : take_fd(&socket);
}

int note_failure(int status)
{
    if (status < 0)
        has_met_failure = true;
    return status;
}

bool knows_of_failure(void)
{
    return has_met_failure && session.write_back->error;
}

/* A process that knows of the failure may be saving its work elsewhere. */
int drain(enum drain_cause cause)
{
    if (!has_pending() || (cause == DRAIN_OUTSIDE_FILE && knows_of_failure()))
        return 0;
    /* In MPI-IO one rank makes a file and keeps it open, and then tells the others to open it. */
    if (cause == DRAIN_MESSAGE && session.run->ranks.expected)
        session.write_back->recalls_all = true;
    usec_t began = now();
    int status = write_back_await(session.write_back, &session.write_back->urgent);
    habit_note_wait(cause, began);
    session.write_back->waits[cause]++;
    session.write_back->waited[cause] += now() - began;
    return status;
}

int drain_all(enum drain_cause cause)
{
    if (!has_pending())
        return 0;
    session.write_back->recalls_all = true;
    return drain(cause);
}

mode_t current_umask(void)
{
    return own_umask;
}

void note_umask(mode_t mask)
{
    if (writes_back() && !is_vfork_child())
        own_umask = mask;
}

void write_back_start(void)
{
    if (!writes_back())
        return;
    own_umask = (mode_t)SYS(SYS_umask, 0777);
    (void)SYS(SYS_umask, own_umask);
    pending_fds_inherit();
    session_check_rights(); /* which a vfork child could not do */
    is_running = true;
}

/* `hither run` waits for the uploader itself. */
static bool is_parent_in_run(void)
{
    pid_t parent = (pid_t)SYS(SYS_getppid);
    return process_is_in_run(session.shm, session.run, parent) ||
           (parent == session.run->config.launcher && !session.run->config.of_a_shell);
}

void write_back_end(bool flushes)
{
    static const char message[] = "hither: what this program wrote has not all arrived, and waits "
                                  "on this node; see 'hither recover --list'.\n";
    if (!writes_back() || is_vfork_child())
        return;
    is_running = false;
    bool has_lock = pending_fds_end(flushes);
    note_contact();
    if (!has_pending() || (!has_lock && is_parent_in_run()))
        return;
    int status = pending_fds_revert_all();
    if ((status < 0 || drain(DRAIN_EXIT) < 0) && !is_parent_in_run()) {
        (void)SYS(SYS_write, STDERR_FILENO, message, sizeof message - 1);
        (void)SYS(SYS_exit_group, EXIT_NOT_ARRIVED);
    }
}

void write_back_before_load(void)
{
    if (has_pending() && session.write_back->code_files)
        (void)drain_all(DRAIN_DIRECT_CALL);
}

/* A process with too little address space cannot attach the shared index. */
bool write_back_before_start(const struct launch *launch, pid_t pid)
{
    if (!writes_back())
        return false;
    note_contact();
    write_back_before_load();
    if (launch->program && strchr(launch->program, '/'))
        (void)deferred_reach(AT_FDCWD, launch->program, 0);
    bool is_unseen = launch_may_lack_library(launch) || !served() ||
                     address_space_to_spare() < session.shm->size;
    if (is_unseen) {
        opaque_add(session.run, pid, OPAQUE_UNSEEN);
        (void)drain_all(DRAIN_UNSEEN_PROGRAM);
    }
    pending_fds_before_exec(is_unseen);
    return is_unseen;
}

void write_back_lose_sight(void)
{
    if (!writes_back())
        return;
    opaque_add(session.run, (pid_t)SYS(SYS_getpid), OPAQUE_FOR_LIFE);
    (void)drain_all(DRAIN_UNSEEN_PROGRAM);
    pending_fds_before_exec(true);
    (void)pending_fds_revert_all();
}
