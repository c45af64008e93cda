/* A run's slot in the shared index: what one `hither run`, its helper and the processes of its job
 * share. runs.h has the functions.
 *
 * Each part says who writes it. Plain fields are written by `hither run` before it starts the
 * helper and the job. Atomic ones are sequentially consistent unless the part says otherwise. */
#pragma once

#include "shm/marks.h"
#include "shm/stats.h"
#include "sys/attrs.h"
#include "sys/clock.h"
#include "sys/path.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    RUN_EVENTS = 2048,
    RUN_DEVICES = 512,
    RUN_DIRS_TEXT = 4096,
    RUN_FROZEN_DIRS = 32,
    RUN_SPELLINGS = 64,
    RUN_FROZEN_TEXT = (RUN_FROZEN_DIRS + 8) * SHORT_PATH_MAX,
    RUN_SOURCES = 128,
    RUN_MAPPERS = 256,
    RUN_DEFERRED_CHECKS = 8,
    RUN_OPAQUE_PROCESSES = 256,
    RUN_OBSERVATIONS = 8192,
    RUN_CHANNELS = 2048,
    RUN_SEMAPHORES = 512,
    RUN_LOOKUPS = 64,
    RUN_PROXIES = 32,
    PROXY_BORROWERS = 64,
    MOST_LOOKUPS_AFTER_LISTING = 4,
    PROGRAM_NAME_MAX = 28,
    FD_STORE_SHARDS = 64,
    FD_STORE_ADDRESS = 6, /* the bytes of a name that the kernel gives a Unix socket */
};

/* --lookahead. The last starts a scout at every chance, to test that scouts have no effect. */
enum lookahead_mode { LOOKAHEAD_ON, LOOKAHEAD_OFF, LOOKAHEAD_EAGER };

/* What decides which files a process's paths lead to. */
struct fs_context {
    struct inode_id mount_namespace, root;
    uint64_t root_mount; /* 0 if the kernel does not say */
};

/* How the run was started. It never changes once the job runs. */
struct run_config {
    int launcher;  /* the process that starts the job */
    uint64_t view; /* a hash that is equal for runs which see the same files in the same way */
    struct fs_context fs_context;
    uint64_t rights;       /* see run_identify_rights */
    usec_t recheck;        /* how long a check counts at most */
    bool never_rechecks;   /* --recheck never */
    bool is_close_to_open; /* no --recheck was given, so external input ends all checks */
    bool of_a_shell;       /* `hither env`: what the shell itself writes is not seen */
    usec_t young_until;    /* till then a file may have a copy before it is at rest; see
                              writeback/adopt.c */
    enum lookahead_mode lookahead;
    int write_back;           /* one more than the id of the segment of write_back.h, or 0 */
    char dirs[RUN_DIRS_TEXT]; /* those of --path, each ended by a NUL */
};

/* A directory given with --frozen; see frozen.h. */
struct frozen_dir {
    uint64_t hash;    /* of its file system and real path; it names the directory's table */
    uint64_t version; /* see fetch/frozen_versions.h */
    uint64_t viewer;  /* a hash of that, the rights and the --skip patterns; records must have it */
    struct inode_id id;
    uint64_t mount;     /* as statx gives it */
    uint32_t path;      /* where its path, which is free of links, starts in `text` below */
    bool is_renumbered; /* its files have other inode numbers now than their records say */
};

/* The helper may add spellings while the job runs. It writes one, and then raises the count. */
struct run_frozen {
    _Atomic uint32_t changed; /* a bit for each directory that the job has changed; it sets them */
    uint32_t count;
    struct frozen_dir dirs[RUN_FROZEN_DIRS]; /* inner ones first */
    _Atomic uint32_t spelling_count;
    struct spelling { /* another path, through links, by which the job reaches one of them */
        uint32_t text, dir;
    } spellings[RUN_SPELLINGS];
    uint32_t text_size;
    char text[RUN_FROZEN_TEXT];
};

