#include "client/pending_fds.h"

#include "client/announcements.h"
#include "client/changes.h"
#include "client/channels.h"
#include "client/observations.h"

#include <errno.h>
#include <stdio_ext.h>
#include <unistd.h>

enum {
    MOST_WAITS = 8, /* for a file that is still being written past the wrappers */
};

/* Any thread that uses the descriptor writes any field, and a vfork child writes none. `ino` is
 * stored last, and is cleared by a revert under the origin lock. */
struct fd_state {
    _Atomic uint64_t ino; /* of its local file, or 0 */
    FILE *_Atomic stream;
    _Atomic uint32_t group;     /* the same for all duplicates of one descriptor */
    _Atomic uint16_t open_file; /* its entry */
    _Atomic uint16_t held;      /* one more than the cell of `held_inodes` that counts it, or 0 */
    atomic_bool writes, has_lock;
};

__attribute__((common)) struct fd_state fd_states[PENDING_FDS];

static _Atomic int states_end;           /* one more than the highest that has been used */
static _Atomic uint32_t groups;          /* the last that was given out */
static _Atomic uint32_t handovers_seen;  /* as of the last time that all were reverted */
static _Thread_local unsigned open_uses; /* this thread's, which a revert must not wait for */

static struct fd_state *state_of(int fd)
{
    return fd >= 0 && fd < states_end ? &fd_states[fd] : NULL;
}

static struct fd_state *state_to_write(int fd)
{
    if (fd < 0 || fd >= PENDING_FDS || !writes_back() || is_vfork_child())
        return NULL;
    for (int end = states_end;
         end <= fd && !atomic_compare_exchange_weak(&states_end, &end, fd + 1);)
        continue;
    return &fd_states[fd];
}

static struct open_file *file_of(const struct fd_state *state)
{
    return &session.write_back->open_files[state->open_file];
}

static bool is_pending(const struct fd_state *state)
{
    return state && state->ino && writes_back() && file_of(state)->ino == state->ino;
}

/* Asks the kernel, for where the table may be out of date. */
static struct open_file *identify(int fd)
{
    struct attrs attrs;
    if (attrs_of_fd(fd, &attrs) < 0 || attrs.id.dev != session.write_back->local_dev)
        return NULL;
    for (size_t i = 0; i < OPEN_FILES; i++)
        if (session.write_back->open_files[i].ino == attrs.id.ino)
            return &session.write_back->open_files[i];
    return NULL;
}

static void fill(struct fd_state *state, const struct open_file *file, bool writes, uint32_t group)
{
    state->open_file = (uint16_t)(file - session.write_back->open_files);
    state->writes = writes;
    state->group = group;
    state->ino = file->ino;
}

bool pending_fd_add(int fd, uint32_t open_file, int flags)
{
    struct fd_state *state = state_to_write(fd);
    pending_fd_forget(fd);
    if (state)
        fill(state, &session.write_back->open_files[open_file], flags & O_ACCMODE, ++groups);
    if (state && flags & (O_TRUNC | O_EXCL) && flags & O_ACCMODE)
        (void)SYS(SYS_fchmod, fd, MODE_UNFINISHED);
    return state;
}

uint64_t pending_fd_ino(int fd)
{
    const struct fd_state *state = state_of(fd);
    return is_pending(state) && identify(fd) == file_of(state) ? state->ino : 0;
}

void pending_fd_attach_stream(int fd, FILE *stream)
{
    struct fd_state *state = state_of(fd);
    if (is_pending(state) && !is_vfork_child())
        state->stream = stream;
}

int flush_pending_stream(FILE *stream)
{
    const struct fd_state *state = writes_back() ? state_of(stream_fd(stream)) : NULL;
    bool matters = is_pending(state)
                       ? state->writes
                       : (has_pending() || has_proxies()) && stream && __fpending(stream);
    return matters ? fflush(stream) : 0; /* our own wrapper */
}

static FILE *stream_on(int fd)
{
    FILE *stream = fd_states[fd].stream;
    return stream ? stream : fd == STDOUT_FILENO ? stdout : fd == STDERR_FILENO ? stderr : NULL;
}

/* A job that has used up its descriptors still has to revert. */
static int ask_beyond_limit(struct request *request, struct reply *reply)
{
    struct rlimit limit = {0};
    int fd = ask_uploader(request, reply);
    if (fd >= 0 || (fd == -ENOENT && (reply->answer != ANSWER_DONE || reply->status)) ||
        SYS(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit) < 0)
        return fd;
    (void)SYS(SYS_prlimit64, 0, RLIMIT_NOFILE, &((struct rlimit){limit.rlim_max, limit.rlim_max}));
    fd = ask_uploader(request, reply);
    (void)SYS(SYS_prlimit64, 0, RLIMIT_NOFILE, &limit);
    return fd;
}

