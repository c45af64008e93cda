#include "client/listings.h"

#include "client/announcements.h"
#include "client/copies.h"
#include "client/frozen.h"
#include "client/observations.h"
#include "client/report.h"
#include "client/revert.h"
#include "shm/drafts.h"
#include "shm/saved_listing.h"
#include "sys/pages.h"

#include <string.h>
#include <unistd.h>

enum {
    STREAMS = 4096, /* a DIR with a higher descriptor is left to libc */
    FIRST_CAPACITY = 64 * KIB,
    ATTRS_LAST = SECOND,  /* a third of what NFS keeps them for, since the job needs time too */
    SMALL_DIR = 16 * KIB, /* by its st_size: a few requests list it */
};

enum mode {
    MODE_UNDECIDED,
    MODE_REAL,     /* its entries come from the storage */
    MODE_DRAFTING, /* the same, and `memory` is a draft that collects them */
    MODE_SERVED,   /* `memory` holds all of its entries */
};

/* What is known of one DIR. A thread holds `is_busy` while it reads an entry, as libc holds the
 * DIR's own lock. The other calls may not run beside that. */
struct stream {
    const void *dir;
    atomic_bool is_busy;
    enum mode mode;
    handle_t name;
    uint64_t version; /* the directory's at the open, which is when some clients list it */
    uint32_t doubts;  /* as of its open, or one less if its offset may be shared already */
    char *memory;
    size_t capacity, size, at;
    long offset;          /* what telldir gives, unless it is MODE_REAL */
    uintptr_t last_entry; /* that libc has returned */
    long batch_end;      /* the descriptor's offset after libc's last batch, while it is drafting */
    uint64_t served_end; /* see listing_read_at_once; it needs no DIR */
};

__attribute__((common)) struct stream listing_streams[STREAMS];

/* It moves whenever somebody else may come to move the offset of a directory's descriptor. A draft
 * could then lack entries, and is dropped. Any thread raises it. */
static _Atomic uint32_t doubts;

static _Thread_local struct {
    int fd; /* one more than the descriptor */
    uint32_t doubts;
} just_opened;

void listing_note_open(int fd)
{
    just_opened.fd = fd + 1;
    just_opened.doubts = doubts;
}

void listing_note_child(void)
{
    doubts++;
}

static struct stream *stream_of(const void *dir, int fd)
{
    return fd >= 0 && fd < STREAMS && listing_streams[fd].dir == dir ? &listing_streams[fd] : NULL;
}

static void set_mode(struct stream *stream, enum mode mode)
{
    pages_free(stream->memory, stream->capacity);
    stream->memory = NULL;
    stream->capacity = stream->size = stream->at = 0;
    stream->offset = 0;
    stream->mode = mode;
}

/* A program may copy a whole struct dirent from the last entry, so there is room for that too. */
static bool reserve(struct stream *stream, size_t size)
{
    size += sizeof(struct dirent64);
    if (size <= stream->capacity)
        return true;
    size = max_u64(size, max_u64(2 * stream->capacity, FIRST_CAPACITY));
    char *memory = pages_resize(stream->memory, stream->capacity, size);
    if (!memory)
        return false;
    stream->memory = memory;
    stream->capacity = size;
    return true;
}

/* Where a listing brings the attributes of its files, opening the directory is a check too, and the
 * client keeps what it has listed. A saved listing then gains only for a large directory, and only
 * if the job does not go on to look at the files. */
static bool is_better_from_storage(const struct attrs *dir)
{
    return run_device_traits(session.run, dir->id.dev) & FS_LISTS_ATTRS &&
           (dir->size <= SMALL_DIR ||
            session.run->hints.lookups_after_listing >= MOST_LOOKUPS_AFTER_LISTING);
}

static struct verdict validate_listing(const char *path, handle_t *name, struct file *buffer)
{
    return validate_path(AT_FDCWD, path, NEED_LISTING | NEED_READABLE | NEED_OPEN, name, buffer);
}

/* A descriptor on a copy finds its original by the path, so the directory must be one that nobody
 * moves. */
struct verdict decide_opendir(struct opening *opening, const char *path)
{
    *opening = (struct opening){.dirfd = AT_FDCWD, .path = path};
    revert_if_named(path);
    drop_negative_dentry(AT_FDCWD, path);
    struct verdict verdict = session.run->frozen.count
                                 ? validate_path(AT_FDCWD, path, NEED_LISTING | NEED_READABLE,
                                                 &opening->name, &opening->file)
                                 : refuse(REASON_LISTING);
    return frozen_covers(session.shm, session.run, opening->name, verdict.file)
               ? verdict
               : refuse(REASON_LISTING);
}

