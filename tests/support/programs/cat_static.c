/* cat_static FILE: copies the file to stdout, out of any preloaded library's sight. */
#include "program.h"

#include <fcntl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    int fd = (int)MUST(open(argv[1], O_RDONLY));

    static char data[1 << 16];
    size_t got;
    while ((got = (size_t)MUST(read(fd, data, sizeof data))))
        EXPECT(fwrite(data, 1, got, stdout) == got);
    return fflush(stdout) != 0;
}
