#include "cluster/room.h"

#include "cluster/gpus.h"
#include "job/child.h"
#include "node/kernel.h"
#include "node/memory.h"
#include "sys/numbers.h"
#include "util/json.h"

#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { LOCK_TIMEOUT = 10 * SECOND, LOCK_INTERVAL = 5 * MILLISECOND };

enum {
    END_INTERVAL = 50 * MILLISECOND, /* between looks at whether a job has ended */
    /* Between measurements, which also show the end of other work. It doubles. */
    LEAST_INTERVAL = SECOND,
    MOST_INTERVAL = 16 * SECOND,
    STAGGER = 100 * MILLISECOND,
};

static int64_t count_cpus(void)
{
    cpu_set_t set;
    AUTO_MOUNTS struct mounts *mounts = NULL;
    int64_t count = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set)
                                                                : sysconf(_SC_NPROCESSORS_ONLN);
    double quota =
        mounts_read(NULL, &mounts) == 0 ? cgroup_cpu_limit(mounts, "/proc/self/cgroup").value : 0;
    return quota > 0 && quota < (double)count ? (int64_t)ceil(quota) : count;
}

static uint64_t less(uint64_t amount, uint64_t taken)
{
    return amount - min_u64(amount, taken);
}

uint64_t room_most_memory(uint64_t limit, uint64_t available, uint64_t held)
{
    return min_u64(limit - limit / 100, max_u64(limit - limit / 10, available + held));
}

/* The kernel takes memory that is reserved, and has not been touched yet, for available. */
static void read_memory(const struct load *load, struct room *out)
{
    char text[4096];
    struct memory_gauge gauge;
    memory_gauge_init(&gauge);
    gauge.is_strict = false; /* that only matters to a fork */
    (void)kernel_read(text, sizeof text, "/proc/meminfo");
    uint64_t available = memory_left(&gauge);
    uint64_t held = (kernel_number(text, "AnonPages") + kernel_number(text, "Shmem")) * KIB;
    out->memory = room_most_memory(memory_limit(), available, held);
    out->free_memory =
        min_u64(less(available, load->untouched), less(out->memory, load->reserved.memory));
}

/* Returns 0 or a negative errno. `free_gpus` gets the set of them. */
static int read_room(int64_t other_cpus, struct gpus gpus, struct room *out, uint64_t *free_gpus,
                     struct error *error)
{
    struct load load;
    int code = load_read(&load);
    *free_gpus = gpus.usable & ~gpus.busy & ~load.reserved.gpus;
    *out = (struct room){
        .cpus = count_cpus(),
        .other_cpus = other_cpus,
        .gpus = (uint64_t)__builtin_popcountll(gpus.usable),
        .free_gpus = (uint64_t)__builtin_popcountll(*free_gpus),
        .youngest_job = load.youngest,
    };
    out->free_cpus = out->cpus - other_cpus - (int64_t)load.reserved.cpus;
    read_memory(&load, out);
    return code ? error_set(error, code, "cannot read /proc: %s", strerror(-code)) : 0;
}

int64_t room_cpus_taken(double load, int64_t cpus)
{
    return (int64_t)fmax(0, ceil(load - fmax(0.5, (double)cpus / 20)));
}

int room_measure(bool with_gpus, struct room *out, struct error *error)
{
    struct gpus gpus = {0};
    uint64_t free_gpus = 0;
    int code = with_gpus ? gpus_read(&gpus, error) : 0;
    return code ? code
                : read_room(room_cpus_taken(load_unreserved_cpus(), count_cpus()), gpus, out,
                            &free_gpus, error);
}

static bool is_readable_within(int fd, usec_t time)
{
    struct timespec timeout = usec_to_timespec(time);
    return ppoll(&(struct pollfd){fd, POLLIN, 0}, 1, &timeout, NULL) != 0;
}

/* Many may wait for one job to end. Each then pauses for a random time that grows with their
 * number, so that most find the room taken here, and do not all log in to find that out. */
