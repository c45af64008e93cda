/* The helper's threads. They ask for work under one lock, and start one another as long as there is
 * more, so a job that needs no help costs no thread. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* Called with the lock held. Takes one piece of work and does it between workers_unlock and
 * workers_relock, or returns false at once. `buffer` is the thread's own. */
typedef bool workers_job(void *context, void *buffer);

struct workers {
    pthread_mutex_t lock;
    pthread_cond_t wanted;
    workers_job *work;
    void *context;
    size_t buffer_size;
    unsigned max, threads, idle, working;
    bool called; /* a thread is on its way to look for work */
};

void workers_init(struct workers *workers, unsigned max, size_t buffer_size, workers_job *work,
                  void *context);

/* With the lock held: there may be work. */
void workers_wake(struct workers *workers);

/* Lets go of the lock, and takes it again. */
void workers_unlock(struct workers *workers);
void workers_relock(struct workers *workers);
