#include "registers.h"

#include "step.h"

#include <errno.h>
#include <unistd.h>

static struct {
    bool full;
    int fd;
    FILE *stream;
} registers[REGISTERS];

int register_fd(int reg)
{
    return registers[reg].full ? registers[reg].fd : -1;
}

FILE *register_stream(int reg)
{
    return registers[reg].stream;
}

int register_set(int reg, int fd, FILE *stream)
{
    int saved = errno;
    if (registers[reg].full && registers[reg].fd != fd)
        (void)(registers[reg].stream ? fclose(registers[reg].stream) : close(registers[reg].fd));
    registers[reg].full = fd >= 0;
    registers[reg].fd = fd;
    registers[reg].stream = stream;
    errno = saved;
    return fd;
}

void register_forget(int reg)
{
    registers[reg].full = false;
    registers[reg].stream = NULL;
}

void registers_flush(void)
{
    int saved = errno;
    for (int reg = 0; reg < REGISTERS; reg++)
        if (registers[reg].stream)
            fflush(registers[reg].stream);
    errno = saved;
}
