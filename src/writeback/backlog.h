/* --write-back: the job writes at its own paths, and its changes reach the storage a little later.
 * The job sees what a plain run would. Others see the same changes, in an order that a plain run
 * could have had (order.h).
 *
 * The backlog is the uploader's table of those that have not arrived. A change takes this path:
 *
 * 1. The library sends the job's call to the uploader (client/deferred.h). answers.c makes it in
 * the table if it is a new or rewritten file, a new directory, or a rename, removal or change of
 *    attributes of those. For any other call, the job waits for a drain and goes to the storage.
 * 2. A file's bytes go to a local file in the spool, on which the job has a real descriptor
 *    (client/pending_fds.h). Locks on its descriptions show the uploader who still has it open.
 * 3. The change joins the queue, a file once it has been closed. changes.h records it on disk.
 * 4. draining.c seals the front of the queue, after a second or when the job waits for it. A sealed
 *    change stays as it is, so a later one to the same path is a new version.
 * 5. The sealed changes are written side by side under temporary names, and are then renamed in
 *    order (delivery.h).
 * 6. They leave the table. A file that is still open is handed over: the job's descriptors on it
 * are replaced by ones on the storage.
 *
 * One thread answers requests and another uploads. Both hold `lock` for all of these functions, and
 * neither touches the storage meanwhile. */
#pragma once

#include "shm/write_back.h"
#include "writeback/spool.h"

enum pending_kind { PENDING_FILE = 'f', PENDING_DIR = 'd', PENDING_REMOVAL = 'r' };

enum pending_state {
    STATE_UNQUEUED, /* a file that is being written for the first time */
    STATE_QUEUED,
    STATE_SEALED,
    STATE_LEAVING,     /* it has arrived, and can no longer be opened here */
    STATE_HANDED_OVER, /* it has left the table, but some descriptor is still on its local file */
};

/* These are stored, so their values cannot change. */
enum pending_flag {
    SETS_MODE = 1, /* the storage's umask or ACL is not to decide the mode */
    SETS_OWNER = 2,
    SETS_TIMES = 4,  /* of a directory; a file always gets those of its local file */
    REPLACES = 8,    /* the storage has a file of this name by the time that this arrives */
    IS_ANOTHER = 32, /* it has taken its name from another file, and is not that one rewritten */
    WAS_CLOSED = 16, /* the job has closed it once, whatever it does now */
};

/* A path that has changes, or whose directory entries have. */
struct pending_path {
    const char *text;
    struct pending *newest;    /* or NULL */
    uint32_t entries, subdirs; /* the changes to its entries, and the new directories among them */
    struct file_time touched;  /* when an entry was last added or removed */
    /* For steps.c alone: its last item, and how many items its entries have. */
    struct step_item *item;
    uint32_t items;
};

/* One change. */
struct pending {
    uint64_t id;    /* names its local file and its temporary name */
    uint64_t order; /* the clock when it joined the queue */
    enum pending_kind kind;
    enum pending_state state;
    unsigned flags;
    uint32_t mode, asked_mode, uid, gid; /* the second is the argument of the job's call */
    uint64_t ino;                        /* that the job is shown */
    uint64_t size; /* of a file as of the last look, or what has been sent of one that is sealed */
    struct timespec times[2]; /* with SETS_TIMES */
    struct sighting {         /* what the job took the storage to have at this path */
        uint64_t size;
        struct file_time mtime;
    } replaced;

    /* For order.h. The era is one more than the run's `contacts` if those stayed the same from the
     * change's start to its end, and is otherwise 0. */
    uint64_t likeness, era;
    pid_t process, thread; /* that made it */

    struct pending_path *path, *dir;
    struct pending *older;           /* version at the same path */
    struct pending *previous, *next; /* in the queue */
    usec_t since, changed;           /* when it joined the queue, and when it was last touched */

    /* While the job has it open. */
    struct open_file *open;
    int local; /* the uploader's own descriptor on the local file */
    bool has_writer;
    int access;             /* the writer's */
    usec_t opened;          /* by the writer */
    int written, anchor;    /* on the storage, or -1: for the writer, and with O_PATH for readers */
    _Atomic uint32_t *held; /* the cell of `held_inodes` that counts those, or NULL */
    bool hands_over;        /* it was sealed while it had a writer, which may add to it unseen */
    bool is_taken;          /* some process of the job has `written` */
};