/* What the helper is doing. Its threads write this, and any process of any run reads it. */
struct run_helper {
    _Atomic usec_t alive_at;      /* when it last showed life; 0 once it is gone */
    _Atomic uint64_t in_flight;   /* the bytes that it is fetching */
    _Atomic uint64_t reserved;    /* the bytes of the cache's count that are not on the disk yet */
    _Atomic uint32_t removing;    /* its threads that are taking something off that count */
    _Atomic uint64_t most_warmed; /* the size up to which it reads a file into the page cache */
    _Atomic uint32_t absences;    /* files in a row of which the cache had nothing */
    atomic_bool lacks_room; /* the cache has had none lately, so nobody should wait for blocks */
    _Atomic uint64_t paused_at; /* the last request of run_pause that it has carried out */
    _Atomic uint64_t sources[RUN_SOURCES]; /* hashes of the inodes that it has open */
};

/* Where the helper's fd store is; see fd_store.h. */
struct run_fd_store {
    atomic_bool is_wanted; /* anyone sets it, and the helper then starts the store */
    /* The helper stores the addresses, and then their number. */
    _Atomic uint64_t addresses[FD_STORE_SHARDS];
    _Atomic uint32_t shards;
    /* The descriptors in it or on their way. A sender that is killed may leave this too high. */
    _Atomic uint32_t count;
    _Atomic usec_t last_use;    /* any shard stores it */
    _Atomic uint32_t shortages; /* the calls of fd_store_shrink, which the helper's sources heed */
};

/* What the job's processes and the helper need to agree on for scouts; see scouts.h. */
struct run_scouts {
    _Atomic uint32_t requests; /* the job raises it to ask for the segment, and for new samples */
    _Atomic int segment;       /* one more than its id, once the helper has made it */
    /* The memory that scouts may take. The helper sets it, and a process that starts one lowers
     * it. */
    _Atomic int64_t room;
    /* The job raises the first to have that measured anew. The helper then stores it in the second,
     * which is a futex. */
    _Atomic uint32_t looks_wanted, looks_made;
    atomic_bool are_refused; /* the kernel would not confine one; the helper sets it */
};

/* What saves the job's processes needless work. They and the helper write it. */
struct run_hints {
    atomic_bool serving;             /* some name of this view may lead to a file */
    atomic_bool meets_silly_rename;  /* the run has used a file system with that trait */
    _Atomic usec_t map_waited;       /* how long all of its maps have waited for whole copies */
    atomic_bool has_listings;        /* some name of this view leads to a saved listing */
    atomic_bool seeks_missing_names; /* the job has looked for one on the storage */
    /* 0 until a listing has been served on a file system with FS_LISTS_ATTRS. It then counts the
     * lookups that have waited there, up to MOST_LOOKUPS_AFTER_LISTING. */
    _Atomic uint32_t lookups_after_listing;
    _Atomic uint64_t lookups[RUN_LOOKUPS]; /* see run_note_lookup */
    _Atomic uint64_t refused_copy; /* two devices that copy_file_range does not work between */
};

/* The programs that the job has started; see processes.h. Any of its processes writes this. */
struct run_programs {
    _Atomic uint32_t started;           /* those in which the library has started */
    _Atomic uint32_t unseen;            /* those that ran without it */
    char unseen_name[PROGRAM_NAME_MAX]; /* of the first of those, by whoever counts it */
    _Atomic uint32_t launches;          /* launchers that have left the run, to be followed */
    _Atomic uint32_t unfollowed;        /* one more than the index of another launcher, or 0 */
};

struct run_ranks {
    /* In a run that serves a launcher's ranks on this node. The parent of each writes these. */
    _Atomic uint32_t expected; /* on this node; 0 in any other run, or if it is not known */
    _Atomic uint32_t joined;

    /* In a run that has started launchers under --write-back. The parent of each writes these. */
    _Atomic uint32_t uploading;     /* the launches whose files may still be on their nodes */
    atomic_bool has_stranded_files; /* those of some launch have not arrived */
};

/* The run's external input; see external.h. Any process of the run writes any field. */
struct external {
    _Alignas(64) _Atomic usec_t last_input;
    _Atomic usec_t reported; /* that time, as of the last EVENT_STALE */
    _Atomic uint64_t deferred_checks[RUN_DEFERRED_CHECKS];
    _Atomic uint32_t passed_over; /* the lookups that those have sent to the storage */
    atomic_bool has_lost_opaque;  /* an opaque process has ended, and no wrapper saw it reaped */
    atomic_bool has_found_change; /* a check has found that a cached file was changed */
    _Atomic uint32_t opaque_end;  /* one more than the last cell of `opaque` that was ever used */
    _Atomic uint32_t opaque[RUN_OPAQUE_PROCESSES];
    _Atomic uint64_t observations[RUN_OBSERVATIONS]; /* see client/observations.c */
    _Atomic uint64_t channels[RUN_CHANNELS];         /* see client/channels.c */
    _Atomic uint64_t semaphores[RUN_SEMAPHORES];     /* the same */
};

