#include "client/sharing.h"

#include "client/announcements.h"
#include "client/external.h"
#include "client/observations.h"
#include "client/paths.h"
#include "shm/processes.h"
#include "shm/runs.h"
#include "sys/raw.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/statfs.h>

enum { MOST_MAPS = 32 };

/* The addresses of the maps. Any thread takes or frees a cell by compare-and-swap, and then adjusts
 * the count. A process that runs out of cells stays opaque for life. */
static const void *_Atomic maps[MOST_MAPS];
static _Atomic int map_count;

/* Memory that is no older than this may be about to lose its name, so it announces nothing yet. */
enum { JUST_MADE = 20 * MILLISECOND };

/* The thread's latest map, until its next sync point. */
static _Thread_local struct {
    const void *address;
    int fd;
} latest;

static void add(const void *address)
{
    for (size_t i = 0; i < MOST_MAPS; i++) {
        const void *none = NULL;
        if (atomic_compare_exchange_strong(&maps[i], &none, address)) {
            map_count++;
            opaque_add(session.run, session.pid, OPAQUE_SHARING);
            return;
        }
    }
    become_opaque();
}

/* Another thread may add a map at any point, so the count is read again at the end. */
static void drop(const void *address)
{
    for (size_t i = 0; i < MOST_MAPS; i++) {
        const void *found = address;
        if (atomic_compare_exchange_strong(&maps[i], &found, NULL) && --map_count == 0) {
            (void)opaque_remove(session.run, session.pid, OPAQUE_SHARING);
            if (map_count)
                opaque_add(session.run, session.pid, OPAQUE_SHARING);
        }
    }
}

/* Whether others may be writing the file. On a tmpfs, stores through a map move no timestamp. */
static bool is_changing(int fd, const struct attrs *attrs)
{
    struct statfs facts = {0};
    if (is_own_version(attrs))
        return false;
    return !attrs_at_rest(attrs) ||
           (device_kind_of(attrs) == DEVICE_LOCAL && SYS(SYS_fstatfs, fd, &facts) == 0 &&
            facts.f_type == TMPFS_MAGIC);
}

/* Every Java machine has a file hsperfdata_USER/PID, through which monitors read its counters. */
static bool is_java_counters(const char *path)
{
    const char *dir = strstr(path, "/hsperfdata_");
    return dir && strchr(dir + 1, '/') == strrchr(path, '/');
}

/* The names that Open MPI, MPICH, UCX and PMIx give their memory, or the directories for it. */
static bool is_mpi_memory(const char *path)
{
    static const char *const names[] = {"/vader_segment.", "/sm_segment.", "/mpich_sh",
                                        "/ucx_shm_posix_", "/pmix_dstor_", "/pmix-gds-shmem"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strstr(path, names[i]))
            return true;
    return false;
}

static bool is_rank(void)
{
    return attached() && session.run->ranks.expected;
}

static void share_through_mpi(void)
{
    opaque_add(session.run, session.pid, OPAQUE_MPI);
}

void sharing_mapped(const void *address, int fd, const struct attrs *attrs, bool writable)
{
    char path[SHORT_PATH_MAX] = "";
    if (!session.run->config.is_close_to_open || !(writable || is_changing(fd, attrs)) ||
        (path_from_fd(fd, path) == 0 && is_java_counters(path)))
        return;
    if (is_rank() && is_mpi_memory(path)) {
        share_through_mpi();
        return;
    }
    add(address);
    latest.address = address;
    if (attrs_age(attrs) > JUST_MADE)
        (void)announce_message();
    latest.fd = fd;
}

/* Whether a process of the run has made the segment, and with no key that others could find it by.
 */
static bool is_private_segment(int segment)
{
    struct shmid_ds facts = {0};
    return SYS(SYS_shmctl, segment, IPC_STAT, &facts) == 0 && facts.shm_perm.__key == IPC_PRIVATE &&
           process_is_in_run(session.shm, session.run, facts.shm_cpid);
}

void sharing_attached(int segment, const void *address)
{
    if (is_rank() && is_private_segment(segment))
        share_through_mpi();
    else if (attached() && session.run->config.is_close_to_open)
        add(address);
    (void)announce_message();
}

void sharing_opened_descriptor(pid_t pid)
{
    if (is_rank() && process_is_in_run(session.shm, session.run, pid))
        share_through_mpi();
    else
        become_opaque();
}

void sharing_unmapped(const void *address)
{
    for (size_t i = 0; map_count && address && i < MOST_MAPS; i++) {
        if (maps[i] == address) {
            run_note_external_input(session.shm, session.run);
            drop(address);
        }
    }
}

void sharing_unlinked(void)
{
    struct attrs attrs;
    if (latest.address && attrs_of_fd(latest.fd, &attrs) == 0 && !attrs.nlink)
        drop(latest.address);
    latest.address = NULL;
}

void sharing_note_sync_point(void)
{
    if (latest.address)
        (void)announce_message();
    latest.address = NULL;
}

void sharing_start(void)
{
    if (map_count)
        opaque_add(session.run, session.pid, OPAQUE_SHARING);
    else if (opaque_remove(session.run, session.pid, OPAQUE_SHARING))
        run_note_external_input(session.shm, session.run);
}