/* Returns a descriptor that can take the place of `fd`, or -EAGAIN if the file has not arrived, or
 * another negative errno. A reader gets a description of its own. */
__attribute__((noinline)) static int open_original(int fd, uint64_t ino, bool insists)
{
    struct reply reply = {0};
    int flags = (int)SYS(SYS_fcntl, fd, F_GETFL);
    struct request request = {.verb = ASK_ORIGINAL,
                              .may_defer = !insists,
                              .flags = flags | O_CLOEXEC,
                              .local_ino = ino,
                              .offset = SYS(SYS_lseek, fd, 0, SEEK_CUR)};
    AUTO_CLOSE int given = ask_beyond_limit(&request, &reply);
    if (given < 0)
        return reply.answer == ANSWER_WAIT            ? -EAGAIN
               : reply.status                         ? reply.status
               : given == -EMFILE || given == -ENOENT ? -EMFILE
                                                      : -EIO;
    if (flags & O_ACCMODE)
        return take_fd(&given);
    AUTO_CLOSE int own = sys_open(fd_link(given).text, (flags & ~O_NOFOLLOW) | O_CLOEXEC);
    return own < 0 || SYS(SYS_lseek, own, request.offset, SEEK_SET) < 0 ? -ESTALE : take_fd(&own);
}

/* A writer's file has one description, so all descriptors that write it are duplicates. */
static bool is_duplicate(const struct fd_state *state, const struct fd_state *of)
{
    return state->ino == of->ino && (of->writes ? state->writes : state->group == of->group);
}

/* Puts `original` in the place of `fd` and its duplicates, and returns whether they were locked. */
static bool replace(int fd, int original)
{
    struct attrs attrs = {0};
    bool was_locked = false;
    (void)attrs_of_fd(original, &attrs);
    if (SYS(SYS_fcntl, original, F_GETFL) & O_ACCMODE) {
        will_write(&attrs);
        note_own_file(original, &attrs);
    }
    const struct open_file *file = identify(fd);
    const struct fd_state *state = is_vfork_child() ? NULL : state_of(fd);
    for (int other = 0; is_pending(state) && other < states_end; other++) {
        if (other == fd || !is_duplicate(&fd_states[other], state))
            continue;
        if (identify(other) == file)
            (void)sys_replace_fd(other, original);
        was_locked |= fd_states[other].has_lock;
        fd_states[other].ino = 0;
        fd_note_original(other, attrs.id);
    }
    (void)sys_replace_fd(fd, original);
    if (state)
        fd_states[fd].ino = 0;
    fd_note_original(fd, attrs.id);
    return was_locked || (state && state->has_lock);
}

/* stdio reads out of the wrappers' sight, so a reader's stream is locked. */
static int swap(int fd, const struct open_file *file, bool insists)
{
    AUTO_RELEASE bool taken = origin_lock();
    const struct fd_state *state = state_of(fd);
    FILE *stream = state && !state->writes && !is_vfork_child() ? state->stream : NULL;
    if (identify(fd) != file) /* another thread has reverted it meanwhile */
        return 0;
    if (stream && ftrylockfile(stream) != 0)
        return -EAGAIN;
    int original = open_original(fd, file->ino, insists);
    bool was_locked = original >= 0 && replace(fd, original);
    if (stream)
        funlockfile(stream);
    if (original < 0)
        return original;
    sys_close(original);
    if (was_locked)
        (void)SYS(SYS_fcntl, fd, F_SETLK, &(struct flock){.l_type = F_WRLCK});
    return 0;
}

/* The drain at the end has the uploader close its own descriptor, with which the job's locks and
 * the file's last name would otherwise linger. */
static int revert(int fd, struct open_file *file, enum drain_cause cause)
{
    int status = -EAGAIN;
    if (cause == DRAIN_LOCK)
        file->may_be_locked = true;
    file->is_recalled = true;
    if (!open_uses)
        open_file_await_calls(file);
    for (unsigned waits = 0; waits <= MOST_WAITS; waits++) {
        if ((status = swap(fd, file, waits == MOST_WAITS)) != -EAGAIN ||
            (status = drain(cause)) < 0)
            break;
        status = -EIO;
    }
    if (status == 0)
        (void)write_back_await(session.write_back, &session.write_back->urgent);
    return status;
}

