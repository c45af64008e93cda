#include "shm/runs.h"

#include "sys/path.h"
#include "sys/raw.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <string.h>

enum { HELPER_SILENCE_MAX = SECOND, MAX_GROUPS = 512 };
enum { DEVICE_PROBES = 8, DEVICE_BITS = 30, TRAITS_SHIFT = 32 };

uint32_t run_new_id(struct shm *shm, uint32_t slot)
{
    uint32_t serial;
    do
        serial = ++shm->last_run_id << 8;
    while (!run_short_id(serial));
    return serial | slot;
}

struct run *run_by_short_id(struct shm *shm, uint32_t short_id)
{
    uint32_t slot = run_id_slot(short_id);
    if (!short_id || slot >= SHM_MAX_RUNS || run_short_id(shm->runs[slot].id) != short_id)
        return NULL;
    return &shm->runs[slot];
}

struct run *run_by_id(struct shm *shm, uint32_t run_id)
{
    uint32_t slot = run_id_slot(run_id);
    if (!run_id || slot >= SHM_MAX_RUNS || shm->runs[slot].id != run_id)
        return NULL;
    return &shm->runs[slot];
}

bool run_has_helper(const struct run *run, usec_t now)
{
    usec_t helper_alive_at = run->helper.alive_at;
    return helper_alive_at && helper_alive_at + HELPER_SILENCE_MAX > now;
}

static bool identify_root(struct fs_context *out)
{
    struct attrs attrs;
    if (attrs_get(AT_FDCWD, "/", STATX_CACHED, &attrs) < 0)
        return false;
    out->root = attrs.id;
    out->root_mount = attrs.mask & STATX_MOUNT_FIELD ? attrs.mnt_id : 0; /* qemu gives 0 */
    return true;
}

static bool identify_namespace(struct fs_context *out)
{
    struct attrs attrs;
    if (attrs_get(AT_FDCWD, "/proc/self/ns/mnt", 0, &attrs) < 0)
        return false;
    out->mount_namespace = attrs.id;
    return true;
}

bool run_identify_fs_context(struct fs_context *out)
{
    return identify_root(out) && identify_namespace(out);
}

/* A new namespace gets mounts of its own, so where the kernel numbers them, /proc need not be
 * asked. That takes a thirtieth of a short process's time. */
bool run_is_here(const struct run *run)
{
    struct fs_context here;
    if (!identify_root(&here) || !same_inode(here.root, run->config.fs_context.root))
        return false;
    if (here.root_mount && run->config.fs_context.root_mount)
        return here.root_mount == run->config.fs_context.root_mount;
    return identify_namespace(&here) &&
           same_inode(here.mount_namespace, run->config.fs_context.mount_namespace);
}

uint64_t run_identify_rights(void)
{
    struct {
        uint32_t users[3], groups[3], others[MAX_GROUPS];
        struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];
    } held = {0};
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct attrs namespace = {0};
    (void)attrs_get(AT_FDCWD, "/proc/self/ns/user", 0, &namespace);
    (void)SYS(SYS_getresuid, &held.users[0], &held.users[1], &held.users[2]);
    (void)SYS(SYS_getresgid, &held.groups[0], &held.groups[1], &held.groups[2]);
    if (SYS(SYS_getgroups, MAX_GROUPS, held.others) < 0)
        held.others[0] = (uint32_t)SYS(SYS_getgroups, 0, NULL);
    (void)SYS(SYS_capget, &header, held.capabilities);
    return hash_mix(hash_inode(namespace.id), hash_text((const char *)&held, sizeof held));
}

/* An entry is the traits, above the kind, above the device number. Numbers too large for that stay
 * unknown. */
static uint32_t device_cell(uint64_t device, uint32_t probe)
{
    return (uint32_t)(hash_mix(0, device) + probe) % RUN_DEVICES;
}

/* 0 if there is none. */
static uint64_t device_entry(const struct run *run, uint64_t device)
{
    for (uint32_t probe = 0; probe < DEVICE_PROBES; probe++) {
        uint64_t entry = run->devices[device_cell(device, probe)];
        if (!entry || (entry & ((1U << DEVICE_BITS) - 1)) == device)
            return entry;
    }
    return 0;
}

enum device_kind run_device_kind(const struct run *run, uint64_t device)
{
    return (enum device_kind)((uint32_t)device_entry(run, device) >> DEVICE_BITS);
}

fs_traits run_device_traits(const struct run *run, uint64_t device)
{
    return (fs_traits)(device_entry(run, device) >> TRAITS_SHIFT);
}

