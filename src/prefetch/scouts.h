/* The helper's part in scouts, which client/scouting.h describes. It makes their segment, reads
 * each channel as a predictor (forecast.h), says how much memory they may take, and ends them.
 *
 * A scout is ended when the job has passed its last hint, when its thread gives it up, when it has
 * been of no use for two seconds, and when memory gets short. Only the helper's main thread calls
 * these, without the engine's lock. */
#pragma once

#include "fetch/engine.h"
#include "node/memory.h"
#include "prefetch/lookahead.h"

/* The helper's view of one channel. It is under the engine's lock. */
struct scout_reader {
    struct scout_channel *channel;
    struct index_view index;
    struct forecast *forecast;
    uint32_t serial; /* 0 while there is no scout to read */
    uint32_t gains, matches_at_gain;
    usec_t last_gain;
};

/* Set the first four fields, and zero the rest. */
struct scout_watch {
    struct engine *engine;
    struct lookahead *lookahead;
    struct index_view index;
    uint64_t memory; /* the job's limit */

    struct scouts *scouts; /* NULL until the job has asked */
    uint32_t requests;
    struct memory_gauge gauge;
    usec_t next_look;  /* at the memory */
    bool is_short;     /* of memory, at the last look */
    unsigned running;  /* the channels in use */
    bool awaits_hints; /* some scout has yet to post one */
    struct scout_reader readers[SCOUT_CHANNELS];
};

/* To be called every few milliseconds while `running` is not 0, and after any event. */
void scout_watch_tick(struct scout_watch *watch, usec_t now);

/* Ends all scouts, and allows no more. */
void scout_watch_stop(struct scout_watch *watch);
