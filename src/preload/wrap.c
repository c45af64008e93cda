#include "preload/wrap.h"

#include <dlfcn.h>

extern struct next __start_hither_next[] __attribute__((visibility("hidden")));
extern struct next __stop_hither_next[] __attribute__((visibility("hidden")));

NEXT_SLOT(pthread_testcancel, NULL);

any_function *next_function(struct next *next)
{
    if (!next->function) {
        int saved = errno;
        union {
            void *object;
            any_function *function;
        } found = {next->version ? dlvsym(RTLD_NEXT, next->name, next->version) : NULL};
        if (!found.object)
            found.object = dlsym(RTLD_NEXT, next->name);
        next->function = found.function;
        errno = saved;
    }
    return next->function;
}

void next_find_all(void)
{
    for (struct next *next = __start_hither_next; next != __stop_hither_next; next++)
        (void)next_function(next);
    /* Old and new glibc each lack some. The first call reports that, and the second frees the text.
     */
    (void)dlerror();
    (void)dlerror();
}

void cancellation_point(void)
{
    any_function *test = next_pthread_testcancel.function;
    if (test)
        test();
}
