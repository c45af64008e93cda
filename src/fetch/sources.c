#include "fetch/sources.h"

#include "cache/copy.h"
#include "fetch/frozen.h"
#include "fetch/parents.h"
#include "fetch/timestamps.h"
#include "shm/frozen.h"
#include "shm/marks.h"
#include "shm/names.h"
#include "shm/runs.h"
#include "sys/check.h"
#include "sys/raw.h"
#include "util/cleanup.h"
#include "util/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum {
    IDLE = 500 * MILLISECOND, /* a source that nobody has used for this long is closed */
    FDS_PER_SOURCE = 8,       /* its own three, and those of the tasks that use it */
    FEWEST_SOURCES = 2,
    MAX_ADVICE = MIB,
    RIGHTS_CLASSES = 256,
    CHANGING_FILES = 256,
    NOT_OPENED = -4096, /* in place of a descriptor; it is below every negative errno */
};

struct sources {
    struct cache *cache;
    struct scope *scope;
    struct device_clocks clocks;
    _Atomic uint64_t granted[RIGHTS_CLASSES]; /* see source_rights_are_known; any thread writes */
    atomic_bool was_refused;
    struct { /* the sizes that changing files had when they were last opened; any thread writes */
        _Atomic uint64_t inode, size;
    } changing[CHANGING_FILES];
    pthread_mutex_t lock;   /* over each source's state, users and last use */
    pthread_cond_t changed; /* a source has become open or free */
    size_t count;           /* of the items that the limit on descriptors allows */
    struct source items[RUN_SOURCES];
};

struct sources *sources_new(struct cache *cache, struct scope *scope)
{
    struct sources *sources = calloc(1, sizeof *sources);
    if (!sources)
        return NULL;
    sources->cache = cache;
    sources->scope = scope;
    struct rlimit files = {0};
    (void)getrlimit(RLIMIT_NOFILE, &files);
    sources->count = max_u64(1, min_u64(RUN_SOURCES, files.rlim_cur / FDS_PER_SOURCE));
    device_clocks_init(&sources->clocks, cache);
    pthread_mutex_init(&sources->lock, NULL);
    pthread_cond_init(&sources->changed, NULL);
    for (size_t i = 0; i < RUN_SOURCES; i++) {
        pthread_mutex_init(&sources->items[i].lock, NULL);
        pthread_rwlock_init(&sources->items[i].pages, NULL);
    }
    return sources;
}

/* Where the run shows other processes which inode a source has open. */
static _Atomic uint64_t *open_inode_of(struct sources *sources, const struct source *source)
{
    return &sources->cache->run->helper.sources[source - sources->items];
}