int pending_fd_revert_for(int fd, enum drain_cause cause)
{
    return pending_fd_ino(fd) ? revert(fd, file_of(&fd_states[fd]), cause) : 0;
}

int pending_fds_revert_all(void)
{
    int status = 0;
    for (int fd = 0; fd < states_end && writes_back(); fd++) {
        int result = pending_fd_revert(fd);
        status = status ? status : result;
    }
    return status;
}

void pending_fds_catch_up(void)
{
    uint32_t handovers = writes_back() ? session.write_back->handovers : 0;
    if (handovers == handovers_seen || open_uses || !writes_back() || is_vfork_child())
        return;
    handovers_seen = handovers;
    for (int fd = 0; fd < states_end; fd++)
        if (is_pending(&fd_states[fd]) && file_of(&fd_states[fd])->is_recalled)
            (void)pending_fd_revert(fd);
}

bool pending_fd_lock(int fd, bool takes)
{
    struct fd_state *state = pending_fd_ino(fd) ? state_to_write(fd) : NULL;
    if (!state || !state->writes || file_of(state)->is_recalled)
        return false;
    state->has_lock = takes;
    return true;
}

/* A read goes on from the local file if the descriptor cannot be reverted. */
static struct fd_use begin_use(int fd)
{
    struct open_file *file = file_of(&fd_states[fd]);
    file->calls++;
    if (!file->is_recalled || open_uses) {
        open_uses++;
        return (struct fd_use){file, 0};
    }
    file->calls--;
    return (struct fd_use){NULL, pending_fd_revert(fd)};
}

struct fd_use fd_will_read(int fd)
{
    return (struct fd_use){is_pending(state_of(fd)) ? begin_use(fd).file : NULL, 0};
}

static bool take_room(uint64_t size)
{
    return atomic_fetch_sub(&session.write_back->room, (int64_t)size) >= (int64_t)size;
}

__attribute__((noinline)) static bool has_room_now(uint64_t size)
{
    struct request request = {.verb = ASK_ROOM};
    (void)ask_uploader(&request, &(struct reply){0});
    return take_room(size);
}

static bool find_room(uint64_t size)
{
    size = min_u64(size, INT64_MAX / 4);
    return take_room(size) || open_uses || has_room_now(size) ||
           (drain(DRAIN_BACKLOG) == 0 && has_room_now(size));
}

struct fd_use fd_will_write(int fd, uint64_t size)
{
    const struct fd_state *state = state_of(fd);
    if (!is_pending(state))
        return (struct fd_use){NULL, announce_write(fd)};
    if (!state->writes)
        return (struct fd_use){0};
    struct open_file *file = file_of(state);
    if (session.write_back->error)
        return (struct fd_use){NULL, note_failure(session.write_back->error)};
    if (!file->is_recalled &&
        ((file->queued && file->queued < session.write_back->last_queued) || !find_room(size)))
        file->is_recalled = true;
    if (file->is_watched)
        note_contact();
    struct fd_use use = begin_use(fd);
    if (use.file && atomic_exchange(&file->closed, 0)) /* by a process that shared it */
        (void)SYS(SYS_fchmod, fd, MODE_UNFINISHED);
    return use.file || use.status ? use : (struct fd_use){NULL, announce_write(fd)};
}

void fd_use_end(const struct fd_use *use)
{
    if (use->file) {
        use->file->calls--;
        open_uses--;
        pending_fds_catch_up();
    }
}

bool pending_fd_escape_disk(int fd, int status)
{
    bool is_of_disk = status == -ENOSPC || status == -EDQUOT || status == -EFBIG ||
                      status == -EIO || status == -EROFS;
    return is_of_disk && pending_fd_ino(fd) && !session.write_back->error &&
           pending_fd_revert_for(fd, DRAIN_BACKLOG) == 0;
}

/* A vfork child cannot keep the table, and the program that it runs finds only low descriptors. */
int pending_fd_duplicated(int from, int to)
{
    if (to < 0 || to == from || !writes_back())
        return to;
    struct open_file *file = is_vfork_child() || pending_fd_ino(from) ? identify(from) : NULL;
    struct fd_state *state = state_to_write(to);
    pending_fd_forget(to);
    fd_note_shared(from);
    if (state && fd_has_lock(from))
        state->has_lock = true;
    if (file && state)
        fill(state, file, fd_states[from].writes, fd_states[from].group);
    else if (file && to >= INHERITED_END && revert(from, file, DRAIN_OPEN_FILE) == 0)
        (void)sys_replace_fd(to, from);
    return to;
}

