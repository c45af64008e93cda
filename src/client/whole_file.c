#include "client/whole_file.h"

#include "sys/numbers.h"

#include <sys/mman.h>

struct whole_file whole_file_read(int fd)
{
    struct whole_file file = {.room = 64 * KIB};
    long address =
        SYS(SYS_mmap, NULL, file.room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long got; address >= 0;) {
        file.text = (char *)address;
        got = SYS(SYS_read, fd, file.text + file.length, file.room - file.length);
        if (got == 0)
            return file;
        if (got < 0)
            break;
        file.length += (size_t)got;
        if (file.length == file.room &&
            (address = SYS(SYS_mremap, address, file.room, 2 * file.room, MREMAP_MAYMOVE)) >= 0)
            file.room *= 2;
    }
    whole_file_free(&file);
    return (struct whole_file){0};
}

void whole_file_free(const struct whole_file *file)
{
    if (file->text)
        (void)SYS(SYS_munmap, file->text, file->room);
}