bool listing_take_copy(struct opening *opening, struct file *dir, int fd)
{
    return fd < STREAMS && !session.maps_unseen && put_on_copy(fd, opening->name, dir, O_RDONLY);
}

static uint64_t version_of(const struct attrs *attrs)
{
    return hash_mix((uint64_t)attrs->ctime.sec, attrs->ctime.nsec);
}

/* The name under which the directory's listing may be saved, or 0. */
__attribute__((noinline)) static handle_t name_to_list(int fd, const char *path, struct attrs *out)
{
    struct path full;
    if (attrs_of_fd(fd, out) < 0 || !run_may_list(session.shm, session.run, out) || !served() ||
        (path ? path_expand(AT_FDCWD, path, &full) : path_from_fd(fd, full.text)) < 0)
        return 0;
    session.run->hints.serving = true;
    handle_t name = name_add(session.shm, session.run, full.text);
    return name_binding(session.shm, name).flags & NAME_IGNORED ? 0 : name;
}

void listing_begin(const void *dir, int fd, const char *path)
{
    bool is_shared = !path && (just_opened.fd != fd + 1 || just_opened.doubts != doubts);
    just_opened.fd = 0;
    announce_to_proxies(); /* whose side files would not be there without hither */
    uint32_t before = is_shared ? doubts++ : doubts;
    if (fd < 0 || fd >= STREAMS || !attached() || is_vfork_child())
        return;
    const struct slot *slot = slot_of(fd);
    struct attrs attrs = {0};
    handle_t name = slot && slot->kind == SLOT_COPY ? slot->name : name_to_list(fd, path, &attrs);
    listing_streams[fd] =
        (struct stream){.dir = dir, .name = name, .version = version_of(&attrs), .doubts = before};
}

static void count_served(handle_t name, const struct file *dir)
{
    _Atomic uint32_t *lookups = &session.run->hints.lookups_after_listing;
    if (!*lookups && run_device_traits(session.run, dir->attrs.id.dev) & FS_LISTS_ATTRS)
        *lookups = 1;
    report_served("list", about_name(name));
    (void)post_event(&(struct event){.kind = EVENT_LIST, .name = name}, false);
}

static bool load(struct stream *stream, struct file *dir, int copy)
{
    struct saved_listing listing;
    bool is_open = saved_listing_open(copy, &listing);
    if (is_open && !reserve(stream, listing.size))
        return false;
    if (!is_open || !saved_listing_read(copy, &listing, stream->memory)) {
        file_kill(dir);
        return false;
    }
    stream->size = listing.size;
    stream->mode = MODE_SERVED;
    count_served(stream->name, dir);
    return true;
}

/* The record whose saved listing stands for the directory with these attributes, or NULL. Unless it
 * is known that there is none, the helper is asked to look for it. */
__attribute__((noinline)) static struct file *find_saved(handle_t name, const struct attrs *attrs,
                                                         struct file *buffer)
{
    char path[SHORT_PATH_MAX];
    handle_t found;
    if (!name_path(session.shm, session.run, name, path) ||
        (is_better_from_storage(attrs) && !path_is_frozen(AT_FDCWD, path)))
        return NULL;
    struct verdict verdict = validate_listing(path, &found, buffer);
    if (!verdict.file && verdict.reason != REASON_LISTING) {
        name_begin_check(session.shm, name, session.run); /* the helper ends it */
        if (post_event(&(struct event){.kind = EVENT_LIST, .flags = EVENT_MISS, .name = name},
                       true))
            (void)await_check(name, "list", REASON_LISTING);
        name_end_check(session.shm, name);
        verdict = validate_listing(path, &found, buffer);
    }
    return verdict.file && attrs_same_version(&buffer->attrs, attrs) ? buffer : NULL;
}

static void begin_draft(struct stream *stream, const struct attrs *attrs)
{
    if (stream->doubts != doubts || stream->version != version_of(attrs) ||
        !reserve(stream, sizeof(struct draft)))
        return;
    memcpy(stream->memory + offsetof(struct draft, attrs), attrs, sizeof *attrs);
    stream->size = sizeof(struct draft);
    stream->batch_end = 0;
    stream->mode = MODE_DRAFTING;
}

