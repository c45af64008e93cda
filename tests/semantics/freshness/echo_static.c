/* echo_static [FILE]: passes each byte of its input on. Before that, it writes "new" into FILE. */
#include <fcntl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    for (char byte; read(STDIN_FILENO, &byte, 1) == 1;) {
        int fd = argc > 1 ? open(argv[1], O_WRONLY) : -1;
        if (fd >= 0 && (write(fd, "new", 3) != 3 || close(fd) < 0))
            return 1;
        if (write(STDOUT_FILENO, &byte, 1) != 1)
            return 1;
    }
    return 0;
}
