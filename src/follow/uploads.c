#include "follow/uploads.h"

#include "cache/manifest.h"
#include "cluster/hostlist.h"
#include "job/child.h"
#include "sys/numbers.h"
#include "util/cleanup.h"
#include "util/files.h"
#include "util/text.h"
#include "util/timeout.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

/* A file's name is this, a unique name and the node's. */
#define PREFIX "upload-"

enum { RENEWAL = SECOND / 2, LOOK_PAUSE = SECOND / 10, SILENCE = 5 * SECOND, MOST_NAMED = 16 };

static void make_note(void *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    close_open(&fd);
}

static void renew(const char *path)
{
    usec_t now = time_now();
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        (void)write_all_at(fd, &now, sizeof now, 0);
}

static void remove_note(void *path)
{
    (void)unlink(path);
}

void upload_note_make(struct upload_note *note, const char *dir)
{
    char node[NODE_NAME_SIZE];
    node_own_name(node);
    snprintf(note->path, sizeof note->path, "%s/" PREFIX "%s%.200s", dir, unique_name().text, node);
    (void)call_within(make_note, note->path, sizeof note->path, SILENCE);
}

void upload_note_keep_fresh(struct upload_note *note)
{
    pid_t parent = getpid();
    note->renewer = *note->path ? fork() : -1;
    if (note->renewer != 0)
        return;
    become_essential_process("hither-note", parent, NULL, 0);
    for (;;) {
        usleep(RENEWAL);
        renew(note->path);
    }
}

/* The child is not waited for, since the storage may hold it. */
void upload_note_end(struct upload_note *note, bool has_arrived)
{
    if (note->renewer > 0)
        kill(note->renewer, SIGKILL);
    if (*note->path && has_arrived)
        (void)call_within(remove_note, note->path, sizeof note->path, SILENCE);
}

struct look {
    const char *dir;
    size_t count;
    uint64_t contents; /* a hash of all */
    char nodes[MOST_NAMED][NODE_NAME_SIZE];
};

static void look_at_notes(void *data)
{
    struct look *look = data;
    const size_t before_node = strlen(PREFIX) + strlen(unique_name().text);
    AUTO_CLOSEDIR DIR *dir = opendir(look->dir);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        if (!starts_with(entry->d_name, PREFIX) || strlen(entry->d_name) < before_node)
            continue;
        usec_t renewed = 0;
        AUTO_CLOSE int fd = openat(dirfd(dir), entry->d_name, O_RDONLY | O_CLOEXEC);
        if (fd >= 0)
            (void)!read(fd, &renewed, sizeof renewed);
        look->contents += hash_mix(1, renewed);
        if (look->count < MOST_NAMED)
            snprintf(look->nodes[look->count], NODE_NAME_SIZE, "%s", entry->d_name + before_node);
        look->count++;
    }
}

bool uploads_await(const char *dir, struct string_list *nodes)
{
    struct look look = {0};
    for (usec_t deadline = time_now() + SILENCE; time_until(deadline); usleep(LOOK_PAUSE)) {
        uint64_t before = look.contents;
        look = (struct look){.dir = dir};
        if (call_within(look_at_notes, &look, sizeof look, MINUTE) < 0)
            return false;
        if (!look.count)
            return true;
        if (look.contents != before)
            deadline = time_now() + SILENCE;
    }
    for (size_t i = 0; i < look.count && i < MOST_NAMED; i++)
        (void)string_list_add(nodes, look.nodes[i]);
    hostlist_sort(nodes);
    return false;
}
