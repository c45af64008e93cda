#include "writeback/backlog.h"

#include "sys/numbers.h"
#include "util/cleanup.h"
#include "util/files.h"
#include "writeback/changes.h"
#include "writeback/order.h"

#include <inttypes.h>
#include <search.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Each description that the job has holds a lock on one of these bytes, which ends with it. */
enum { READER_BYTE, WRITER_BYTE };

enum { OFD_SETLK = 37, DISK_MARGIN = 16 * MIB };

static int by_text(const void *left, const void *right)
{
    return strcmp(((const struct pending_path *)left)->text,
                  ((const struct pending_path *)right)->text);
}

int backlog_open(struct backlog *backlog, const struct spool *spool, struct write_back *shared)
{
    *backlog = (struct backlog){PTHREAD_MUTEX_INITIALIZER, shared, spool, .journal = -1};
    backlog->files = open(spool->local, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return backlog->files < 0 ? -errno : 0;
}

static void close_descriptors(struct pending *pending)
{
    close_open(&pending->local);
    close_open(&pending->written);
    close_open(&pending->anchor);
}

static void free_path(void *node)
{
    struct pending_path *path = node;
    for (struct pending *older, *pending = path->newest; pending; pending = older) {
        older = pending->older;
        close_descriptors(pending);
        free(pending);
    }
    free(path);
}

void backlog_close(struct backlog *backlog)
{
    for (uint32_t i = 0; i < backlog->open_end; i++) {
        if (backlog->open[i] && backlog->open[i]->state == STATE_HANDED_OVER) {
            close_descriptors(backlog->open[i]);
            free(backlog->open[i]);
        }
    }
    tdestroy(backlog->paths, free_path);
    close_open(&backlog->files);
    close_open(&backlog->journal);
}

struct pending_path *backlog_find(const struct backlog *backlog, const char *path, size_t length)
{
    char text[SHORT_PATH_MAX];
    snprintf(text, sizeof text, "%.*s", (int)length, path);
    struct pending_path *const *found =
        tfind(&(struct pending_path){.text = text}, &backlog->paths, by_text);
    return found ? *found : NULL;
}

static struct pending_path *find_or_add(struct backlog *backlog, const char *text, size_t length)
{
    struct pending_path *path = backlog_find(backlog, text, length);
    if (path || !(path = calloc(1, sizeof *path + length + 1)))
        return path;
    path->text = memcpy(path + 1, text, length);
    if (tsearch(path, &backlog->paths, by_text))
        return path;
    free(path);
    return NULL;
}

static void drop_if_unused(struct backlog *backlog, struct pending_path *path)
{
    if (path && !path->newest && !path->entries) {
        (void)tdelete(path, &backlog->paths, by_text);
        free(path);
    }
}

struct local_name local_name_of(const struct pending *pending)
{
    struct local_name name;
    snprintf(name.text, sizeof name.text, "%" PRIx64, pending->id);
    return name;
}

static bool is_code(const struct pending *pending)
{
    const char *ending = strstr(strrchr(pending->path->text, '/'), ".so");
    return pending->kind == PENDING_FILE &&
           (pending->mode & 0111 || (ending && (!ending[3] || ending[3] == '.')));
}

static struct file_time present(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_REALTIME, &now);
    return file_time_of(now);
}

static int link_to_path(struct backlog *backlog, struct pending *pending, const char *text)
{
    struct pending_path *dir = find_or_add(backlog, text, (size_t)(strrchr(text, '/') - text));
    struct pending_path *path = dir ? find_or_add(backlog, text, strlen(text)) : NULL;
    if (!path) {
        drop_if_unused(backlog, dir);
        return -ENOMEM;
    }
    pending->path = path;
    pending->dir = dir;
    pending->older = path->newest;
    path->newest = pending;
    dir->entries++;
    dir->subdirs += pending->kind == PENDING_DIR;
    if (pending->kind == PENDING_DIR)
        path->touched = present();
    backlog->shared->code_files += is_code(pending);
    return 0;
}

/* `linked` is the change, or a copy from before it was linked to another path. */
static void unlink_from_path(struct backlog *backlog, const struct pending *pending,
                             const struct pending *linked)
{
    struct pending **at = &linked->path->newest;
    while (*at != pending)
        at = &(*at)->older;
    *at = linked->older;
    linked->dir->entries--;
    linked->dir->subdirs -= linked->kind == PENDING_DIR;
    backlog->shared->code_files -= is_code(linked);
    drop_if_unused(backlog, linked->path);
    drop_if_unused(backlog, linked->dir);
}