bool run_next_remote_device(const struct run *run, uint32_t *cursor, uint64_t *device)
{
    while (*cursor < RUN_DEVICES) {
        uint32_t entry = (uint32_t)run->devices[(*cursor)++];
        *device = entry & ((1U << DEVICE_BITS) - 1);
        if (entry >> DEVICE_BITS == DEVICE_REMOTE)
            return true;
    }
    return false;
}

void run_set_device(struct run *run, uint64_t device, enum device_kind kind, fs_traits traits)
{
    if (device >> DEVICE_BITS || device_entry(run, device))
        return;
    uint64_t entry = (uint64_t)traits << TRAITS_SHIFT | (uint64_t)kind << DEVICE_BITS | device;
    for (uint32_t probe = 0; probe < DEVICE_PROBES; probe++) {
        uint64_t empty = 0;
        if (atomic_compare_exchange_strong(&run->devices[device_cell(device, probe)], &empty,
                                           entry))
            return;
    }
}

bool run_may_cache(struct shm *shm, const struct run *run, const struct attrs *attrs)
{
    return attrs_at_rest(attrs) ||
           (S_ISREG(attrs->mode) && attrs->size && shm_now(shm) < run->config.young_until);
}

bool run_may_list(struct shm *shm, const struct run *run, const struct attrs *attrs)
{
    return S_ISDIR(attrs->mode) && run_device_kind(run, attrs->id.dev) == DEVICE_REMOTE &&
           run_device_traits(run, attrs->id.dev) & FS_DIR_TIMES && attrs_are_old(attrs) &&
           !mark_may_be_set(shm, attrs->id, &attrs->ctime, MARK_WRITTEN);
}

void run_note_lookup(struct run *run, handle_t name, usec_t began)
{
    run->hints.lookups[name % RUN_LOOKUPS] = (uint64_t)name << 32 | (uint32_t)began;
}

usec_t run_take_lookup(struct run *run, handle_t name, usec_t now)
{
    _Atomic uint64_t *cell = &run->hints.lookups[name % RUN_LOOKUPS];
    uint64_t note = *cell;
    uint32_t age = (uint32_t)now - (uint32_t)note;
    return note >> 32 == name && atomic_compare_exchange_strong(cell, &note, 0) && age < SECOND / 2
               ? now - age
               : 0;
}

bool run_forces(const struct run *run, const char *path)
{
    for (const char *dir = run->config.dirs; *dir; dir += strlen(dir) + 1)
        if (path_below(path, dir))
            return true;
    return false;
}

bool runs_hold_open(struct shm *shm, struct inode_id id)
{
    uint64_t hash = hash_inode(id);
    usec_t now = shm_now(shm);
    for (uint32_t slot = 0; slot < shm->slots_used; slot++) {
        const struct run *run = &shm->runs[slot];
        if (!run->id || !run_has_helper(run, now))
            continue;
        for (size_t i = 0; i < RUN_SOURCES; i++)
            if (run->helper.sources[i] == hash)
                return true;
    }
    return false;
}

uint64_t runs_in_flight(struct shm *shm)
{
    usec_t now = shm_now(shm);
    uint64_t bytes = 0;
    for (uint32_t slot = 0; slot < shm->slots_used; slot++)
        if (run_has_helper(&shm->runs[slot], now))
            bytes += shm->runs[slot].helper.in_flight;
    return bytes;
}

uint64_t runs_reserved(struct shm *shm)
{
    uint64_t bytes = 0;
    for (uint32_t slot = 0; slot < shm->slots_used; slot++)
        bytes += shm->runs[slot].id ? shm->runs[slot].helper.reserved : 0;
    return bytes;
}

bool run_holds_any(const struct run *run)
{
    for (size_t i = 0; i < RUN_SOURCES; i++)
        if (run->helper.sources[i])
            return true;
    return false;
}

void run_note_device(struct run *run, uint64_t device)
{
    if (!run->hints.meets_silly_rename && run_device_traits(run, device) & FS_SILLY_RENAME)
        run->hints.meets_silly_rename = true;
}

/* A pause is the count of events at its start, with a bit above that so that none is 0. */
static uint64_t pause_now(const struct run *run)
{
    return UINT64_C(1) << 32 | run->events.head;
}

uint64_t run_pause(struct run *run)
{
    uint64_t pause = pause_now(run);
    run->pause = pause;
    return pause;
}

bool run_is_paused(const struct run *run)
{
    return run->pause == pause_now(run);
}