static long last_offset(char *entries, size_t size)
{
    long offset = 0;
    for (size_t at = 0; at < size; at += entry_at(entries, at)->d_reclen)
        offset = entry_at(entries, at)->d_off;
    return offset;
}

/* The client keeps the names from a listing for longer than their attributes, and would ask for
 * those one at a time. So a listing that was made too far ahead of the job is dropped. */
static void drop_early_listing(handle_t name, int fd)
{
    struct binding binding = name_binding(session.shm, name);
    if (binding.flags & NAME_LISTED_AHEAD && now() > binding.checked + ATTRS_LAST) {
        (void)SYS(SYS_fadvise64, fd, 0, 0, POSIX_FADV_DONTNEED);
        name_bind(session.shm, name, (struct binding){.checked = now()});
    }
}

/* Returns 0, or a negative errno if the descriptor is left on a copy that cannot be read. */
static int decide(struct stream *stream, int fd)
{
    struct slot *slot = slot_of(fd);
    struct file dir;
    struct attrs attrs;
    stream->mode = MODE_REAL;
    if (slot && keep_current(slot, fd) == 0 && slot->kind == SLOT_COPY &&
        slot_is_frozen(slot, slot_file(slot, &dir)) && load(stream, slot_held_file(slot, &dir), fd))
        return 0;
    int status = revert_to_origin(fd);
    if (status < 0 || !stream->name || !served() || session.is_bypassed ||
        SYS(SYS_lseek, fd, 0, SEEK_CUR) != 0 || attrs_of_fd(fd, &attrs) < 0 ||
        !run_may_list(session.shm, session.run, &attrs))
        return status;
    drop_early_listing(stream->name, fd);
    AUTO_CLOSE int copy =
        find_saved(stream->name, &attrs, &dir) ? copy_open(&dir, O_RDONLY | O_CLOEXEC) : -1;
    if (copy >= 0 && load(stream, &dir, copy))
        (void)SYS(SYS_lseek, fd, last_offset(stream->memory, stream->size), SEEK_SET);
    else
        begin_draft(stream, &attrs);
    return 0;
}

void listing_note_real_read(int fd, usec_t began)
{
    struct attrs attrs;
    usec_t waited = began ? storage_wait(began, 0) : 0;
    if (began && (waited || debug_log_is_on()) && attrs_of_fd(fd, &attrs) == 0)
        report_lookup("list", REASON_LISTING, about_fd(fd), &attrs, waited);
    observe_listing(fd, "");
}

/* `entry` is NULL at the end, where `error` is that of the read. */
static void add_to_draft(struct stream *stream, const struct dirent64 *entry, int error)
{
    size_t size = stream->size + (entry ? entry->d_reclen : 0U);
    if (entry && size <= DRAFT_MAX && reserve(stream, size)) {
        memcpy(stream->memory + stream->size, entry, entry->d_reclen);
        stream->size = size;
        stream->offset = entry->d_off;
        return;
    }
    if (!entry && !error && stream->doubts == doubts && served())
        (void)post_event(
            &(struct event){.kind = EVENT_DRAFT,
                            .flags = EVENT_OF_DIR,
                            .name = stream->name,
                            .offset = draft_put(session.shm, (void *)stream->memory, size),
                            .length = (uint32_t)size},
            true);
    set_mode(stream, MODE_REAL);
}

/* libc asks the kernel for many entries at once. One that lies behind the last in its buffer is of
 * the same batch. A draft is dropped unless each batch starts where the last one ended, since the
 * program may have moved the descriptor's offset. */
static struct dirent64 *next_real(struct stream *stream, void *dir, int fd, entry_reader *real)
{
    int saved = errno;
    bool follows_on = stream->mode == MODE_DRAFTING && stream->offset == stream->batch_end &&
                      SYS(SYS_lseek, fd, 0, SEEK_CUR) == stream->batch_end;
    usec_t began = clock_if_counting();
    errno = 0;
    struct dirent64 *entry = real(dir);
    int error = errno;
    bool is_new_batch = !stream->last_entry || (uintptr_t)entry <= stream->last_entry;
    if (is_new_batch)
        listing_note_real_read(fd, began);
    stream->last_entry = (uintptr_t)entry;
    if (stream->mode == MODE_DRAFTING && is_new_batch && !follows_on)
        set_mode(stream, MODE_REAL);
    if (stream->mode == MODE_DRAFTING && is_new_batch && entry)
        stream->batch_end = SYS(SYS_lseek, fd, 0, SEEK_CUR);
    if (stream->mode == MODE_DRAFTING)
        add_to_draft(stream, entry, error);
    errno = error ? error : saved;
    return entry;
}

