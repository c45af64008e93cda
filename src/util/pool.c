#include "util/pool.h"

#include <pthread.h>
#include <stdatomic.h>

enum { MOST_THREADS = 64, STACK_SIZE = 512 * 1024 };

struct pool {
    _Atomic size_t next;
    size_t count;
    void (*work)(void *context, size_t index);
    void *context;
};

static void *drain(void *argument)
{
    struct pool *pool = argument;
    for (size_t index; (index = pool->next++) < pool->count;)
        pool->work(pool->context, index);
    return NULL;
}

void pool_run(size_t count, unsigned threads, void (*work)(void *context, size_t index),
              void *context)
{
    struct pool pool = {0, count, work, context};
    pthread_t helpers[MOST_THREADS];
    pthread_attr_t attributes;
    unsigned started = 0;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    while (started + 1 < threads && started < MOST_THREADS && pool.next + 1 < count &&
           started + 1 < count && pthread_create(&helpers[started], &attributes, drain, &pool) == 0)
        started++;
    drain(&pool);
    while (started)
        pthread_join(helpers[--started], NULL);
    pthread_attr_destroy(&attributes);
}
