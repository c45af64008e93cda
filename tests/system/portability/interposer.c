/* A library that stands in front of libc's remove, as I/O tracers do. */
#include <stdio.h>

int remove(const char *path)
{
    return printf("interposed on %s\n", path) < 0;
}
