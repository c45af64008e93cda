/* The library's constructor and destructor, and the loading of other libraries. */
#include "client/bypass.h"
#include "client/lifecycle.h"
#include "client/loaded.h"
#include "client/write_back.h"
#include "preload/hand_over.h"
#include "preload/wrap.h"
#include "preload/wrap_print.h"

#include <dlfcn.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* What pthread_atfork calls. Older glibc has pthread_atfork only in libpthread. */
int __register_atfork(void (*before)(void), void (*parent)(void), void (*child)(void), void *owner);

/* The program, or a library ahead of this one, may define functions that we wrap. Whether those
 * pass their calls on to us cannot be told. If it has only an mmap of its own, as tcmalloc has, it
 * is enough that each copy counts as mapped. */
static void start_session(void)
{
    static const char *const maps[] = {"mmap", "mmap64"};
    static const char *const others[] = {
        "open",   "open64", "openat", "openat64", "fopen", "fopen64", "read",   "pread", "write",
        "pwrite", "close",  "fcntl",  "fcntl64",  "flock", "rename",  "unlink", "recv",  "poll"};
    (void)__register_atfork(lifecycle_fork_begin, lifecycle_in_parent, lifecycle_in_child, NULL);
    session.maps_unseen = any_symbol_before_us(maps, LENGTH(maps));
    lifecycle_start(any_symbol_before_us(others, LENGTH(others)) ||
                    symbol_after_us("io_uring_setup", true));
}

/* glibc passes the arguments of main to a constructor too. */
__attribute__((constructor)) static void start(int count, char **arguments)
{
    (void)count;
    int saved = errno;
    wrappers_start();
    if (attached())
        start_session();
    loaded_start();
    const struct launcher *launcher = launcher_of_self(arguments);
    if (launcher)
        lifecycle_start_launcher(launcher, is_to_be_followed(launcher));
    hand_over_launcher(launcher, arguments);
    errno = saved;
}

__attribute__((destructor)) static void end(void)
{
    (void)will_flush_all();
    lifecycle_end();
}

/* The `hither` command calls this if it finds itself inside a job. */
STAND_IN(void, hither_detach, void)
{
    lifecycle_detach();
}

/* Stands in for dlopen where older glibc has not loaded libdl. */
static void *no_loader(void)
{
    return NULL;
}

/* dlopen searches the paths of the library that calls it, so these wrappers can leave no frame. */
NEXT_SLOT(dlopen);
NEXT_SLOT(dlmopen);

BEFORE(dlopen, const char *file, int flags)
{
    bypass_note_load(file, flags, false);
    write_back_before_load();
    loaded_note_request(file, flags);
    any_function *next = NEXT_ANYWHERE(dlopen);
    return next ? next : (any_function *)no_loader;
}

BEFORE(dlmopen, long list, const char *file, int flags)
{
    bypass_note_load(file, flags, list != LM_ID_BASE);
    write_back_before_load();
    loaded_note_request(file, flags);
    any_function *next = NEXT_ANYWHERE(dlmopen);
    return next ? next : (any_function *)no_loader;
}