/* Finds the file without opening it for reading, which could block or have effects. */
static int anchor(struct source *source, const char *name)
{
    source->anchor = open(name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (source->anchor < 0) {
        source->flags |= errno == ENOENT ? NAME_MISSING : 0U;
        return -errno;
    }
    int error = attrs_of_fd(source->anchor, &source->attrs);
    if (error || !S_ISLNK(source->attrs.mode) || path_is_of_link(name))
        return error;
    source->flags |= NAME_IS_LINK;
    close(source->anchor);
    source->anchor = open(name, O_PATH | O_CLOEXEC);
    return source->anchor < 0 ? -errno : attrs_of_fd(source->anchor, &source->attrs);
}

/* A file's ctime narrows down which marks can be its own, but only if nobody can set that back. */
static bool is_written_or_removed(struct shm *shm, const struct attrs *attrs, bool is_checkable)
{
    return mark_may_be_set(shm, attrs->id, is_checkable ? &attrs->ctime : NULL, MARK_WRITTEN) ||
           mark_is_set(shm, attrs->id, MARK_REMOVED);
}

/* Finds or makes the record of this version, or returns NULL if it must not be cached. The marks
 * are read again after the record is made. A job sets its mark and then looks for records, so one
 * of the two sees the other. */
static struct file *find_record(struct cache *cache, struct source *source, struct key key,
                                const char *path, bool is_checkable)
{
    const struct attrs *attrs = &source->attrs;
    if (is_written_or_removed(cache->shm, attrs, is_checkable))
        return NULL;
    struct file *file;
    bool is_vouched = !is_checkable && frozen_vouches(cache, path, key);
    do {
        file = file_add(cache->shm, cache->run, attrs, key, path, is_checkable ? 0 : source->opened,
                        &source->record);
        if (file && is_vouched)
            file_vouch(file, source->opened);
    } while (file && !file_admits(file, cache->run));
    if (!file)
        return NULL;
    if (is_written_or_removed(cache->shm, attrs, is_checkable))
        file_kill(file);
    if (file_is_marked(file, MARK_WRITABLE))
        (void)file_set_flags(file, FILE_WATCHED);
    file_keep(file, cache->run);
    copy_find(cache, file);
    return file_is_dead(file) ? NULL : file;
}

static bool has_grown(struct sources *sources, const struct attrs *attrs)
{
    uint64_t inode = hash_inode(attrs->id);
    uint64_t size = atomic_exchange(&sources->changing[inode % CHANGING_FILES].size, attrs->size);
    return atomic_exchange(&sources->changing[inode % CHANGING_FILES].inode, inode) == inode &&
           size < attrs->size;
}

/* Gives the source the record that its file has as FILE_IS_START, or a new one if it has been seen
 * to grow. The key is altered, so that the copy is never taken for one of a whole version. */
static bool give_start(struct sources *sources, struct source *source, const char *path,
                       struct key key)
{
    struct cache *cache = sources->cache;
    if (!S_ISREG(source->attrs.mode) || source->attrs.size <= SMALL_FILE ||
        !frozen_dir_of(cache->run, path))
        return false;
    struct file *file = &source->record;
    for (uint32_t cursor = 0;
         !source->file && file_next_of_inode(cache->shm, source->attrs.id, &cursor, file);)
        if (file_flags(file) & FILE_IS_START && file_admits(file, cache->run) &&
            file_agrees(file, &source->attrs))
            source->file = file;
    key.high = hash_mix(key.high, FILE_IS_START);
    if (!source->file && !attrs_are_old(&source->attrs) && has_grown(sources, &source->attrs) &&
        (source->file = find_record(cache, source, key, path, false)))
        (void)file_set_flags(file, FILE_IS_START);
    if (source->file) {
        source->attrs = file->attrs;
        source->is_fresh = false;
    }
    return source->file;
}

/* Gives the source a record if this version may be cached, and otherwise returns why not. */
static enum reason give_record(struct sources *sources, struct source *source, struct volume volume,
                               const char *path, struct key key)
{
    struct shm *shm = sources->cache->shm;
    const struct attrs *attrs = &source->attrs;
    bool is_old = attrs_are_old(attrs);
    bool has_bytes = S_ISREG(attrs->mode) && attrs->size;
    if (S_ISDIR(attrs->mode) && !run_may_list(shm, sources->cache->run, attrs))
        return REASON_DIRECTORY;
    if (!S_ISDIR(attrs->mode) && !S_ISREG(attrs->mode) && !S_ISLNK(attrs->mode))
        return REASON_NO_CONTENT;
    source->usable = has_bytes;
    if (give_start(sources, source, path, key))
        return REASON_NONE;
    if (!is_old && !(has_bytes && copy_exists(sources->cache, key)))
        return has_bytes ? REASON_CHANGED_LATELY : REASON_NO_CONTENT;
    bool is_checkable = timestamps_show_changes(&sources->clocks, volume, path, attrs);
    if (!is_old && !is_checkable)
        return REASON_CHANGED_LATELY;
    if (!(source->file = find_record(sources->cache, source, key, path, is_checkable)))
        return is_written_or_removed(shm, &source->attrs, is_checkable) ? REASON_WRITTEN
                                                                        : REASON_INDEX_FULL;
    if (file_state(source->file) != COPY_WHOLE)
        source->settled = timestamps_settle_at(&sources->clocks, path, &source->attrs);
    return REASON_NONE;
}

/* The attributes found here may be outdated ones from the client's cache. Nothing is served on
 * their strength until source_confirm. Returns why the source has no record, if that is known. */
static enum reason open_source(struct sources *sources, struct source *source)
{
    struct shm *shm = sources->cache->shm;
    char name[SHORT_PATH_MAX], path[SHORT_PATH_MAX];
    struct key key;
    if (!name_path(shm, sources->cache->run, source->name, name))
        return REASON_INDEX_FULL;
    struct attrs looked_up;
    usec_t by_job = run_take_lookup(sources->cache->run, source->name, source->opened);
    fs_traits traits = scope_traits_at(sources->scope, name);
    if (traits & FS_FUSE)
        parents_look_up(name);
    else if (traits & FS_LISTS_ATTRS)
        parent_list_if_due(name);
    bool has_looked_up = traits & FS_FUSE && check_by_lookup(name, &looked_up);
    if (anchor(source, name) < 0) {
        if (!(source->flags & NAME_MISSING))
            return REASON_NONE;
        name_note_missing(shm, sources->cache->run, name);
        return REASON_MISSING;
    }
    *open_inode_of(sources, source) = hash_inode(source->attrs.id);
    ssize_t length = readlink(fd_link(source->anchor).text, path, sizeof path);
    if (length <= 0 || length == (ssize_t)sizeof path)
        return REASON_LONG_PATH;
    if (mark_is_set(shm, source->attrs.id, MARK_REMOVED))
        return REASON_MISSING;
    path[length] = '\0';
    bool is_link = S_ISLNK(source->attrs.mode);
    if (is_link != path_is_of_link(name) || (is_link && !path_spell_link(path)))
        return REASON_NO_CONTENT;
    struct volume volume = scope_volume(sources->scope, path, source->attrs.id.dev);
    source->traits = volume.traits;
    source->is_fresh =
        has_looked_up && volume.traits & FS_FUSE && attrs_same_version(&looked_up, &source->attrs);
    if (by_job && !source->is_fresh && !(source->flags & NAME_IS_LINK)) {
        source->is_fresh = true;
        source->opened = by_job;
    }
    run_note_device(sources->cache->run, source->attrs.id.dev);
    if (volume.traits & FS_LAZY_SIZE &&
        attrs_get(source->anchor, "", AT_EMPTY_PATH, &source->attrs) < 0)
        return REASON_NONE;
    if (!scope_admits(sources->scope, name, path, &source->attrs, &key)) {
        source->flags |= NAME_IGNORED;
        return REASON_SKIPPED;
    }
    return give_record(sources, source, volume, path, key);
}

/* Called with the lock, which it lets go of meanwhile: a close may be a request to the server. */
static void close_source(struct sources *sources, struct source *source)
{
    source->state = SOURCE_RETIRED;
    source->users = 1;
    pthread_mutex_unlock(&sources->lock);
    close_open(&source->direct);
    close_open(&source->buffered);
    close_open(&source->anchor);
    *open_inode_of(sources, source) = 0;
    pthread_mutex_lock(&sources->lock);
    source->users = 0;
    source->state = SOURCE_FREE;
    pthread_cond_broadcast(&sources->changed);
}

/* The end of the items that may be used. Each time that the storage has run out of descriptors,
 * they become half as many. */
static struct source *usable_end(struct sources *sources)
{
    size_t left = sources->count >> min_u64(sources->cache->run->fd_store.shortages, 16);
    return sources->items + max_u64(left, min_u64(sources->count, FEWEST_SOURCES));
}

static bool is_outdated(struct sources *sources, const struct source *source)
{
    return !source->usable || source >= usable_end(sources) ||
           (source->file && file_is_dead(source->file)) || run_is_paused(sources->cache->run) ||
           mark_is_set(sources->cache->shm, source->attrs.id, MARK_REMOVED);
}

/* The source to share, else a free one, else the longest idle, else NULL. */
static struct source *choose(struct sources *sources, handle_t name)
{
    struct source *spare = NULL;
    for (struct source *source = sources->items, *end = usable_end(sources); source < end;
         source++) {
        bool living = source->state == SOURCE_OPENING || source->state == SOURCE_OPEN;
        if (living && source->name == name)
            return source;
        if (!source->users &&
            (!spare || (spare->state != SOURCE_FREE &&
                        (source->state == SOURCE_FREE || source->last_used < spare->last_used))))
            spare = source;
    }
    return spare;
}

/* Called with the lock, which it lets go of meanwhile. */
static struct source *start_opening(struct sources *sources, struct source *source, handle_t name)
{
    source->state = SOURCE_OPENING;
    source->users = 1;
    source->name = name;
    source->opened = shm_begin_check(sources->cache->shm);
    source->flags = source->traits = 0;
    source->settled = 0;
    source->usable = source->is_fresh = source->pages_dropped = source->direct_fails = false;
    source->file = NULL;
    source->anchor = source->direct = source->buffered = NOT_OPENED;
    pthread_mutex_unlock(&sources->lock);
    source->refusal = open_source(sources, source);
    pthread_mutex_lock(&sources->lock);
    source->state = SOURCE_OPEN;
    pthread_cond_broadcast(&sources->changed);
    return source;
}

struct source *source_get(struct sources *sources, handle_t name, bool anew)
{
    LOCK_SCOPE(&sources->lock);
    for (;;) {
        struct source *source = choose(sources, name);
        if (!source || source->state == SOURCE_OPENING) {
            anew = anew && !source; /* one that is still being opened is new enough */
            pthread_cond_wait(&sources->changed, &sources->lock);
        } else if (source->state == SOURCE_FREE) {
            return start_opening(sources, source, name);
        } else if (source->name == name && source->state == SOURCE_OPEN && !anew &&
                   !is_outdated(sources, source)) {
            source->users++;
            return source;
        } else if (source->users) {
            source->state = SOURCE_RETIRED;
        } else {
            close_source(sources, source);
        }
    }
}

void source_release(struct sources *sources, struct source *source, bool done)
{
    LOCK_SCOPE(&sources->lock);
    source->last_used = shm_now(sources->cache->shm);
    if (done || is_outdated(sources, source))
        source->state = SOURCE_RETIRED;
    if (--source->users == 0 && source->state == SOURCE_RETIRED)
        close_source(sources, source);
}

int source_reopen(const struct source *source, int flags)
{
    /* Only the owner may ask that the access time be left alone. In a user namespace, others' files
     * may look like ours. */
    flags |= O_RDONLY | O_CLOEXEC;
    bool looks_ours = source->attrs.uid == geteuid();
    int fd = open(fd_link(source->anchor).text, flags | (looks_ours ? O_NOATIME : 0));
    if (fd < 0 && errno == EPERM && looks_ours)
        fd = open(fd_link(source->anchor).text, flags);
    if (fd >= 0 && source->traits & FS_FUSE && S_ISREG(source->attrs.mode))
        await_fuse_writes(fd);
    return fd < 0 ? -errno : fd;
}

bool source_settles(struct sources *sources, const struct source *source)
{
    for (usec_t now; (now = shm_now(sources->cache->shm)) < source->settled;) {
        if (source->settled - now > FINE_TICK)
            return false;
        usleep((useconds_t)(source->settled - now));
    }
    return true;
}

ssize_t source_read_link(const struct source *source, char *target, size_t size)
{
    return readlinkat(source->anchor, "", target, size);
}

/* A file on tape takes no room, or on Lustre one block. But so does one that is all holes, or small
 * enough to lie in its inode, and on some file systems every file. */
bool source_may_be_offline(const struct source *source)
{
    const struct attrs *attrs = &source->attrs;
    if (source->traits & FS_TAPE)
        return attrs->blocks == 1 || (!attrs->blocks && attrs->size > DISK_BLOCK);
    return attrs->blocks <= 1 && attrs->size > SMALL_FILE;
}

/* Where O_DIRECT would hold up the job's own reads, the next best is to read just what is asked
 * for, and to drop the pages afterwards. */
static int open_for_keeping(const struct source *source)
{
    if (!(source->traits & FS_DIRECT_EXCLUDES))
        return source_reopen(source, O_DIRECT);
    int fd = source_reopen(source, 0);
    if (fd >= 0)
        (void)posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    return fd;
}

/* The client may hold old pages under new attributes. They must not get into a copy. */
static void drop_old_pages(struct source *source, int fd)
{
    if (source->pages_dropped || !source->file || file_state(source->file) == COPY_WHOLE)
        return;
    source->pages_dropped = true;
    pthread_rwlock_wrlock(&source->pages);
    (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    pthread_rwlock_unlock(&source->pages);
}

/* `keeps` says that the bytes will go into the copy. */
static int shared_reader(struct source *source, enum reading reading, bool keeps)
{
    bool warms = reading != READ_TO_KEEP;
    LOCK_SCOPE(&source->lock);
    if (!warms && source->direct == NOT_OPENED)
        source->direct = open_for_keeping(source);
    int fd = source->direct;
    bool buffered = warms || fd == -EINVAL || source->direct_fails;
    if (buffered) {
        if (source->buffered == NOT_OPENED)
            source->buffered = source_reopen(source, 0);
        fd = source->buffered;
    }
    if (fd >= 0 && keeps && (buffered || source->traits & FS_DIRECT_EXCLUDES))
        drop_old_pages(source, fd);
    return fd;
}

int source_reader(struct source *source, enum reading reading)
{
    return shared_reader(source, reading, false);
}

/* sendfile to /dev/null waits for the pages without copying them. */
ssize_t touch_pages(int fd, struct range range)
{
    static _Atomic int shared_nowhere = -1; /* threads that race leak a descriptor each, once */
    if (shared_nowhere < 0)
        shared_nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    off_t at = (off_t)range.offset, end = at + (off_t)range.length;
    char buffer[64 * KIB];
    for (ssize_t got = 1; at < end && got > 0;) {
        got = sendfile(shared_nowhere, fd, &at, (size_t)(end - at));
        if (got < 0 &&
            (got = pread(fd, buffer, min_u64(sizeof buffer, (uint64_t)(end - at)), at)) > 0)
            at += got;
        if (got < 0)
            return -errno;
    }
    return at - (off_t)range.offset;
}

/* The advice gets the requests under way together, and keeps the kernel from reading any further.
 * One call may be cut to the mount's read-ahead. */
ssize_t source_warm(struct source *source, int fd, const struct range *ranges, size_t count)
{
    ssize_t done = 0;
    pthread_rwlock_rdlock(&source->pages);
    for (const struct range *range = ranges; range < ranges + count; range++)
        for (uint64_t at = 0; at < range->length; at += BLOCK_SIZE)
            (void)posix_fadvise(fd, (off_t)(range->offset + at),
                                (off_t)min_u64(range->length - at, MAX_ADVICE),
                                POSIX_FADV_WILLNEED);
    for (size_t i = 0; i < count && done >= 0; i++) {
        ssize_t got = touch_pages(fd, ranges[i]);
        done = got < 0 ? got : done + got;
    }
    pthread_rwlock_unlock(&source->pages);
    return done;
}

fs_traits sources_traits_at(struct sources *sources, const char *path)
{
    return scope_traits_at(sources->scope, path);
}

/* Some file systems serve the reads on one descriptor in turn. There, a thread that finds the
 * shared descriptor in use opens its own. */
static ssize_t read_beside_others(struct source *source, int fd, void *buffer, size_t size,
                                  uint64_t offset)
{
    bool is_taken = source->readers++ > 0 && source->traits & FS_SERIAL_HANDLE;
    int own = is_taken ? source_reopen(source, fcntl(fd, F_GETFL) & O_DIRECT) : -1;
    if (own >= 0)
        source->readers--;
    ssize_t got = pread(own < 0 ? fd : own, buffer, size, (off_t)offset);
    if (got < 0)
        got = -errno;
    if (own >= 0)
        close(own);
    else
        source->readers--;
    return got;
}

ssize_t source_read(struct source *source, enum reading reading, void *buffer, size_t size,
                    uint64_t offset)
{
    size_t wanted = min_u64(size, source->attrs.size - min_u64(offset, source->attrs.size));
    if (reading == READ_TO_WARM) {
        int fd = source_reader(source, READ_TO_WARM);
        return fd < 0 ? fd : source_warm(source, fd, &(struct range){offset, wanted}, 1);
    }
    size_t done = 0;
    for (bool retried = false; done < wanted;) {
        int fd = shared_reader(source, reading, true);
        if (fd < 0)
            return fd;
        ssize_t got =
            read_beside_others(source, fd, (char *)buffer + done, size - done, offset + done);
        if (got == 0)
            break;
        if (got > 0) {
            if (reading == READ_TO_KEEP && source->traits & FS_DIRECT_EXCLUDES)
                (void)posix_fadvise(fd, (off_t)(offset + done), got, POSIX_FADV_DONTNEED);
            done += (size_t)got;
        } else if (got == -EINVAL && !retried) {
            LOCK_SCOPE(&source->lock);
            source->direct_fails = retried = true;
        } else if (got != -EINTR) {
            return got;
        }
    }
    return (ssize_t)done;
}

bool source_confirm(struct sources *sources, struct source *source)
{
    struct shm *shm = sources->cache->shm;
    struct attrs seen;
    usec_t began = shm_begin_check(shm);
    if ((S_ISLNK(source->attrs.mode)
             ? attrs_check_fd(source->traits, source->anchor, &seen)
             : attrs_check(source->traits, fd_link(source->anchor).text, true, true, &seen)) == 0)
        return file_confirm(source->file, &seen, began);
    file_kill(source->file);
    return false;
}

bool source_is_fresh(const struct source *source)
{
    return source->is_fresh || source->traits & FS_COHERENT;
}

bool source_confirm_once(struct sources *sources, struct source *source)
{
    return source->is_fresh ? file_confirm(source->file, &source->attrs, source->opened)
                            : source_confirm(sources, source);
}

bool source_has_rights(const struct source *source, int rights)
{
    return faccessat(AT_FDCWD, fd_link(source->anchor).text, rights, 0) == 0;
}

static uint64_t class_of(const struct attrs *attrs)
{
    return hash_mix(hash_mix(hash_mix(attrs->id.dev, attrs->uid), attrs->gid), attrs->mode) | 1;
}

void source_note_rights(struct sources *sources, const struct source *source, bool are_granted)
{
    uint64_t class = class_of(&source->attrs);
    if (are_granted)
        sources->granted[(class >> 1) % RIGHTS_CLASSES] = class;
    else
        sources->was_refused = true;
}

bool source_rights_are_known(struct sources *sources, const struct source *source, int rights)
{
    const struct attrs *attrs = &source->attrs;
    uint64_t class = class_of(attrs);
    if (sources->was_refused || sources->granted[(class >> 1) % RIGHTS_CLASSES] != class)
        return false;
    uint32_t owner = attrs->mode >> 6, group = attrs->mode >> 3, others = attrs->mode;
    uint32_t granted = attrs->uid == geteuid()    ? owner
                       : group_member(attrs->gid) ? group
                                                  : group & others;
    return (granted & (uint32_t)rights) == (uint32_t)rights;
}

static struct source *next_to_close(struct sources *sources)
{
    usec_t now = shm_now(sources->cache->shm);
    for (struct source *source = sources->items; source < sources->items + RUN_SOURCES; source++)
        if (source->state == SOURCE_OPEN && !source->users &&
            (now > source->last_used + IDLE || is_outdated(sources, source)))
            return source;
    return NULL;
}

bool sources_need_tidying(struct sources *sources)
{
    LOCK_SCOPE(&sources->lock);
    return next_to_close(sources);
}

void sources_tidy(struct sources *sources)
{
    LOCK_SCOPE(&sources->lock);
    for (struct source *source; (source = next_to_close(sources));)
        close_source(sources, source);
}
