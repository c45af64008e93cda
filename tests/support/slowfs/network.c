#include "network.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>

enum { NS_PER_US = 1000, NS_PER_S = 1000000000 };

static struct network_model model;
static sem_t slots;
static atomic_ullong served[REQUEST_KINDS], moved[REQUEST_KINDS];
static atomic_uint reads_in_flight, peak_reads;

void network_start(const struct network_model *chosen)
{
    model = *chosen;
    sem_init(&slots, 0, model.slots);
    prctl(PR_SET_TIMERSLACK, NS_PER_US);
}

static long long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (long long)now.tv_sec * NS_PER_S + now.tv_nsec;
}

static long long later(long long a, long long b)
{
    return a > b ? a : b;
}

static long long transfer_ns(size_t bytes, unsigned mbs)
{
    return (long long)bytes * NS_PER_US / mbs;
}

/* Books `bytes` on the link that all streams share; returns when they are through. */
static long long book_link(long long start, size_t bytes)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static long long free_at;

    pthread_mutex_lock(&lock);
    free_at = later(free_at, start) + transfer_ns(bytes, model.link_mbs);
    long long through = free_at;
    pthread_mutex_unlock(&lock);
    return through;
}

static void occupy_slot(size_t bytes)
{
    while (sem_wait(&slots))
        ;
    long long start = now_ns();
    long long stream = start + transfer_ns(bytes, model.stream_mbs);
    long long link = bytes ? book_link(start, bytes) : start;
    long long end = later(stream, link) + (long long)model.rtt_us * NS_PER_US;
    struct timespec until = {.tv_sec = end / NS_PER_S, .tv_nsec = end % NS_PER_S};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        ;
    sem_post(&slots);
}

static void note_read_started(void)
{
    unsigned in_flight = ++reads_in_flight;
    unsigned peak = peak_reads;
    while (in_flight > peak && !atomic_compare_exchange_weak(&peak_reads, &peak, in_flight))
        ;
}

void network_round_trip(enum request kind, size_t bytes)
{
    served[kind]++;
    moved[kind] += bytes;
    if (kind == READ)
        note_read_started();
    occupy_slot(bytes);
    if (kind == READ)
        reads_in_flight--;
}

const char *network_request_name(enum request kind)
{
    static const char *const names[REQUEST_KINDS] = {
        [LOOKUP] = "lookup", [OPEN] = "open",     [READ] = "read", [LIST] = "list",
        [WRITE] = "write",   [CHANGE] = "change", [LOCK] = "lock", [CLOSE] = "close",
    };
    return names[kind];
}

void network_describe(char *text, size_t size)
{
    text[0] = '\0';
    FILE *out = fmemopen(text, size, "w");
    if (!out)
        return;
    for (enum request kind = 0; kind < REQUEST_KINDS; kind++)
        fprintf(out, "%s=%llu ", network_request_name(kind), atomic_load(&served[kind]));
    fprintf(out, "read_bytes=%llu write_bytes=%llu peak_reads=%u", atomic_load(&moved[READ]),
            atomic_load(&moved[WRITE]), atomic_load(&peak_reads));
    fclose(out);
}
