/* The runs that share an index: which are alive, what their helpers are doing, and which devices
 * each takes for remote. run.h has the layout of a run. */
#pragma once

#include "shm/shm.h"
#include "sys/traits.h"

/* A run id names one run, now or past. It is a serial number above the run's slot. */
static inline uint32_t run_id_slot(uint32_t run_id)
{
    return run_id & 0xff;
}

/* The low bits of an id, for hints that have no room for more. Those are never 0. */
enum { RUN_SHORT_ID_BITS = 19 };

static inline uint32_t run_short_id(uint32_t run_id)
{
    return run_id & ((1U << RUN_SHORT_ID_BITS) - 1);
}

/* The id for the next run, which is to have this slot. */
uint32_t run_new_id(struct shm *shm, uint32_t slot);

/* The run with this id, or NULL once it has ended. */
struct run *run_by_short_id(struct shm *shm, uint32_t short_id);
struct run *run_by_id(struct shm *shm, uint32_t run_id);

/* Whether the run's helper has shown life lately, so that it is worth waiting for. */
bool run_has_helper(const struct run *run, usec_t now);

/* Finds this process's root and mount namespace. False if /proc is missing. */
bool run_identify_fs_context(struct fs_context *out);

/* Whether this process sees the same files as the run. */
bool run_is_here(const struct run *run);

/* A hash of all that decides which files this process may read, and whose they seem to be. */
uint64_t run_identify_rights(void);

enum device_kind {
    DEVICE_UNKNOWN, /* mounted later, or not in the mount table: ask the helper */
    DEVICE_REMOTE,
    DEVICE_LOCAL,
    DEVICE_MIXED, /* local, but for the directories given with --path */
};

/* Whether the run takes the files on this device for remote. */
enum device_kind run_device_kind(const struct run *run, uint64_t device);

/* The traits of the device's file system. It has none while its kind is unknown. */
fs_traits run_device_traits(const struct run *run, uint64_t device);

/* Goes through the remote devices: start with `*cursor` 0. False once there are no more. */
bool run_next_remote_device(const struct run *run, uint32_t *cursor, uint64_t *device);

/* Records a device's kind, unless that is known already. If the table is full it stays unknown. */
void run_set_device(struct run *run, uint64_t device, enum device_kind kind, fs_traits traits);

/* Whether the cache could hold this version of a file. */
bool run_may_cache(struct shm *shm, const struct run *run, const struct attrs *attrs);

/* Whether it could hold the listing of this version of a directory. */
bool run_may_list(struct shm *shm, const struct run *run, const struct attrs *attrs);

/* Notes that a lookup of the job's, which `began` then, has brought the name's attributes from the
 * server. The helper then need not ask for them again. */
void run_note_lookup(struct run *run, handle_t name, usec_t began);

/* Takes that note, and returns its time, or 0 if there is none from the last moment. */
usec_t run_take_lookup(struct run *run, handle_t name, usec_t now);

/* Whether `path` lies in a directory given with --path. */
bool run_forces(const struct run *run, const char *path);

/* The bytes that the helpers of all runs are fetching. */
uint64_t runs_in_flight(struct shm *shm);

/* The bytes of the cache's count that are set aside, and may not be on its disk yet. */
uint64_t runs_reserved(struct shm *shm);

/* Whether the helper of any run has this file open. */
bool runs_hold_open(struct shm *shm, struct inode_id id);

/* Whether the run's helper has any file open. */
bool run_holds_any(const struct run *run);

/* Notes that the job or the helper has opened a file on this device. */
void run_note_device(struct run *run, uint64_t device);

/* Asks the helper to close all originals, and to start no task until the job's next event. It has
 * done so once its `paused_at` equals the result. */
uint64_t run_pause(struct run *run);

/* Whether such a request is in force. */
bool run_is_paused(const struct run *run);

/* Whether the run has found that the cache cannot take all that it reads. */
static inline bool run_lacks_room(const struct run *run)
{
    return run->outcome.cache_full || run->outcome.cache_slow || run->outcome.cache_error;
}

/* The st_blksize that the job is shown for an open original. Programs size their buffers by it, and
 * would fetch megabytes for each header if they were shown that of CephFS or Lustre. That is no
 * loss while those bytes can be kept. */
static inline uint32_t run_block_size(const struct run *run, uint32_t real)
{
    enum { OF_LOCAL_DISKS = 4096 };
    return run_lacks_room(run) && real > OF_LOCAL_DISKS ? OF_LOCAL_DISKS : real;
}
