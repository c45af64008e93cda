#include "fetch/scope.h"

#include "node/fstypes.h"
#include "shm/runs.h"
#include "sys/path.h"
#include "util/cleanup.h"
#include "util/links.h"
#include "util/paths.h"

#include <xxhash.h>

enum { MOUNTS_PUBLISHED = RUN_DEVICES / 2 };

struct scope {
    struct shm *shm;
    struct run *run;
    struct scope_rules rules;
    pthread_mutex_t lock; /* over `mounts` */
    struct mounts *mounts;
};

static enum device_kind kind_of(const struct run *run, const struct mount *mount)
{
    if (mount->kind == MOUNT_REMOTE)
        return DEVICE_REMOTE;
    for (const char *dir = run->config.dirs; *dir; dir += strlen(dir) + 1)
        if (mount->kind != MOUNT_VIRTUAL &&
            (path_below(dir, mount->point) || path_below(mount->point, dir)))
            return DEVICE_MIXED;
    return DEVICE_LOCAL;
}

static void publish_device(struct run *run, uint64_t device, const struct mount *mount)
{
    run_set_device(run, device, kind_of(run, mount), mount->traits);
}

static uint64_t hash_strings(uint64_t hash, char *const *strings, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hash = hash_mix(hash, hash_text(strings[i], strlen(strings[i])));
    return hash_mix(hash, count);
}

/* Runs with the same view see the same files in the same way, and so may share names. */
static uint64_t view_of(const struct run *run, struct scope_rules rules)
{
    uint64_t view = hash_mix(hash_inode(run->config.fs_context.mount_namespace),
                             hash_inode(run->config.fs_context.root));
    view = hash_mix(view, run->config.rights);
    view = hash_strings(view, rules.dirs, rules.dir_count);
    return hash_strings(view, rules.skips, rules.skip_count);
}

int scope_publish(struct run *run, const struct mounts *mounts, struct scope_rules rules)
{
    size_t used = 0;
    for (size_t i = 0; i < rules.dir_count; i++) {
        size_t size = strlen(rules.dirs[i]) + 1;
        if (used + size >= sizeof run->config.dirs)
            return -E2BIG;
        memcpy(run->config.dirs + used, rules.dirs[i], size);
        used += size;
    }
    if (!run_identify_fs_context(&run->config.fs_context))
        return -ENOENT;
    run->config.rights = run_identify_rights();
    run->config.view = view_of(run, rules);

    /* A device may be mounted in several places, and the first kind that is published for it
     * stands, so mixed ones go first. On a host with thousands of mounts, the rest are published
     * when the job meets them. */
    size_t count = mounts_count(mounts);
    for (size_t i = 0; i < count; i++)
        if (kind_of(run, mounts_at(mounts, i)) == DEVICE_MIXED)
            publish_device(run, mounts_at(mounts, i)->device, mounts_at(mounts, i));
    for (size_t i = 0; i < count && i < MOUNTS_PUBLISHED; i++)
        publish_device(run, mounts_at(mounts, i)->device, mounts_at(mounts, i));
    return 0;
}

struct scope *scope_new(struct shm *shm, struct run *run, struct mounts *mounts,
                        struct scope_rules rules)
{
    struct scope *scope = malloc(sizeof *scope);
    if (scope)
        *scope = (struct scope){shm, run, rules, PTHREAD_MUTEX_INITIALIZER, mounts};
    return scope;
}

bool scope_rules_skip(const struct scope_rules *rules, const char *path)
{
    char usual[SHORT_PATH_MAX];
    if (rules->skip_count && path_is_of_link(path)) {
        const char *last = strrchr(path, '/');
        snprintf(usual, sizeof usual, "%.*s%s", (int)(last - 1 - path), path, last);
        path = usual;
    }
    for (size_t i = 0; i < rules->skip_count; i++)
        if (path_matches(rules->skips[i], path))
            return true;
    return false;
}

struct link_bound {
    struct shm *shm;
    const char *dir;
};

