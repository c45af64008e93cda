/* The helper's threads. They ask for work under one lock, and start one another as long as there is
 * more, so a job that needs no help costs no thread. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* Called with the lock held. Takes one piece of work and does it between crew_set_out and
 * crew_return, or returns false at once. `buffer` is the thread's own. */
typedef bool crew_work(void *context, void *buffer);

struct crew {
    pthread_mutex_t lock;
    pthread_cond_t wanted;
    crew_work *work;
    void *context;
    size_t buffer_size;
    unsigned max, threads, idle, working;
    bool called; /* a thread is on its way to look for work */
};

void crew_init(struct crew *crew, unsigned max, size_t buffer_size, crew_work *work, void *context);

/* With the lock held: there may be work. */
void crew_call(struct crew *crew);

/* Lets go of the lock, and takes it again. */
void crew_set_out(struct crew *crew);
void crew_return(struct crew *crew);
