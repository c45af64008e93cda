/* Another node changes a file, closes it and notifies this process, whose next open must see that.
 * other_node.py is that node. The word names the change, and the operation the kind of
 * notification.
 *
 * Between its two reads of the file, a step does nothing but ask and wait. It never sleeps, so only
 * the notification itself can make hither check the file again. */
#include "programs/program.h"
#include "step.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static atomic_bool signalled;

static int open_meeting_file(const char *name, int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", meeting_dir, name);
    return (int)MUST(open(path, flags));
}

/* Notes the file's surroundings, and its bytes or else leaves the errno. Returns their number. */
static long read_whole(struct step *step)
{
    int fd = open(step->path->text, O_RDONLY);
    long got = fd < 0 ? -1 : read(fd, scratch(), MAX_TRANSFER);
    if (fd >= 0)
        close(fd);
    step_note_surroundings(step);
    return step_note_bytes(step, scratch(), got);
}

static void ask(struct step *step, const char *way)
{
    int requests = open_meeting_file("requests", O_WRONLY);
    read_whole(step);
    MUST(dprintf(requests, "%s %s %d %s\n", way, step->word, getpid(), step->path->text));
    close(requests);
    step_note(step, "and then");
}

static long notified_by_byte(struct step *step, const char *way, int fd)
{
    char byte;
    ask(step, way);
    EXPECT(read(fd, &byte, 1) == 1);
    close(fd);
    return read_whole(step);
}

static long do_notified_by_pipe(struct step *step)
{
    return notified_by_byte(step, "pipe", open_meeting_file("pipe", O_RDONLY));
}

/* The socket is an abstract one, named as the other node's directory is. */
static long do_notified_by_socket(struct step *step)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s",
                          strrchr(meeting_dir, '/') + 1);
    int fd = (int)MUST(socket(AF_UNIX, SOCK_STREAM, 0));
    MUST(connect(fd, (struct sockaddr *)&address,
                 (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length)));
    return notified_by_byte(step, "socket", fd);
}

static long do_notified_by_lock(struct step *step)
{
    int fd = open_meeting_file("lock", O_RDONLY);
    ask(step, "lock");
    MUST(flock(fd, LOCK_SH));
    close(fd);
    return read_whole(step);
}

/* Waits until `sign` gives another answer than before. */
static long notified_by_sign(struct step *step, const char *way, bool (*sign)(void))
{
    bool before = sign();
    ask(step, way);
    while (sign() == before)
        sched_yield();
    return read_whole(step);
}

/* On a local disk, since a network client would go on for long with its first answer. */
static bool marker_exists(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/marker", meeting_dir);
    return access(path, F_OK) == 0;
}

static long do_notified_by_marker(struct step *step)
{
    return notified_by_sign(step, "marker", marker_exists);
}

/* On the storage, beside the tree. */
static bool marker_is_listed(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/..", tree_root);
    DIR *dir = opendir(path);
    EXPECT(dir);
    bool listed = false;
    for (const struct dirent *entry; (entry = readdir(dir));)
        listed |= strcmp(entry->d_name, "marker") == 0;
    closedir(dir);
    return listed;
}

static long do_notified_by_listing(struct step *step)
{
    return notified_by_sign(step, "listing", marker_is_listed);
}

static void on_signal(int signal)
{
    (void)signal;
    signalled = true;
}

static bool was_signalled(void)
{
    return signalled;
}

static long do_notified_by_signal(struct step *step)
{
    signalled = false;
    signal(SIGUSR1, on_signal);
    return notified_by_sign(step, "signal", was_signalled);
}

const struct operation notification_operations[] = {
    {"notified_by_pipe", "pw", FROM_OUTSIDE, do_notified_by_pipe},
    {"notified_by_socket", "pw", FROM_OUTSIDE, do_notified_by_socket},
    {"notified_by_lock", "pw", FROM_OUTSIDE, do_notified_by_lock},
    {"notified_by_marker", "pw", FROM_OUTSIDE, do_notified_by_marker},
    {"notified_by_listing", "pw", FROM_OUTSIDE, do_notified_by_listing},
    {"notified_by_signal", "pw", FROM_OUTSIDE, do_notified_by_signal},
    {0},
};