struct pending *backlog_add(struct backlog *backlog, const char *path, const struct pending *model)
{
    struct pending *pending = malloc(sizeof *pending);
    if (!pending)
        return NULL;
    *pending = (struct pending){model->id ? model->id : ++backlog->last_id,
                                model->id ? model->order : ++backlog->shared->clock,
                                model->kind,
                                STATE_UNQUEUED,
                                model->flags,
                                model->mode,
                                model->asked_mode,
                                model->uid,
                                model->gid,
                                model->ino,
                                .times = {model->times[0], model->times[1]},
                                .replaced = model->replaced,
                                .era = backlog->shared->contacts + 1,
                                .process = backlog->asking_process,
                                .thread = backlog->asking_thread,
                                .local = -1,
                                .written = -1,
                                .anchor = -1};
    if (link_to_path(backlog, pending, path) < 0) {
        free(pending);
        return NULL;
    }
    backlog->shared->pending++;
    return pending;
}

int backlog_move(struct backlog *backlog, struct pending *pending, const char *path)
{
    const struct pending before = *pending;
    int error = link_to_path(backlog, pending, path);
    if (!error)
        unlink_from_path(backlog, pending, &before);
    return error;
}

void backlog_set_mode(struct backlog *backlog, struct pending *pending, uint32_t mode)
{
    bool was_code = is_code(pending);
    pending->mode = mode;
    backlog->shared->code_files += (uint32_t)(is_code(pending) - was_code);
}

uint64_t backlog_new_ino(struct backlog *backlog)
{
    return (UINT64_C(1) << 52) + ++backlog->last_id; /* exact in a double, as JavaScript needs */
}

static void dequeue(struct backlog *backlog, struct pending *pending)
{
    if (pending->state == STATE_UNQUEUED)
        return;
    *(pending->previous ? &pending->previous->next : &backlog->first) = pending->next;
    *(pending->next ? &pending->next->previous : &backlog->last) = pending->previous;
    pending->previous = pending->next = NULL;
    pending->state = STATE_UNQUEUED;
}

void backlog_set_size(struct backlog *backlog, struct pending *pending, uint64_t size)
{
    backlog->bytes += size - pending->size;
    pending->size = size;
}

static void measure(struct backlog *backlog, struct pending *pending)
{
    struct stat st;
    if (pending->kind != PENDING_FILE ||
        (pending->local >= 0 ? fstat(pending->local, &st)
                             : fstatat(backlog->files, local_name_of(pending).text, &st, 0)) < 0)
        return;
    backlog_set_size(backlog, pending, (uint64_t)st.st_size);
}

void backlog_drop_older(struct backlog *backlog, struct pending *pending)
{
    struct pending *older = pending->older;
    pending->flags &= ~(unsigned)REPLACES;
    pending->flags |= older->flags & (REPLACES | IS_ANOTHER);
    pending->replaced = older->replaced;
    changes_record(backlog, pending);
    backlog_remove(backlog, older);
}

/* A backlog that is being loaded has no journal, and is left as it was recorded. */
void backlog_enqueue(struct backlog *backlog, struct pending *pending)
{
    bool is_awaited = pending->state == STATE_QUEUED && pending->order <= backlog->awaited_until;
    dequeue(backlog, pending);
    struct pending *before = pending->older;
    bool supersedes = before && before->state == STATE_QUEUED && pending_is_last(before) &&
                      !pending->has_writer && backlog->journal >= 0;
    measure(backlog, pending);
    pending->likeness = likeness_of(pending);
    if (pending->era != backlog->shared->contacts + 1)
        pending->era = 0;
    pending->changed = time_now();
    pending->since = supersedes ? before->since : pending->changed;
    pending->order = ++backlog->shared->clock;
    atomic_raise(&backlog->shared->last_queued, pending->order);
    if (is_awaited || (supersedes && before->order <= backlog->awaited_until))
        backlog->awaited_until = pending->order;
    if (pending->open)
        pending->open->queued = pending->order;
    pending->state = STATE_QUEUED;
    pending->previous = backlog->last;
    *(backlog->last ? &backlog->last->next : &backlog->first) = pending;
    backlog->last = pending;
    if (supersedes)
        backlog_drop_older(backlog, pending);
    else
        changes_record(backlog, pending);
}

