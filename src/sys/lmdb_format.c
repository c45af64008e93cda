#include "sys/lmdb_format.h"

#include <stdint.h>
#include <string.h>

bool lmdb_is_header(const unsigned char head[static LMDB_HEADER_SIZE])
{
    const uint32_t magic = 0xBEEFC0DE;
    return memcmp(head + LMDB_HEADER_SIZE - sizeof magic, &magic, sizeof magic) == 0;
}

/* Copies `path` with `ending` in place of its part from `cut` on, if that fits. */
static bool respell(const char *path, const char *cut, const char *ending,
                    char out[static SHORT_PATH_MAX])
{
    size_t length = (size_t)(cut - path);
    if (length + strlen(ending) >= SHORT_PATH_MAX)
        return false;
    memcpy(out, path, length);
    memcpy(out + length, ending, strlen(ending) + 1);
    return true;
}

bool lmdb_database_of(const char *path, char out[static SHORT_PATH_MAX])
{
    const char *name = path_last_name(path);
    const char *suffix = strrchr(name, '-');
    if (strcmp(name, "lock.mdb") == 0)
        return respell(path, name, "data.mdb", out);
    return suffix && strcmp(suffix, "-lock") == 0 && respell(path, suffix, "", out);
}

bool lmdb_lock_file_of(const char *path, char out[static SHORT_PATH_MAX])
{
    const char *name = path_last_name(path);
    return strcmp(name, "data.mdb") == 0 ? respell(path, name, "lock.mdb", out)
                                         : respell(path, strchr(name, '\0'), "-lock", out);
}