/* Whatever passes through /proc may mean another file in each process. */
static int check_step(void *context, enum link_step step, const char *path, const char *rest)
{
    const struct link_bound *bound = context;
    (void)rest;
    if (step == STEP_UP)
        bound->shm->climbing_names = true;
    bool strays = step == STEP_FOLLOW ? !path_below(path, bound->dir)
                                      : step == STEP_ENTER && path_below(path, "/proc");
    return strays ? -EXDEV : 0;
}

bool scope_links_lie_in(struct shm *shm, const char *name, const char *dir)
{
    char resolved[PATH_MAX];
    return walk_links(name, check_step, &(struct link_bound){shm, dir}, resolved) == 0;
}

/* Two file systems may have one source name and take turns at one path. A true ctime with a
 * fraction distinguishes their files. Without one, the numbers that this mount gives must do. A
 * directory's listing holds such numbers, and so is of no use once they have changed. */
static struct key key_of(const struct mount *mount, const char *path, const struct attrs *attrs)
{
    char server[256] = "";
    (void)fstype_server(mount, server, sizeof server);
    bool has_stable_inodes = mount->traits & FS_STABLE_INODES;
    bool by_numbers = !(mount->traits & (FS_TRUE_CTIME | FS_FALSE_CTIME)) && !attrs->ctime.nsec;
    const char *texts[] = {mount->type, mount->source, server, mount->root, path};
    uint64_t words[] = {
        attrs->size,
        (uint64_t)attrs->mtime.sec,
        attrs->mtime.nsec,
        (uint64_t)attrs->ctime.sec,
        attrs->ctime.nsec,
        has_stable_inodes || by_numbers || S_ISDIR(attrs->mode) ? attrs->id.ino : 0,
        by_numbers ? attrs->id.dev : 0,
    };
    struct {
        XXH128_hash_t texts[sizeof texts / sizeof *texts], words;
    } parts = {.words = XXH3_128bits(words, sizeof words)};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        parts.texts[i] = XXH3_128bits(texts[i], strlen(texts[i]));
    XXH128_hash_t hash = XXH3_128bits(&parts, sizeof parts);
    return (struct key){hash.high64, hash.low64};
}

/* Finds the file's mount, which may be newer than our table, and publishes its device's kind. */
static const struct mount *mount_of(struct scope *scope, const char *path, uint64_t device)
{
    const struct mount *mount = mounts_find(scope->mounts, path);
    if (run_device_kind(scope->run, device) != DEVICE_UNKNOWN)
        return mount;
    struct mounts *newer;
    if ((!mount || mount->device != device) && mounts_read(NULL, &newer) == 0) {
        mounts_free(scope->mounts);
        scope->mounts = newer;
        mount = mounts_find(newer, path);
    }
    if (mount)
        publish_device(scope->run, device, mount);
    return mount;
}

struct volume volume_of(const struct mount *mount)
{
    return mount ? (struct volume){mount->traits, hash_text(mount->point, strlen(mount->point))}
                 : (struct volume){0};
}

struct volume scope_volume(struct scope *scope, const char *path, uint64_t device)
{
    LOCK_SCOPE(&scope->lock);
    return volume_of(mount_of(scope, path, device));
}

fs_traits scope_traits_at(struct scope *scope, const char *path)
{
    LOCK_SCOPE(&scope->lock);
    return volume_of(mounts_find(scope->mounts, path)).traits;
}

bool scope_admits(struct scope *scope, const char *name, const char *path,
                  const struct attrs *attrs, struct key *key)
{
    pthread_mutex_lock(&scope->lock);
    const struct mount *mount = mount_of(scope, path, attrs->id.dev);
    bool remote = mount && (mount->kind == MOUNT_REMOTE || run_forces(scope->run, path)) &&
                  run_device_kind(scope->run, attrs->id.dev) != DEVICE_LOCAL;
    if (remote)
        *key = key_of(mount, path, attrs);
    pthread_mutex_unlock(&scope->lock);
    return remote && !path_below(path, scope->shm->copies) &&
           !scope_rules_skip(&scope->rules, name) && !scope_rules_skip(&scope->rules, path) &&
           (strcmp(name, path) == 0 || scope_links_lie_in(scope->shm, name, "/"));
}