struct backlog {
    pthread_mutex_t lock;
    struct write_back *shared;
    const struct spool *spool;
    int files;                    /* the directory of the local files */
    int journal;                  /* see changes.h */
    void *paths;                  /* a tree of tsearch */
    struct pending *first, *last; /* the queue */
    struct pending *open[OPEN_FILES];
    uint32_t open_end; /* one more than the last of those that is in use */
    uint64_t last_id;
    uint64_t bytes, max_bytes;           /* of the local files */
    uint64_t whole_until;                /* the changes up to this order must be sealed together */
    uint64_t awaited_until;              /* the relay waits for the changes up to this order */
    pid_t asking_process, asking_thread; /* of the request that is being answered */
    uint32_t max_open;                   /* as many as the uploader has descriptors for */
    atomic_bool may_have_room;           /* since the last failure, the job has removed something */
    bool lacks_record; /* the journal could not be written, so all should arrive at once */
};

/* Returns 0 or a negative errno. */
int backlog_open(struct backlog *backlog, const struct spool *spool, struct write_back *shared);

/* Frees what is in memory, and leaves the spool as it is. */
void backlog_close(struct backlog *backlog);

/* The entry for the first `length` bytes of a path, or NULL. */
struct pending_path *backlog_find(const struct backlog *backlog, const char *path, size_t length);

/* The name of a change's local file in `files`. */
struct local_name {
    char text[24];
};
struct local_name local_name_of(const struct pending *pending);

/* Adds a change like `model` as the newest at `path`, and returns it. It has no local file yet, and
 * is not queued. It gets a new id unless `model` has one. NULL for want of memory. */
struct pending *backlog_add(struct backlog *backlog, const char *path, const struct pending *model);

/* Makes the newest change at one path the newest at another. Returns 0 or -ENOMEM. */
int backlog_move(struct backlog *backlog, struct pending *pending, const char *path);

/* Puts a change at the end of the queue, and records it. The version that it replaces is dropped
 * if that was last. */
void backlog_enqueue(struct backlog *backlog, struct pending *pending);

/* Removes the version before a change, which then replaces what that one did. */
void backlog_drop_older(struct backlog *backlog, struct pending *pending);

/* Takes a change out of the table, and deletes its local file unless that is open. */
void backlog_remove(struct backlog *backlog, struct pending *pending);

/* Takes a change out of the table, and leaves the spool as it is. */
void backlog_forget(struct backlog *backlog, struct pending *pending);

/* An entry has been added to a directory, or removed. */
void backlog_touch_dir(struct backlog *backlog, struct pending_path *dir);

/* Sets a file's `size`, and keeps the sum. */
void backlog_set_size(struct backlog *backlog, struct pending *pending, uint64_t size);

/* Opens the local file for the job, and returns the descriptor or a negative errno. */
int backlog_open_file(struct backlog *backlog, struct pending *pending, int flags);

/* Finds out whether the job still has a file open. One that has been closed joins the queue. */
void backlog_check_open(struct backlog *backlog, struct pending *pending);

/* Does so for all that are being written, in the order of their closes, and `with_readers` for the
 * rest too. It also sets the job's `room`. */
void backlog_check_all(struct backlog *backlog, bool with_readers);

/* Forgets a file that has been handed over, if the job has let go of its local file. */
void backlog_release(struct backlog *backlog, struct pending *pending);

/* The attributes that the job is to see. Returns 0 or a negative errno. */
int backlog_attrs(const struct backlog *backlog, const struct pending *pending, struct attrs *out);

/* Sets a file's mode, which may make it a program. */
void backlog_set_mode(struct backlog *backlog, struct pending *pending, uint32_t mode);

/* An inode number that no file on the storage has. */
uint64_t backlog_new_ino(struct backlog *backlog);

/* Whether a file on the storage has that size and time. */
bool sighting_matches(struct sighting seen, const struct attrs *there);

/* Whether the change is a file with a descriptor that the job has been told to give up. */
static inline bool pending_is_recalled(const struct pending *pending)
{
    return pending->open && pending->open->is_recalled;
}