int room_await(const struct needs *needs, usec_t timeout, int cancel, struct room *out,
               struct error *error)
{
    const usec_t deadline = time_now() + timeout;
    prctl(PR_SET_NAME, WATCHER_NAME);
    for (usec_t interval = LEAST_INTERVAL;; interval = min_u64(2 * interval, MOST_INTERVAL)) {
        struct load load;
        (void)load_read(&load);
        int code = room_measure(need_or(needs->gpus, 0), out, error);
        if (code || room_fits_now(out, needs) || !time_until(deadline))
            return code;
        const usec_t next = min_u64(deadline, time_now() + interval);
        while (time_until(next) && !load_has_lost_job(&load))
            if (is_readable_within(cancel, END_INTERVAL))
                return 0;
        if (!load_has_lost_job(&load))
            continue;
        interval = LEAST_INTERVAL / 2;
        (void)load_read(&load);
        usec_t random = hash_mix(time_now(), (uint64_t)getpid());
        if (is_readable_within(cancel, random % (STAGGER * less(load.watchers, 1) + 1)))
            return 0;
    }
}

/* Every user can lock this directory, and it is never shared between hosts. A holder that is
 * stopped must not keep all jobs off the host, so after a while we go on without the lock. */
static int lock_host(void)
{
    int fd = open("/dev/shm", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    usec_t deadline = time_now() + LOCK_TIMEOUT;
    while (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK &&
           time_until(deadline))
        usleep(LOCK_INTERVAL);
    return fd;
}

int room_reserve(const struct admission *admission, struct reservation *out, struct room *room,
                 struct error *error)
{
    const struct needs *needs = &admission->needs;
    struct gpus gpus = {0};
    uint64_t free_gpus = 0;
    int code = need_or(needs->gpus, 0) ? gpus_read(&gpus, error) : 0;
    if (code)
        return code;
    AUTO_CLOSE __attribute__((unused)) int lock = lock_host();
    if ((code = read_room(admission->other_cpus, gpus, room, &free_gpus, error)))
        return code;
    if (!room_fits_now(room, needs) || room->free_cpus < admission->least_free_cpus)
        return -EBUSY;
    *out = (struct reservation){need_or(needs->cpus, 1), need_or(needs->memory, 0),
                                gpus_first(free_gpus, need_or(needs->gpus, 0))};
    rename_process(reservation_title(*out).text);
    prctl(PR_SET_NAME, RESERVATION_NAME);
    return 0;
}

static bool is_enough(const struct needs *needs, int64_t cpus, uint64_t memory, uint64_t gpus)
{
    return (needs->cpus == NEED_UNSTATED || cpus >= (int64_t)needs->cpus) &&
           memory >= need_or(needs->memory, 0) && gpus >= need_or(needs->gpus, 0);
}

bool room_fits_now(const struct room *room, const struct needs *needs)
{
    return is_enough(needs, room->free_cpus, room->free_memory, room->free_gpus);
}

bool room_fits_ever(const struct room *room, const struct needs *needs)
{
    return is_enough(needs, room->cpus, room->memory, room->gpus);
}

json_t *room_json(const struct room *room)
{
    return json_pack("{sI sI sI sI sI sI sI sI}", "cpus", (json_int_t)room->cpus, "free_cpus",
                     (json_int_t)room->free_cpus, "other_cpus", (json_int_t)room->other_cpus,
                     "memory", (json_int_t)room->memory, "free_memory",
                     (json_int_t)room->free_memory, "gpus", (json_int_t)room->gpus, "free_gpus",
                     (json_int_t)room->free_gpus, "youngest_job", (json_int_t)room->youngest_job);
}

struct room room_parse(const json_t *json)
{
    return (struct room){
        .cpus = json_get_integer(json, "cpus"),
        .free_cpus = json_get_integer(json, "free_cpus"),
        .other_cpus = json_get_integer(json, "other_cpus"),
        .memory = (uint64_t)json_get_integer(json, "memory"),
        .free_memory = (uint64_t)json_get_integer(json, "free_memory"),
        .gpus = (uint64_t)json_get_integer(json, "gpus"),
        .free_gpus = (uint64_t)json_get_integer(json, "free_gpus"),
        .youngest_job = (usec_t)json_get_integer(json, "youngest_job"),
    };
}