/* A child that only inherited the file has not finished it by letting go. */
static void mark_finished(int fd)
{
    if (file_of(&fd_states[fd])->writer != session.pid)
        return;
    (void)SYS(SYS_fchmod, fd, MODE_FINISHED);
    uint64_t time = atomic_fetch_add(&session.write_back->clock, 1) + 1;
    file_of(&fd_states[fd])->closed = time;
    atomic_raise(&session.write_back->last_queued, time);
}

static bool has_duplicate(int fd)
{
    for (int other = 0; other < states_end; other++)
        if (other != fd && is_duplicate(&fd_states[other], &fd_states[fd]))
            return true;
    return false;
}

/* A file that has been recalled is closed on the storage, whose errors the job then gets. */
void pending_fd_will_close(int fd)
{
    if (!pending_fd_ino(fd))
        announce_close(fd);
    else if (fd_states[fd].writes && file_of(&fd_states[fd])->is_recalled)
        (void)pending_fd_revert(fd);
    else if (fd_states[fd].writes && !has_duplicate(fd) && !is_vfork_child())
        mark_finished(fd);
}

void pending_fd_forget(int fd)
{
    struct fd_state *state = state_of(fd);
    if (!state || !(state->ino || state->held || state->has_lock || state->stream) ||
        !state_to_write(fd))
        return;
    uint16_t held = atomic_exchange(&state->held, 0);
    if (held)
        session.write_back->held_inodes[held - 1]--;
    state->ino = 0;
    state->stream = NULL;
    state->has_lock = false;
}

/* A descriptor that cannot be followed counts for the rest of the run. */
void fd_note_original(int fd, struct inode_id id)
{
    if (!writes_back() || !write_back_has_device(session.write_back, id.dev))
        return;
    _Atomic uint32_t *count = held_count_of(session.write_back, id);
    struct fd_state *state = state_to_write(fd);
    ++*count;
    if (state)
        state->held = (uint16_t)(count - session.write_back->held_inodes + 1);
}

void fd_note_shared(int fd)
{
    struct fd_state *state = state_of(fd);
    if (state)
        state->held = 0;
}

void fd_note_lock(int fd)
{
    struct fd_state *state = state_to_write(fd);
    if (state)
        state->has_lock = true;
}

bool fd_has_lock(int fd)
{
    return fd >= PENDING_FDS || (state_of(fd) && fd_states[fd].has_lock);
}

void pending_fds_inherit(void)
{
    for (int fd = 0; fd < INHERITED_END; fd++) {
        struct attrs attrs;
        const struct open_file *file = identify(fd);
        struct fd_state *state = file ? state_to_write(fd) : NULL;
        if (state)
            fill(state, file, SYS(SYS_fcntl, fd, F_GETFL) & O_ACCMODE, ++groups);
        else if (attrs_of_fd(fd, &attrs) == 0 && S_ISREG(attrs.mode))
            fd_note_original(-1, attrs.id);
    }
}

/* Readers would each get a description of their own later, and so stop sharing an offset. */
void pending_fds_before_child(void)
{
    for (int fd = 0; fd < states_end; fd++) {
        if (is_pending(&fd_states[fd]) && !fd_states[fd].writes)
            (void)pending_fd_revert(fd);
        else if (is_pending(&fd_states[fd]))
            file_of(&fd_states[fd])->is_watched = true;
        fd_note_shared(fd);
    }
}

void pending_fds_before_exec(bool is_unseen)
{
    for (int fd = 0; fd < states_end || fd < INHERITED_END; fd++) {
        struct open_file *file = fd < INHERITED_END || fd_states[fd].ino ? identify(fd) : NULL;
        if (file && !SYS(SYS_fcntl, fd, F_GETFD) &&
            (is_unseen || fd >= INHERITED_END || !(SYS(SYS_fcntl, fd, F_GETFL) & O_ACCMODE)))
            (void)revert(fd, file, is_unseen ? DRAIN_UNSEEN_PROGRAM : DRAIN_OPEN_FILE);
    }
}

/* libc flushes streams after the last wrapper has run, so it is done here. */
bool pending_fds_end(bool flushes)
{
    bool has_lock = false;
    for (int fd = 0; fd < states_end; fd++) {
        FILE *stream = flushes && pending_fd_ino(fd) && fd_states[fd].writes ? stream_on(fd) : NULL;
        if (stream && ftrylockfile(stream) == 0) {
            (void)flush_pending_stream(stream);
            funlockfile(stream);
        }
    }
    for (int fd = 0; fd < states_end; fd++) {
        has_lock |= fd_states[fd].has_lock;
        if (pending_fd_ino(fd) && fd_states[fd].writes)
            mark_finished(fd);
    }
    return has_lock;
}
