/* What to fetch next, and why. The policy does no I/O and reads no clock: it is told what the job
 * did and what came of its tasks, and is asked for the next one. In order of priority:
 *
 *   1. what the job is waiting for;
 *   2. a growing window ahead of each sequential reader;
 *   3. the whole of files that are mapped, or missed again and again;
 *   4. guesses: checks that have run out, its trail, what the same job used last time, and the
 *      siblings of what it uses now. */
#pragma once

#include "shm/events.h"

enum standing {
    STANDING_UNCHECKED,
    STANDING_IGNORED,
    STANDING_UNCACHED, /* written by the job, say: it can be read ahead, but not kept */
    STANDING_SEEN,     /* only its attributes are known */
    STANDING_WANTING,
    STANDING_WHOLE,
};

struct facts {
    enum standing standing;
    uint64_t size;       /* 0 if not known */
    bool is_running_out; /* its check is, or no longer counts */
};

/* The policy's view of the shared index. */
struct world {
    void *context;
    uint32_t (*name_for)(void *context, const char *path); /* 0 if there is no room */
    const char *(*path_of)(void *context, uint32_t name);
    struct facts (*facts_of)(void *context, uint32_t name);
};

struct policy_limits {
    uint64_t window; /* of read-ahead */
    uint64_t warm;   /* the largest file to read whole into the page cache */
    uint64_t cache;
};

/* How much of a file. The history holds these numbers. */
enum extent {
    EXTENT_ATTRS,
    EXTENT_HEAD, /* the first block */
    EXTENT_WHOLE,
    EXTENT_PEEK, /* far less than a block, and so into the page cache */
    EXTENT_LOOK, /* these two are steps of the trail; see trail.h */
    EXTENT_CODE,
    EXTENT_LAST = EXTENT_CODE,
};

/* What a kernel reads ahead for the first small read of a file anyway. */
enum { PEEK_SIZE = 16 * KIB };

enum task_kind {
    TASK_CHECK, /* bind the name, and fetch the file at once if it is small */
    TASK_RANGE,
    TASK_LIST,
    TASK_RENEW, /* check the name again */
    TASK_TOUCH, /* look the name up, and read `length` bytes of it into the page cache */
};

enum warmth {
    WARM_NEVER,
    WARM_IF_FULL, /* with no room in the cache, the page cache is better than nothing */
    WARM_ALWAYS,  /* the job reads the original, so the bytes must be in the page cache */
};

struct task {
    enum task_kind kind;
    uint32_t name; /* for TASK_LIST, the policy's number for the directory */
    bool guess, attrs_only, peeks;
    enum warmth warmth;
    uint64_t offset;     /* a multiple of BLOCK_SIZE */
    uint32_t length;     /* for TASK_LIST, the most entries to take */
    const char *sibling; /* for TASK_LIST, the path of some file in the directory */
};

enum task_result {
    TASK_DONE,
    TASK_NO_ROOM,
    TASK_FUTILE, /* the file is whole, gone or unreadable: ask for no more of it */
};

/* A directory's entries as the storage lists them, each ended by a NUL. */
struct listing {
    char *text;
    uint32_t count;
    bool complete;
};

enum urgency {
    ONLY_AWAITED,
    NO_GUESSES,
    ANYTHING,
};

struct policy;

struct policy *policy_new(struct world world, struct policy_limits limits);
void policy_free(struct policy *policy);

void policy_event(struct policy *policy, const struct event *event);

/* The job has this file mapped as code. Returns whether that is news. */
bool policy_saw_code(struct policy *policy, uint32_t name);

/* A range is at most `max_length` long, a multiple of BLOCK_SIZE. */
bool policy_next(struct policy *policy, enum urgency urgency, uint32_t max_length,
                 struct task *task);

void policy_done(struct policy *policy, const struct task *task, enum task_result result);

/* In place of policy_done for TASK_LIST. The policy takes over the text. */
void policy_listed(struct policy *policy, const struct task *task, struct listing listing);

/* After TASK_NO_ROOM the policy asks for little, until it is told to try again. */
void policy_try_storing(struct policy *policy);

/* What the job used last time: an extent as a digit, a path and a NUL, over and over. The policy
 * takes over the text. */
void policy_recall(struct policy *policy, char *text, size_t size);

struct use {
    uint32_t name;
    enum extent extent;
    bool opened, reused;
    uint64_t bytes; /* that the cache would need for it */
};

/* The files that the job has used, in the order of first use. */
size_t policy_use_count(const struct policy *policy);
struct use policy_use(const struct policy *policy, size_t index);

const struct metadata_prefetch *policy_metadata_prefetch(const struct policy *policy);
