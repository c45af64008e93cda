#include "client/whole_file.h"

#include "sys/numbers.h"
#include "sys/pages.h"

struct whole_file whole_file_read(int fd)
{
    struct whole_file file = {0};
    for (long got = 0; got >= 0; file.length += (size_t)got) {
        if (file.length == file.room) {
            size_t room = max_u64(2 * file.room, 64 * KIB);
            char *text = pages_resize(file.text, file.room, room);
            if (!text)
                break;
            file = (struct whole_file){text, file.length, room};
        }
        if ((got = SYS(SYS_read, fd, file.text + file.length, file.room - file.length)) == 0)
            return file;
    }
    whole_file_free(&file);
    return (struct whole_file){0};
}

void whole_file_free(const struct whole_file *file)
{
    pages_free(file->text, file->room);
}
