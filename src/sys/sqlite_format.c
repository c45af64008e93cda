#include "sys/sqlite_format.h"

#include "sys/numbers.h"
#include "sys/raw.h"

#include <string.h>

enum {
    READ_VERSION_AT = 19, /* this byte is 1 with a rollback journal, and 2 in WAL mode */
    CHANGE_COUNTER_AT = 24,
    SMALLEST_PAGE = 512,

    /* A WAL index starts with two copies of a header, and then the frames that are checkpointed. */
    LAST_FRAME_AT = 16,
    WAL_STATE_SIZE = 100,
};

static const char magic[] = "SQLite format 3";

bool sqlite_parse_header(const unsigned char head[static SQLITE_HEADER_SIZE],
                         struct sqlite_header *out)
{
    out->is_wal = head[READ_VERSION_AT] != 1;
    memcpy(&out->change_counter, head + CHANGE_COUNTER_AT, sizeof out->change_counter);
    return memcmp(head, magic, sizeof magic) == 0;
}

bool sqlite_read_header(int fd, struct sqlite_header *out)
{
    unsigned char head[SQLITE_HEADER_SIZE] = {0};
    return SYS(SYS_pread64, fd, head, sizeof head, 0) == (long)sizeof head &&
           sqlite_parse_header(head, out);
}

bool sqlite_is_database(int fd, uint64_t size)
{
    return size > 0 && size % SMALLEST_PAGE == 0 &&
           sqlite_read_header(fd, &(struct sqlite_header){0});
}

bool sqlite_has_counter(int fd, uint32_t change_counter)
{
    uint32_t found = 0;
    return SYS(SYS_pread64, fd, &found, sizeof found, CHANGE_COUNTER_AT) == (long)sizeof found &&
           found == change_counter;
}

struct wal_state sqlite_wal_state(int wal_index)
{
    char head[WAL_STATE_SIZE] = {0};
    if (SYS(SYS_pread64, wal_index, head, sizeof head, 0) != (long)sizeof head)
        return (struct wal_state){0};
    return (struct wal_state){memcmp(head + LAST_FRAME_AT, &(uint32_t){0}, sizeof(uint32_t)) == 0,
                              hash_text(head, sizeof head) | 1};
}

const char *sqlite_suffix(enum sqlite_side_file kind)
{
    static const char suffixes[][sizeof "-journal"] = {
        [SQLITE_JOURNAL] = "-journal", [SQLITE_WAL] = "-wal", [SQLITE_SHM] = "-shm"};
    return suffixes[kind];
}

enum sqlite_side_file sqlite_side_file_of(const char *path, size_t *length)
{
    const char *suffix = strrchr(path, '-');
    *length = suffix ? (size_t)(suffix - path) : 0;
    for (enum sqlite_side_file kind = SQLITE_JOURNAL; suffix && kind <= SQLITE_SHM; kind++)
        if (strcmp(suffix, sqlite_suffix(kind)) == 0)
            return kind;
    return SQLITE_NO_SIDE_FILE;
}
