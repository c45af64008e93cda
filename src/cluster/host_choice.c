#include "cluster/host_choice.h"

#include "sys/numbers.h"

#include <math.h>

/* A host must hold this much more of the data than another to be waited for. */
static const double worthwhile_share = 0.1;

/* No wait is shorter than this, since the hosts have to be asked again. */
enum { LEAST_WAIT = SECOND };

static double fetch_seconds(const struct host *host, const struct host_request *request)
{
    return (1 - host->held) * request->fetch_seconds;
}

/* The seconds that a job loses if it starts on a host now. A job that has not asked for CPUs may
 * start where none is free, and then loses more the more tasks share each of them. */
static double cost(const struct host *host, const struct host_request *request)
{
    const struct room *room = &host->room;
    double crowding = (double)(room->cpus - room->free_cpus) / fmax(1, (double)room->cpus);
    double delay = usec_to_seconds(request->has_wait ? request->wait : MINUTE);
    return fetch_seconds(host, request) + (room->free_cpus < 1 ? delay * crowding : 0);
}

static bool is_better(const struct host *a, const struct host *b,
                      const struct host_request *request)
{
    const double leads[] = {
        b->has_other_dir - a->has_other_dir,
        cost(b, request) - cost(a, request),
        a->held - b->held,
        a->owned - b->owned,
        (double)a->originals - (double)b->originals,
        (double)(a->room.free_cpus - b->room.free_cpus),
    };
    for (size_t i = 0; i < sizeof leads / sizeof *leads; i++)
        if (fabs(leads[i]) > 1e-9)
            return leads[i] > 0;
    return false;
}

/* For how much longer a busy host is a better bet than one that is `ready`. Nobody says how long a
 * job will run, so the guess is as long again as it has run, or as we have waited. A wait thus ends
 * once it has taken as long as the fetching that it was to save. */
static usec_t patience_for(const struct host *busy, const struct host *ready,
                           const struct host_request *request)
{
    if (busy->held < ready->held + worthwhile_share || busy->has_other_dir > ready->has_other_dir)
        return 0;
    if (request->has_wait)
        return request->wait - min_u64(request->wait, request->waited);
    usec_t saving = usec_from_seconds(fetch_seconds(ready, request) - fetch_seconds(busy, request));
    usec_t expected = max_u64(request->waited, busy->room.youngest_job);
    return saving > max_u64(expected, LEAST_WAIT) ? saving - expected : 0;
}

static bool could_take(const struct host *host, const struct host_request *request)
{
    return !*host->problem && room_fits_ever(&host->room, &request->needs);
}

struct host_choice host_choose(const struct host *hosts, size_t count,
                               const struct host_request *request)
{
    struct host_choice choice = {.action = CHOICE_NONE};
    const struct host *ready = NULL;
    for (const struct host *host = hosts; host < hosts + count; host++) {
        if (!could_take(host, request))
            continue;
        choice.action = CHOICE_AWAIT_ROOM;
        if (room_fits_now(&host->room, &request->needs) &&
            (!ready || is_better(host, ready, request)))
            ready = host;
    }
    if (!ready)
        return choice;
    choice = (struct host_choice){CHOICE_RUN, ready, 0};
    for (const struct host *host = hosts; host < hosts + count; host++) {
        bool is_busy = could_take(host, request) && !room_fits_now(&host->room, &request->needs);
        usec_t patience = is_busy ? patience_for(host, ready, request) : 0;
        if (patience > choice.patience)
            choice = (struct host_choice){CHOICE_AWAIT_DATA, host, patience};
    }
    return choice;
}
