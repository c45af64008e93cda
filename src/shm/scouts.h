/* The memory that a run's scouts share with its helper. client/scouting.h says what a scout is.
 *
 * A scout runs the job's code on made-up data, so it may write anywhere. It therefore has no part
 * in the shared index. Of this segment it can write only to its own channel, and whatever it writes
 * there is taken as no more than a hint. The helper makes the segment when the job first asks. */
#pragma once

#include "shm/access.h"
#include "sys/clock.h"
#include "sys/path.h"

#define SCOUTS_MAGIC UINT64_C(0x6869746865727301)
#define SCOUT_NAME "hither-scout"

enum {
    SCOUT_CHANNELS = 64,
    SCOUT_HINTS = 56,      /* in a channel */
    SCOUT_PAGE = 64 * KIB, /* the largest page of any machine */
    CHANNEL_HEAD = 64,     /* the bytes of a channel before its hints */
    MODELS = 8,
    MODEL_MAX = 4 * MIB,
    HEAD_MAX = 4 * KIB,
    HEAD_WAYS = 4,
};

struct scout_hint {
    struct access access; /* without a name, if it has a path */
    char path[SHORT_PATH_MAX];
};

/* All accesses are sequentially consistent. */
struct scout_channel {
    /* A process of the job takes a channel by swapping in a number other than 0, and the helper
     * frees it. The process then stores the scout's id, or sets `is_dismissed` to give it up. */
    _Atomic uint32_t serial;
    _Atomic int pid;
    atomic_bool is_dismissed;

    /* The scout fills a cell of the ring, and then raises `posted`. The helper raises `taken`,
     * which is a futex. It sets these five to 0 before it frees the channel. */
    _Atomic uint32_t posted, taken;
    atomic_bool is_confined, has_ended, was_refused;

    /* The helper's counts of the hints that came true, and of those among them that it had acted
     * on. They only ever rise. */
    _Atomic uint32_t matches, gains;

    _Alignas(CHANNEL_HEAD) union {
        struct scout_hint hints[SCOUT_HINTS];
        char rest_of_page[SCOUT_PAGE - CHANNEL_HEAD];
    };
};

/* What a scout is shown of a file. Threads of the helper write a sample under a lock of their own.
 * A scout may find it half written, and at worst goes astray. */
struct sample {
    uint64_t key; /* 0 if there is none */
    uint64_t size;
    uint32_t blksize;
    uint32_t length; /* of the bytes that follow */
    bool is_whole;   /* the job reads all of such files */
};

/* The first bytes of one file, under the hash of its path. */
struct head {
    struct sample sample;
    char bytes[HEAD_MAX];
};

/* A file that stands in for all others with its extension, under the hash of that. Of files that
 * the job reads whole it has all the bytes, since a decoder would refuse made-up ones. Of others it
 * is the head of the largest, in which any index is likely to be in range. */
struct model {
    struct sample sample;
    char bytes[MODEL_MAX];
};

/* Only the part that is in use takes memory. */
struct scouts {
    union {
        struct {
            uint64_t magic, token;
            uint32_t head_sets;
            _Atomic uint32_t last_serial;
            _Atomic usec_t alive_at; /* when the helper last showed life, on the monotonic clock */
        };
        char first_page[SCOUT_PAGE];
    };
    struct scout_channel channels[SCOUT_CHANNELS];
    struct model models[MODELS];
    struct head heads[]; /* HEAD_WAYS for each set */
};

static inline size_t scouts_size(uint32_t head_sets)
{
    return sizeof(struct scouts) + (size_t)head_sets * HEAD_WAYS * sizeof(struct head);
}

/* The keys of a path's head and of its model. Neither is 0. */
uint64_t head_key(const char *path);
uint64_t model_key(const char *path);

/* The first head of the set in which that key belongs. */
struct head *head_set(struct scouts *scouts, uint64_t key);

/* These find a sample by its key, or return NULL. */
struct head *head_find(struct scouts *scouts, uint64_t key);
struct model *model_find(struct scouts *scouts, uint64_t key);