static void free_pending(struct backlog *backlog, struct pending *pending)
{
    if (pending->open) {
        backlog->open[pending->open - backlog->shared->open_files] = NULL;
        pending->open->ino = 0;
    }
    if (pending->kind == PENDING_FILE)
        (void)unlinkat(backlog->files, local_name_of(pending).text, 0);
    if (pending->held)
        --*pending->held;
    backlog->bytes -= pending->size;
    close_descriptors(pending);
    free(pending);
}

/* A file that was handed over counts as pending while its writer may still add to the local file.
 */
void backlog_remove(struct backlog *backlog, struct pending *pending)
{
    bool is_handed_over = pending->open && pending->state == STATE_LEAVING;
    changes_record_end(backlog, pending);
    dequeue(backlog, pending);
    unlink_from_path(backlog, pending, pending);
    backlog->shared->pending -= !is_handed_over || pending->written < 0;
    if (!is_handed_over) {
        free_pending(backlog, pending);
        return;
    }
    pending->state = STATE_HANDED_OVER;
    pending->path = pending->dir = NULL;
    backlog->shared->handovers++;
}

void backlog_forget(struct backlog *backlog, struct pending *pending)
{
    dequeue(backlog, pending);
    unlink_from_path(backlog, pending, pending);
    backlog->shared->pending--;
    free(pending);
}

