#include "client/bypass.h"

#include "client/external.h"
#include "client/maps.h"
#include "client/paths.h"
#include "client/revert.h"
#include "preload/wrap.h"
#include "sys/path.h"

#include <dlfcn.h>
#include <string.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

void bypass_begin(void)
{
    if (!attached() || is_vfork_child() || atomic_exchange(&session.is_bypassed, true))
        return;
    become_opaque();
    revert_all(LEAVING_ALL);
    maps_revert_all();
}

/* Whether such a library passes its calls on to this one cannot be told. An allocator that has only
 * an mmap of its own, as tcmalloc has, needs no more than that each copy counts as mapped. */
void bypass_find(void)
{
    static const char *const maps[] = {"mmap", "mmap64"};
    static const char *const others[] = {
        "open",   "open64", "openat", "openat64", "fopen", "fopen64", "read",   "pread", "write",
        "pwrite", "close",  "fcntl",  "fcntl64",  "flock", "rename",  "unlink", "recv",  "poll"};
    session.maps_unseen = any_symbol_before_us(maps, LENGTH(maps));
    if (any_symbol_before_us(others, LENGTH(others)) || symbol_after_us("io_uring_setup", true))
        bypass_begin();
}

void bypass_note_open(const char *path, int flags)
{
    static const char *const adapters[] = {"/dev/infiniband/", "/dev/hfi", "/dev/cxi", "/dev/kgni",
                                           "/dev/xpmem"};
    if ((flags & O_ACCMODE) == O_RDONLY)
        return;
    for (size_t i = 0; i < LENGTH(adapters); i++)
        if (strncmp(path, adapters[i], strlen(adapters[i])) == 0)
            become_opaque();
    /* That is how UCX shares memory that has no name. */
    if (path_below(path, "/proc") && !path_below(path, "/proc/self") && path_names_descriptor(path))
        become_opaque();
}

/* dlopen searches by the library that calls it, so these wrappers can have no frame. */
static void *no_loader(void)
{
    return NULL;
}

NEXT_SLOT(dlopen);
NEXT_SLOT(dlmopen);

BEFORE(dlopen, const char *file, int flags)
{
    int saved = errno;
    if (file && !(flags & RTLD_NOLOAD) && (flags & RTLD_DEEPBIND || strstr(file, "liburing")))
        bypass_begin();
    errno = saved;
    any_function *next = next_anywhere(&next_dlopen, "dlopen");
    return next ? next : (any_function *)no_loader;
}

BEFORE(dlmopen, long list, const char *file, int flags)
{
    int saved = errno;
    if (file && (list != LM_ID_BASE || flags & RTLD_DEEPBIND))
        bypass_begin();
    errno = saved;
    any_function *next = next_anywhere(&next_dlmopen, "dlmopen");
    return next ? next : (any_function *)no_loader;
}
