/* The interface of the predictors of accesses, and a forecast: the queue of one predictor's hints,
 * from when they are made until the job has passed them.
 *
 * A predictor only says what comes next. The forecast decides how far it is trusted. A hint that is
 * acted on takes some credit, and gives that back with a sixth more if it comes true. One that is
 * not acted on costs nothing, and still earns that sixth. So a predictor starts at no risk, gets
 * further ahead as long as it is right, and wastes at most one fetch for six that it has foretold.
 *
 * Nothing here does I/O or reads a clock, and the caller serializes all calls. */
#pragma once

#include "prefetch/renewal.h"
#include "shm/access.h"

struct predictor {
    void *state;
    /* Is shown each access that the job has finished, and told whether its forecast had that.
     * Returns whether it starts afresh, so that its earlier hints are to be dropped. May be NULL.
     */
    bool (*observe)(void *state, const struct access *access, bool was_predicted);
    /* Whether it has a further hint for now. */
    bool (*predict)(void *state, struct access *out);
};

enum {
    FORECAST_LENGTH = 512,
    HINT_PRICE = 6, /* in credit, for each 128 KiB or part of that */
};

struct forecast_hint {
    struct access access;
    bool is_issued;  /* its task has been handed out, and its price paid */
    bool is_renewed; /* the check of its name has been renewed for it */
    bool is_used;
};

/* What forecasts share. Those of one kind of predictor have one account. */
struct account {
    uint32_t credit;
};

/* Set the first two fields, and zero the rest. The four places count all hints ever made. */
struct forecast {
    struct predictor predictor;
    struct account *account;
    uint32_t first;    /* the oldest hint that may still come true */
    uint32_t position; /* the one after the latest that has */
    uint32_t next;     /* the first that has not been offered for fetching */
    uint32_t end;
    uint32_t matches, gains; /* hints that came true; those among them that had been acted on */
    uint32_t pace[2];        /* the matches in this tick, and in the last */
    uint64_t bytes;          /* of the hints that are issued and not yet used */
    struct renewal renewal;
    struct forecast_hint hints[FORECAST_LENGTH];
};

/* Shows it an access that the job has finished. `is_remembered` says that the predictor is to see
 * it too, which is so for one that went to the storage. */
void forecast_observe(struct forecast *forecast, const struct access *access, bool is_remembered);

/* The next hint that may be acted on now, or NULL. The caller passes it to one of the next two. */
const struct access *forecast_peek(struct forecast *forecast);
void forecast_issue(struct forecast *forecast);
void forecast_skip(struct forecast *forecast);

/* The next hint whose check is worth renewing if it has run out, or NULL. */
struct forecast_hint *forecast_next_renewal(struct forecast *forecast);

/* Whether a hint that was acted on covers this read. With a length of 0, it asks about an open. */
bool forecast_covers(const struct forecast *forecast, handle_t name, uint64_t offset,
                     uint64_t length);

/* Whether the job has passed all hints that the predictor has made. */
bool forecast_is_spent(struct forecast *forecast);

/* Drops all hints. With `refunds`, they are not held against the predictor. */
void forecast_clear(struct forecast *forecast, bool refunds);

/* To be called 25 times a second. It keeps the fetches within two such ticks of the job, since
 * pages do not last long when memory is short. */
void forecast_tick(struct forecast *forecast);