/* A process that has copies mapped; see mappers.h. It takes an entry by swapping its id in, and
 * then it alone writes the rest. */
struct mapper {
    _Atomic int pid;
    _Atomic uint32_t writes_seen; /* the shared index's count, as of its last refresh */
    _Atomic uint64_t files;       /* the mapper_bit of each file that it has mapped */

    /* Others raise these, when they cannot reach it before a record is gone: the files concerned,
     * and the count that it has to catch up with. */
    _Atomic uint64_t missed_files;
    _Atomic uint32_t missed_writes;
};

/* One database's locks, which the helper holds for the job; see proxies.h. */
struct proxy {
    _Atomic uint32_t phase; /* an enum proxy_phase; a futex on which the job waits */

    /* The process that asks for it writes these, in PROXY_FILLING. */
    _Atomic uint64_t database; /* the hash of the inode; it stays when the proxy has ended */
    _Atomic uint32_t name;

    /* Its thread in the helper writes these. */
    union { /* the size of a mutex differs between machines, and an emulated job shares the index */
        pthread_mutex_t life; /* a robust one, which the thread holds, so that its death shows */
        uint64_t room_for_life[8];
    };
    _Atomic int helper, thread; /* their ids */
    _Atomic uint64_t wal_index; /* the hash of the inode of "-shm"; 0 with a rollback journal */
    _Atomic uint64_t version;   /* see proxy_version_of */
    _Atomic usec_t since;       /* when it had all its locks */
    _Atomic usec_t polled;      /* when it last found no writer */
    _Atomic usec_t not_before;  /* when the next one for this database may be asked for */
    atomic_bool is_open;        /* its locks may be borrowed */

    /* Any process writes these. */
    _Atomic uint32_t is_recalled; /* a futex on which the thread waits */
    atomic_bool must_tidy;        /* it may have kept SQLite from removing "-wal" and "-shm" */
    _Atomic uint32_t loans;       /* how many there have been */
    _Atomic usec_t last_use;
    _Atomic uint32_t borrowers[PROXY_BORROWERS]; /* a process's id, above the phase that it needs */
};

/* The ring of events; see events.h. A process of the job takes a cell by moving `head`, fills it
 * with relaxed stores, and then publishes it by storing its `sequence`. Only the helper's main
 * thread moves `tail`. */
struct run_events {
    _Alignas(64) _Atomic uint32_t head;
    _Alignas(64) _Atomic uint32_t tail;
    _Atomic uint32_t helper_asleep; /* a futex, which the helper sets and whoever wakes it clears */
    atomic_bool has_dropped;        /* some event has found the ring full; any process sets it */
    struct event_cell {
        _Atomic uint32_t sequence, name, length, streak, kind, flags;
        _Atomic uint64_t offset;
    } cells[RUN_EVENTS];
};

struct run {
    /* It is 0 while the slot is free. The run that takes or frees the slot stores it, under the
     * locks on the cache's index file (cache/cache.c). */
    _Atomic uint32_t id;
    usec_t started;
    _Atomic usec_t epoch; /* as the shared index's, but for this run alone; any process raises it */
    atomic_bool finishing;  /* `hither run` sets it when the job has ended */
    _Atomic uint64_t pause; /* a process of the job sets it; see run_pause */

    struct run_config config;
    _Atomic uint64_t devices[RUN_DEVICES]; /* `hither run` and the helper add them; see runs.h */
    struct run_frozen frozen;
    struct run_helper helper;
    struct run_fd_store fd_store;
    struct run_scouts scouts;
    struct run_hints hints;
    struct run_programs programs;
    struct run_ranks ranks;
    struct run_marks marks;
    struct outcome outcome;
    struct stats stats;
    atomic_bool has_mappers; /* the first mapper sets it */
    struct mapper mappers[RUN_MAPPERS];
    _Atomic uint32_t busy_proxies; /* a bit for each that may not be PROXY_FREE */
    struct proxy proxies[RUN_PROXIES];
    struct external external;
    struct run_events events;
};
