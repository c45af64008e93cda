/* A library with an mmap of its own, as tcmalloc has. */
#include "sys/raw.h"

#include <sys/types.h>

void *mmap64(void *address, size_t length, int protection, int flags, int fd, off_t offset);

void *mmap64(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    long result = SYS(SYS_mmap, address, length, protection, flags, fd, offset);
    return (void *)(result < 0 ? -1 : result);
}
