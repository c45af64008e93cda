/* links_static DIR: prints where its links lead, out of any preloaded library's sight. */
#include "program.h"

#include <dirent.h>
#include <limits.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    DIR *dir = opendir(argv[1]);
    EXPECT(dir);
    for (const struct dirent *entry; (entry = readdir(dir));) {
        char target[PATH_MAX];
        ssize_t length = readlinkat(dirfd(dir), entry->d_name, target, sizeof target);
        if (length > 0)
            printf("%.*s\n", (int)length, target);
    }
    return closedir(dir) != 0 || fflush(stdout) != 0;
}