static struct dirent64 *next_served(struct stream *stream)
{
    if (stream->at >= stream->size)
        return NULL;
    struct dirent64 *entry = entry_at(stream->memory, stream->at);
    stream->at += entry->d_reclen;
    stream->offset = entry->d_off;
    return entry;
}

struct dirent64 *listing_next(void *dir, int fd, entry_reader *real, struct dirent64 *copy)
{
    struct stream unknown = {.mode = MODE_REAL};
    struct stream *stream = stream_of(dir, fd);
    stream = stream ? stream : &unknown;
    while (atomic_exchange_explicit(&stream->is_busy, true, memory_order_acquire))
        sleep_briefly();
    int status = stream->mode == MODE_UNDECIDED ? decide(stream, fd) : 0;
    struct dirent64 *entry = NULL;
    if (status < 0)
        errno = ESTALE;
    else
        entry =
            stream->mode == MODE_SERVED ? next_served(stream) : next_real(stream, dir, fd, real);
    if (entry && copy)
        entry = memcpy(copy, entry, min_u64(entry->d_reclen, sizeof *copy));
    atomic_store_explicit(&stream->is_busy, false, memory_order_release);
    return entry;
}

bool listing_offset(const void *dir, int fd, long *out)
{
    const struct stream *stream = stream_of(dir, fd);
    *out = stream ? stream->offset : 0;
    return stream && stream->mode == MODE_SERVED;
}

bool listing_seek(const void *dir, int fd, long offset)
{
    struct stream *stream = stream_of(dir, fd);
    if (stream && !offset) {
        listing_rewind(dir, fd);
        return false;
    }
    if (stream && stream->mode == MODE_SERVED) {
        for (stream->at = 0, stream->offset = 0; stream->offset != offset && next_served(stream);)
            continue;
        if (stream->offset == offset)
            return true;
    }
    if (stream) {
        set_mode(stream, MODE_REAL);
        stream->last_entry = 0;
    }
    (void)revert_to_origin(fd);
    return false;
}

void listing_rewind(const void *dir, int fd)
{
    struct stream *stream = stream_of(dir, fd);
    if (stream) {
        set_mode(stream, MODE_UNDECIDED);
        stream->last_entry = 0;
    }
}

void listing_end(const void *dir, int fd)
{
    struct stream *stream = stream_of(dir, fd);
    if (stream) {
        set_mode(stream, MODE_REAL);
        stream->dir = NULL;
    }
    fd_forget(fd);
}

/* Only a listing that fits is served, since the offsets of an old one might mean other entries in
 * the storage's next. For the same reason, the call that finds its end is always answered here. */
long listing_read_at_once(int fd, char *entries, size_t size)
{
    struct attrs attrs;
    struct file dir;
    struct saved_listing listing;
    doubts++;
    if (fd < 0 || fd >= STREAMS)
        return -ENODATA;
    uint64_t *expected_end = &listing_streams[fd].served_end;
    handle_t name = attached() && !session.is_bypassed ? name_to_list(fd, NULL, &attrs) : 0;
    if ((!name && !*expected_end) || attrs_of_fd(fd, &attrs) < 0)
        return -ENODATA;
    long offset = SYS(SYS_lseek, fd, 0, SEEK_CUR);
    if (offset && *expected_end == hash_mix(hash_inode(attrs.id), (uint64_t)offset))
        return 0;
    *expected_end = 0;
    AUTO_CLOSE int copy = name && !offset && find_saved(name, &attrs, &dir)
                              ? copy_open(&dir, O_RDONLY | O_CLOEXEC)
                              : -1;
    if (copy < 0 || !saved_listing_open(copy, &listing) || listing.size > size ||
        (uintptr_t)entries % _Alignof(struct dirent64) ||
        !saved_listing_read(copy, &listing, entries))
        return -ENODATA;
    offset = last_offset(entries, listing.size);
    if (!offset || SYS(SYS_lseek, fd, offset, SEEK_SET) != offset)
        return -ENODATA;
    *expected_end = hash_mix(hash_inode(attrs.id), (uint64_t)offset);
    count_served(name, &dir);
    return listing.size;
}