static bool is_held(const struct pending *pending, off_t byte)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    return fcntl(pending->local, OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

void backlog_release(struct backlog *backlog, struct pending *pending)
{
    if (pending->written < 0 && !is_held(pending, READER_BYTE))
        free_pending(backlog, pending);
}

static void close_entry(struct backlog *backlog, struct pending *pending)
{
    backlog->open[pending->open - backlog->shared->open_files] = NULL;
    pending->open->ino = 0;
    pending->open = NULL;
    close_open(&pending->local);
    while (backlog->open_end && !backlog->open[backlog->open_end - 1])
        backlog->open_end--;
}

/* A child may go on holding a file that its writer has closed. It joins the queue all the same. */
void backlog_check_open(struct backlog *backlog, struct pending *pending)
{
    if (!pending->open)
        return;
    if (pending->has_writer && !is_held(pending, WRITER_BYTE)) {
        pending->has_writer = false;
        pending->changed = time_now();
        if (!pending->open->closed)
            (void)fchmod(pending->local, MODE_FINISHED);
    }
    if (pending->state <= STATE_QUEUED)
        measure(backlog, pending);
    if (pending->state == STATE_UNQUEUED && (!pending->has_writer || pending->open->closed))
        backlog_enqueue(backlog, pending);
    if (!pending->has_writer && !pending->hands_over && pending->state < STATE_LEAVING &&
        !is_held(pending, READER_BYTE))
        close_entry(backlog, pending);
}

/* An open file, and when the library saw it closed. */
struct closing {
    uint64_t time;
    uint32_t entry;
};

static int by_time(const void *left, const void *right)
{
    uint64_t a = ((const struct closing *)left)->time, b = ((const struct closing *)right)->time;
    return (a > b) - (a < b);
}

static void set_room(struct backlog *backlog)
{
    struct statvfs disk;
    int64_t free_bytes =
        fstatvfs(backlog->files, &disk) == 0 ? (int64_t)(disk.f_bavail * disk.f_frsize) : 0;
    int64_t on_disk = free_bytes - DISK_MARGIN;
    int64_t allowed = (int64_t)backlog->max_bytes - (int64_t)backlog->bytes;
    backlog->shared->room = on_disk < allowed ? on_disk : allowed;
}

void backlog_check_all(struct backlog *backlog, bool with_readers)
{
    struct closing closings[OPEN_FILES];
    size_t count = 0;
    for (uint32_t i = 0; i < backlog->open_end; i++)
        if (backlog->open[i] && (with_readers || backlog->open[i]->has_writer))
            closings[count++] = (struct closing){backlog->open[i]->open->closed, i};
    qsort(closings, count, sizeof *closings, by_time);
    for (size_t i = 0; i < count; i++)
        if (backlog->open[closings[i].entry])
            backlog_check_open(backlog, backlog->open[closings[i].entry]);
    if (with_readers)
        set_room(backlog);
}

static int take_entry(struct backlog *backlog, struct pending *pending)
{
    struct stat st;
    uint32_t entry = 0;
    while (entry < backlog->max_open && backlog->open[entry])
        entry++;
    if (entry == backlog->max_open)
        return -EMFILE;
    pending->local = openat(backlog->files, local_name_of(pending).text,
                            O_RDWR | O_CREAT | O_CLOEXEC, MODE_UNOPENED);
    if (pending->local < 0 || fstat(pending->local, &st) < 0) {
        int error = -errno;
        close_open(&pending->local);
        return error;
    }
    backlog->open[entry] = pending;
    backlog->open_end = (uint32_t)max_u64(backlog->open_end, entry + 1);
    pending->open = &backlog->shared->open_files[entry];
    pending->open->calls = 0;
    pending->open->is_recalled = pending->open->may_be_locked = pending->open->is_watched = false;
    pending->open->ino = st.st_ino;
    return 0;
}

int backlog_open_file(struct backlog *backlog, struct pending *pending, int flags)
{
    bool writes = flags & O_ACCMODE;
    int error = pending->open ? 0 : take_entry(backlog, pending);
    if (error)
        return error;
    struct flock lock = {.l_type = writes ? F_WRLCK : F_RDLCK,
                         .l_start = writes ? WRITER_BYTE : READER_BYTE,
                         .l_len = 1};
    AUTO_CLOSE int fd =
        openat(backlog->files, local_name_of(pending).text,
               (flags & (O_ACCMODE | O_APPEND | O_NONBLOCK | O_NOFOLLOW)) | O_CLOEXEC);
    if (fd < 0 || fcntl(fd, OFD_SETLK, &lock) < 0)
        return -errno;
    if (writes) {
        if (pending->state == STATE_QUEUED)
            pending->era = 0;
        pending->open->closed = 0;
        pending->open->queued = pending->state == STATE_QUEUED ? ++backlog->shared->clock : 0;
        pending->has_writer = true;
        pending->access = flags & O_ACCMODE;
        pending->opened = time_now();
    }
    return take_fd(&fd);
}

int backlog_attrs(const struct backlog *backlog, const struct pending *pending, struct attrs *out)
{
    const struct write_back_dir *top = write_back_dir_of(backlog->shared, pending->path->text);
    struct attrs local = {0};
    *out = top ? top->attrs : local;
    if (pending->kind == PENDING_FILE) {
        int error = attrs_get(backlog->files, local_name_of(pending).text, 0, &local);
        if (error)
            return error;
        out->size = local.size;
        out->blocks = local.blocks;
        out->blksize = top ? top->file_blksize : 0;
        out->nlink = 1;
    } else {
        local.atime = local.btime = local.mtime = local.ctime = pending->path->touched;
        out->nlink = out->nlink > 1 ? 2 + pending->path->subdirs : 1;
    }
    out->id.ino = pending->ino;
    out->mode = pending->mode | (pending->kind == PENDING_FILE ? S_IFREG : S_IFDIR);
    out->uid = pending->uid;
    out->gid = pending->gid;
    out->attributes = 0;
    out->atime = pending->flags & SETS_TIMES ? file_time_of(pending->times[0]) : local.atime;
    out->mtime = pending->flags & SETS_TIMES ? file_time_of(pending->times[1]) : local.mtime;
    out->ctime = local.ctime;
    out->btime = local.btime;
    return 0;
}

void backlog_touch_dir(struct backlog *backlog, struct pending_path *dir)
{
    dir->touched = present();
    if (dir->newest && dir->newest->flags & SETS_TIMES && dir->newest->state == STATE_QUEUED) {
        dir->newest->flags &= ~(unsigned)SETS_TIMES;
        changes_record(backlog, dir->newest);
    }
}

/* The storage may keep times more coarsely than the local disk. */
bool sighting_matches(struct sighting seen, const struct attrs *there)
{
    uint32_t grain = 1;
    while (grain < 1000000000 && there->mtime.nsec % (grain * 10) == 0)
        grain *= 10;
    return S_ISREG(there->mode) && there->size == seen.size && there->mtime.sec == seen.mtime.sec &&
           there->mtime.nsec == seen.mtime.nsec - seen.mtime.nsec % grain;
}
