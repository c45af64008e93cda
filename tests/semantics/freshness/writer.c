/* A library that writes a file behind hither's back. Preloaded, it also stands in front of libc's
 * pwrite, which is how hither can know of it. */
#include "sys/raw.h"

#include <unistd.h>

void put(const char *path);

ssize_t pwrite(int fd, const void *data, size_t size, off_t offset)
{
    return SYS(SYS_pwrite64, fd, data, size, offset);
}

void put(const char *path)
{
    int fd = sys_open(path, O_WRONLY);
    (void)SYS(SYS_write, fd, "new", 3);
    sys_close(fd);
}
