/* A workstation's room: the CPUs, memory and GPUs that it has, and how much of each is free. */
#pragma once

#include "cluster/cluster.h"
#include "node/load.h"

struct room {
    int64_t cpus, free_cpus;      /* fewer than 0 are free on a host that is overfilled */
    int64_t other_cpus;           /* those that are in use without a reservation */
    uint64_t memory, free_memory; /* the first is the most that could ever be free */
    uint64_t gpus, free_gpus;     /* counts, which are 0 unless they were asked for */
    usec_t youngest_job;          /* its age, or 0 if no job holds a reservation */
};

/* Measures this host, which takes a moment. Returns 0 or a negative errno. */
int room_measure(bool with_gpus, struct room *out, struct error *error);

/* The same once the host has room for `needs`, after `timeout`, or when `cancel` is readable. */
int room_await(const struct needs *needs, usec_t timeout, int cancel, struct room *out,
               struct error *error);

/* What a job asks of the host that it is sent to. */
struct admission {
    struct needs needs;
    int64_t least_free_cpus; /* what the choice of this host counted on */
    int64_t other_cpus;      /* as they were just measured */
};

/* Reserves room for a job for as long as this process lives, and so replaces the strings of argv.
 * Returns 0; -EBUSY if the room is not there, and then `room` says what is; or another negative
 * errno. Of the processes that call this at once, each sees what the earlier ones have reserved. */
int room_reserve(const struct admission *admission, struct reservation *out, struct room *room,
                 struct error *error);

/* Whether a host has what a job has asked for: free now, or at all. */
bool room_fits_now(const struct room *room, const struct needs *needs);
bool room_fits_ever(const struct room *room, const struct needs *needs);

/* The memory that would be available if processes gave up all that they have `held`. The kernel
 * keeps the rest. Drivers may hold some for a job, so it is nine tenths of the limit at least. */
uint64_t room_most_memory(uint64_t limit, uint64_t available, uint64_t held);

/* How many whole CPUs a load takes of a host's. A desktop's small load takes none. */
int64_t room_cpus_taken(double load, int64_t cpus);

json_t *room_json(const struct room *room);
struct room room_parse(const json_t *json);
