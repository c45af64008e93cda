#include "fetch/workers.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { STACK_SIZE = 512 * 1024 };

void workers_init(struct workers *workers, unsigned max, size_t buffer_size, workers_job *work,
                  void *context)
{
    *workers = (struct workers){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .wanted = PTHREAD_COND_INITIALIZER,
                                .work = work,
                                .context = context,
                                .buffer_size = buffer_size,
                                .max = max};
}

static void *serve(void *argument)
{
    struct workers *workers = argument;
    void *buffer = mmap(NULL, workers->buffer_size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_mutex_lock(&workers->lock);
    workers->called = false;
    while (buffer != MAP_FAILED) {
        if (workers->work(workers->context, buffer))
            continue;
        workers->idle++;
        while (!workers->called)
            pthread_cond_wait(&workers->wanted, &workers->lock);
        workers->called = false;
        workers->idle--;
    }
    workers->max = --workers->threads;
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

static bool start_thread(struct workers *workers)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    bool started = pthread_create(&thread, &attributes, serve, workers) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

void workers_wake(struct workers *workers)
{
    if (workers->called)
        return;
    if (workers->idle) {
        workers->called = true;
        pthread_cond_signal(&workers->wanted);
    } else if (workers->threads < workers->max && start_thread(workers)) {
        workers->called = true;
        workers->threads++;
    }
}

void workers_unlock(struct workers *workers)
{
    workers->working++;
    workers_wake(workers);
    pthread_mutex_unlock(&workers->lock);
}

void workers_relock(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->working--;
}
