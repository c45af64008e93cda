/* links_static FOLDER: prints where its links lead, out of any preloaded library's sight. */
#include "program.h"

#include <dirent.h>
#include <limits.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    DIR *folder = opendir(argv[1]);
    EXPECT(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char target[PATH_MAX];
        ssize_t length = readlinkat(dirfd(folder), entry->d_name, target, sizeof target);
        if (length > 0)
            printf("%.*s\n", (int)length, target);
    }
    return closedir(folder) != 0 || fflush(stdout) != 0;
}
