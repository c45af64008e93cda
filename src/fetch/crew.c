#include "fetch/crew.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { STACK_SIZE = 512 * 1024 };

void crew_init(struct crew *crew, unsigned max, size_t buffer_size, crew_work *work, void *context)
{
    *crew = (struct crew){.lock = PTHREAD_MUTEX_INITIALIZER,
                          .wanted = PTHREAD_COND_INITIALIZER,
                          .work = work,
                          .context = context,
                          .buffer_size = buffer_size,
                          .max = max};
}

static void *serve(void *argument)
{
    struct crew *crew = argument;
    void *buffer =
        mmap(NULL, crew->buffer_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_mutex_lock(&crew->lock);
    crew->called = false;
    while (buffer != MAP_FAILED) {
        if (crew->work(crew->context, buffer))
            continue;
        crew->idle++;
        while (!crew->called)
            pthread_cond_wait(&crew->wanted, &crew->lock);
        crew->called = false;
        crew->idle--;
    }
    crew->max = --crew->threads;
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

static bool start_thread(struct crew *crew)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    bool started = pthread_create(&thread, &attributes, serve, crew) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

void crew_call(struct crew *crew)
{
    if (crew->called)
        return;
    if (crew->idle) {
        crew->called = true;
        pthread_cond_signal(&crew->wanted);
    } else if (crew->threads < crew->max && start_thread(crew)) {
        crew->called = true;
        crew->threads++;
    }
}

void crew_set_out(struct crew *crew)
{
    crew->working++;
    crew_call(crew);
    pthread_mutex_unlock(&crew->lock);
}

void crew_return(struct crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    crew->working--;
}
