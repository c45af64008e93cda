/* mmap, and the calls that act on maps. client/mapping.h decides. */
#include "client/mapping.h"
#include "client/maps.h"
#include "client/pending_fds.h"
#include "client/remap.h"
#include "client/scout_confine.h"
#include "client/sharing.h"
#include "preload/wrap.h"

#include <sys/mman.h>

DECLARE(void *, mmap, void *, size_t, int, int, int, off_t);

static void *map(const struct map_call *call, int fd)
{
    return PASS(mmap,
                (call->address, call->length, call->protection, call->flags, fd, call->offset),
                SYS(SYS_mmap, call->address, call->length, call->protection, call->flags, fd,
                    call->offset));
}

/* Allocators and sanitizers map memory before anything else in the process works. */
__attribute__((no_sanitize_thread)) STAND_IN(void *, mmap, void *address, size_t length,
                                             int protection, int flags, int fd, off_t offset)
{
    if (!wrappers_have_started && !fd_table_end)
        return (void *)with_errno(SYS(SYS_mmap, address, length, protection, flags, fd, offset));
    struct map_call call = {address, length, protection, flags, offset, map};
    if (!(flags & (MAP_ANONYMOUS | MAP_SHARED)) && has_joined())
        scout_note_private_map(fd);
    if (!(flags & MAP_ANONYMOUS) && writes_back()) {
        int status = pending_fd_revert(fd);
        if (status < 0)
            return (void *)with_errno(status);
        fd_note_shared(fd);
    }
    struct slot *slot = flags & MAP_ANONYMOUS || !length ? NULL : slot_of(fd);
    return slot ? map_remote(slot, fd, &call) : map_as_it_is(&call, fd);
}
ALIAS(mmap64, mmap);

/* These two wait while maps are being replaced, which would otherwise bring one back. */
WRAPPER(int, munmap, void *address, size_t length)
{
    bool guarded = maps_exist();
    sharing_unmapped(address);
    if (guarded)
        fd_table_enter();
    int status = PASS(munmap, (address, length), SYS(SYS_munmap, address, length));
    if (guarded)
        fd_table_leave();
    return status;
}

WRAPPER(void *, mremap, void *address, size_t length, size_t new_length, int flags, ...)
{
    void *to = flags & ~MREMAP_MAYMOVE ? ARGUMENT_AFTER(flags, void *) : NULL;
    bool guarded = maps_exist();
    if (guarded)
        fd_table_enter();
    void *moved = PASS(mremap, (address, length, new_length, flags, to),
                       SYS(SYS_mremap, address, length, new_length, flags, to));
    if (guarded)
        fd_table_leave();
    return moved;
}

/* Allocators call this all the time, with advice that does not last. */
WRAPPER(int, madvise, void *address, size_t length, int advice)
{
    enum { ADVICE_FREE = 8 }; /* MADV_FREE, which old headers lack */
    if (advice != MADV_DONTNEED && advice != ADVICE_FREE && advice != MADV_WILLNEED && maps_exist())
        remap_note_advice();
    return PASS(madvise, (address, length, advice), SYS(SYS_madvise, address, length, advice));
}

WRAPPER(int, posix_madvise, void *address, size_t length, int advice)
{
    if (maps_exist())
        remap_note_advice();
    return NEXT(posix_madvise)(address, length, advice);
}

WRAPPER(int, mlock, const void *address, size_t length)
{
    remap_note_advice();
    return PASS(mlock, (address, length), SYS(SYS_mlock, address, length));
}

WRAPPER(int, mlockall, int flags)
{
    remap_note_advice();
    return PASS(mlockall, (flags), SYS(SYS_mlockall, flags));
}
