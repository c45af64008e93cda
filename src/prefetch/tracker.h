/* What the policy remembers about each name, in at most 20 MiB however many there are.
 *
 * Two lists hold the names in the order of their first use and of their first guess, each with two
 * bytes of marks. They forget their oldest entries. The details of how a file is being read are
 * kept for fewer names, and small files lose theirs first, since they are fetched whole anyway. A
 * name that has been forgotten, or whose slot has been reused, starts afresh. */
#pragma once

#include "prefetch/predictor.h"

enum {
    TRACKED_USES = 1 << 20,
    TRACKED_GUESSES = 1 << 17,
    TRACKED_DETAILS = 1 << 16,
};

enum name_list { LIST_OF_USES, LIST_OF_GUESSES, NAME_LISTS };

/* What outlasts a name's details. */
struct marks {
    bool opened : 1, reopened : 1;
    bool looked_again : 1;       /* by a stat after its first use */
    bool walked : 1;             /* a directory whose entries walks.h has been given */
    bool guessed_as_sibling : 1; /* these three say which predictor a hit is credited to */
    bool guessed_from_history : 1;
    bool guessed_far_in_walk : 1;
    bool in_history : 1; /* whether or not it was guessed in time */
    bool wanted_whole : 1;
    bool read_deep : 1; /* beyond PEEK_SIZE */
    bool listed : 1;    /* a directory whose listing the job has needed */
    bool counted : 1;   /* in the totals; the tracker's own */
};

struct tracked_file {
    handle_t name;
    uint32_t touched;            /* the tracker's own */
    uint32_t places[NAME_LISTS]; /* from 1; 0 if it is not in that list */
    uint64_t size, bytes_read;
    uint64_t guess_max_size;
    uint64_t trial_position; /* where its reader is, while that is on trial (trial.h) */
    uint32_t last_block;     /* of the last miss beyond the head */
    uint16_t opens, misses, opens_at_miss;
    uint16_t waits; /* since it was last warmed */
    uint8_t misses_in_open, guess_extent, rewarms;
    struct marks marks;
    bool awaits_draft : 1, has_draft : 1; /* with either, it is not fetched */
    bool is_on_approval : 1; /* it is being fetched whole, and its close will show if that paid */
    bool guess_is_soon : 1, was_mapped : 1;
    bool is_left_alone : 1, is_reread : 1; /* by the trial; from before its `trial_position` */
    bool is_needed_library : 1;            /* the loader was the first to use it */
    bool is_resident : 1;                  /* a guess has found it in the page cache */
    bool may_have_needs : 1, has_told_needs : 1; /* see libraries.h */
    bool checking : 1, fetching_whole : 1, warming_whole : 1, fetched_head : 1;
};

static inline bool is_used(const struct tracked_file *file)
{
    return file->places[LIST_OF_USES];
}

struct tracker;

/* An empty tracker, to be given to free, or NULL if memory runs out. */
struct tracker *tracker_new(struct index_view index);

/* The entry of a name, made if need be. It is valid until this is called for another name. */
struct tracked_file *tracker_get(struct tracker *tracker, handle_t name);

/* Adds a file to the end of a list. */
void tracker_append(struct tracker *tracker, enum name_list list, struct tracked_file *file);

/* The last place of a list, which is how many names it has ever had. */
uint32_t tracker_count(const struct tracker *tracker, enum name_list list);

/* The name at a place, which may be dead; 0 if that place is forgotten or still to come. */
handle_t tracker_name_at(const struct tracker *tracker, enum name_list list, uint32_t place);

/* The first place in the list of uses that is not forgotten. */
uint32_t tracker_oldest_use(const struct tracker *tracker);

bool tracker_was_opened(const struct tracker *tracker, handle_t name);

/* Whether the job has come back to a file. */
bool tracker_is_reused(const struct tracker *tracker, handle_t name);

/* How much of a file the job has needed. */
enum extent tracker_extent(const struct tracker *tracker, handle_t name, struct file_info info);

struct use_totals {
    uint64_t files; /* that the job has opened; one that was forgotten in between counts twice */
    uint64_t bytes; /* of cache that they would take */
};

struct use_totals tracker_totals(const struct tracker *tracker);
