#include "archive/zip_name.h"

#include "shm/shm.h"
#include "util/files.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Of a local header. */
enum { FLAGS_AT = 6, METHOD_AT = 8, NAME_LENGTH_AT = 26, EXTRA_LENGTH_AT = 28, NAME_AT = 30 };
enum { UTF8_FLAG = 0x800, METHOD_STORED = 0 };

/* Room for a name, the extra fields and a link's target. */
enum { REACH = 3 * PATH_MAX };

static size_t number_at(const unsigned char *bytes)
{
    return bytes[0] | (size_t)bytes[1] << 8U;
}

static void copy_name(const unsigned char *name, size_t length, char out[static PATH_MAX])
{
    if (length < PATH_MAX)
        *(char *)mempcpy(out, name, length) = '\0';
}

/* A path with backslashes and no slash is from Windows, as libarchive takes it too. */
static void turn_backslashes(char *path)
{
    for (char *at = strchr(path, '/') ? NULL : path; at && (at = strchr(at, '\\'));)
        *at = '/';
}

int zip_names_before(int fd, uint64_t end, bool is_link, struct zip_names *out)
{
    unsigned char bytes[REACH];
    *out->path = *out->target = '\0';
    size_t size = min_u64(end, REACH);
    ssize_t got = lseek(fd, (off_t)(end - size), SEEK_SET) < 0 ? -1 : read_fully(fd, bytes, size);
    if (got < 0)
        return -errno;
    for (size_t back = NAME_AT; (size_t)got == size && back <= size; back++) {
        const unsigned char *header = bytes + size - back;
        size_t length = number_at(header + NAME_LENGTH_AT);
        size_t whole = NAME_AT + length + number_at(header + EXTRA_LENGTH_AT);
        if (memcmp(header, "PK\3\4", 4) != 0 || (is_link ? whole > back : whole != back))
            continue;
        if (!(number_at(header + FLAGS_AT) & UTF8_FLAG))
            break;
        copy_name(header + NAME_AT, length, out->path);
        turn_backslashes(out->path);
        if (number_at(header + METHOD_AT) == METHOD_STORED)
            copy_name(header + whole, back - whole, out->target);
        break;
    }
    return 0;
}
