/* stamp_static FILE TEXT: overwrites the file's start, out of any preloaded library's sight. */
#include "programs/program.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    EXPECT(argc == 3);
    int fd = (int)MUST(open(argv[1], O_WRONLY));
    MUST(write(fd, argv[2], strlen(argv[2])));
    return close(fd) != 0;
}
