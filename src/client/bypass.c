#include "client/bypass.h"

#include "client/external.h"
#include "client/maps.h"
#include "client/paths.h"
#include "client/revert.h"
#include "client/sharing.h"
#include "sys/path.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

void bypass_begin(void)
{
    if (!attached() || is_vfork_child() || atomic_exchange(&session.is_bypassed, true))
        return;
    become_opaque();
    revert_all(REVERT_ALL, REASON_BYPASSED);
    maps_revert_all();
}

/* "liburing" is looked for anywhere in the path on purpose. Bindings link it statically into
 * modules of many names, and a wrong guess costs only speed. */
void bypass_note_load(const char *file, int flags, bool in_new_namespace)
{
    int saved = errno;
    if (file && (in_new_namespace ||
                 (!(flags & RTLD_NOLOAD) && (flags & RTLD_DEEPBIND || strstr(file, "liburing")))))
        bypass_begin();
    errno = saved;
}

void bypass_note_open(const char *path, int flags)
{
    static const char *const adapters[] = {"/dev/infiniband/", "/dev/hfi", "/dev/cxi", "/dev/kgni",
                                           "/dev/xpmem"};
    if ((flags & O_ACCMODE) == O_RDONLY)
        return;
    for (size_t i = 0; i < sizeof adapters / sizeof *adapters; i++)
        if (strncmp(path, adapters[i], strlen(adapters[i])) == 0)
            become_opaque();
    const char *rest = path_below(path, "/proc");
    if (rest && !path_below(path, "/proc/self") && path_names_descriptor(path)) {
        rest += strspn(rest, "/");
        sharing_opened_descriptor((pid_t)take_decimal(&rest));
    }
}
