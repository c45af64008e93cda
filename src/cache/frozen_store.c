#include "cache/frozen_store.h"

#include "util/cleanup.h"
#include "util/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    TEXT_AT = offsetof(struct frozen_record, text),
    LOCK_TRIES = 200,
    MOST_TABLES = 256,
    SAMPLE_REACH = 2048, /* places that are tried for one record */
    /* Records outlive evicted copies. Those of living ones take far less than this share of the
     * cache, so a table that takes more is mostly dead weight, and is started anew. */
    CACHE_SHARE = 4,
};

bool frozen_record_seal(struct frozen_record *record, const char *name, const char *target)
{
    size_t first = strlen(name) + 1;
    size_t second = target ? strlen(target) + 1 : 0;
    if (first + second > sizeof record->text)
        return false;
    memset(record->text, 0, sizeof record->text);
    memcpy(record->text, name, first);
    if (target)
        memcpy(record->text + first, target, second);
    record->size =
        (uint32_t)((TEXT_AT + first + second + RECORD_ALIGN - 1) / RECORD_ALIGN * RECORD_ALIGN);
    record->checksum = frozen_checksum(record);
    return true;
}

/* The wait is bounded, since the holder may be stopped. */
static int lock(int table)
{
    for (int tries = 0; flock(table, LOCK_EX | LOCK_NB) < 0; tries++) {
        if (errno != EWOULDBLOCK || tries == LOCK_TRIES)
            return -errno;
        usleep(MILLISECOND);
    }
    return 0;
}

/* Points the cell of `hash` to `place`, unless it points somewhere and `replaces` is false. */
static int point(int table, uint64_t hash, uint32_t place, bool replaces)
{
    struct frozen_spot spot = frozen_table_seek(table, hash);
    if (spot.offset == RECORDS_START)
        return -ENOSPC;
    if (spot.cell.place && !replaces)
        return 0;
    spot.cell.place = place;
    return write_all_at(table, &spot.cell, sizeof spot.cell, spot.offset);
}

static int append(int table, const struct frozen_record *record, uint64_t most)
{
    struct frozen_record old;
    if (frozen_table_find(table, record->viewer, record->text, &old) &&
        old.checksum == record->checksum)
        return 0;
    off_t size = lseek(table, 0, SEEK_END);
    if (size < 0)
        return -errno;
    uint64_t place = (max_u64((uint64_t)size, RECORDS_START) + RECORD_ALIGN - 1) / RECORD_ALIGN;
    if (place > UINT32_MAX || place * RECORD_ALIGN - RECORDS_START > most)
        return -E2BIG;
    int status = write_all_at(table, record, record->size, place * RECORD_ALIGN);
    if (status == 0 && record->attrs.id.ino)
        status = point(table, frozen_inode_hash(record->attrs.id.ino), (uint32_t)place, false);
    return status < 0 ? status
                      : point(table, frozen_name_hash(record->text), (uint32_t)place, true);
}

int frozen_store_add(struct shm *shm, const struct frozen_dir *dir,
                     const struct frozen_record *record)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER; /* so that no thread has to poll */
    uint64_t used = shm->quota.used; /* 0 until the cache has been counted */
    LOCK_SCOPE(&turn);
    AUTO_CLOSE int table = frozen_table_open(shm, dir, O_RDWR | O_CREAT);
    int status = table < 0 ? table : lock(table);
    if (status == 0)
        status = append(table, record, used ? MIB + used / CACHE_SHARE : UINT64_MAX);
    if (status == -E2BIG) {
        char path[SHORT_PATH_MAX];
        frozen_path(shm, dir, FROZEN_TABLE, path);
        (void)unlink(path);
    }
    return status;
}

/* Reads the record at `place` into `drawn[count]`. Says whether it is a current one, and differs
 * from those before it. */
static bool draw(int table, uint64_t viewer, uint32_t place, struct frozen_record *drawn,
                 size_t count)
{
    struct frozen_record current;
    if (!frozen_table_read(table, place, &drawn[count]) ||
        frozen_table_find(table, viewer, drawn[count].text, &current) != place)
        return false;
    for (size_t i = 0; i < count; i++)
        if (drawn[i].checksum == current.checksum)
            return false;
    return true;
}

size_t frozen_store_sample(int table, uint64_t viewer, uint64_t seed, struct frozen_record *out,
                           size_t most)
{
    off_t size = lseek(table, 0, SEEK_END);
    uint64_t places = size > RECORDS_START ? (uint64_t)(size - RECORDS_START) / RECORD_ALIGN : 0;
    size_t count = 0;
    for (size_t round = 0; round < most; round++) {
        uint64_t start = hash_mix(hash_mix(0, seed), round) >> 1;
        for (uint64_t step = 0; step < min_u64(places, SAMPLE_REACH); step++) {
            uint64_t place = RECORDS_START / RECORD_ALIGN + (start + step) % places;
            if (draw(table, viewer, (uint32_t)place, out, count)) {
                count++;
                break;
            }
        }
    }
    return count;
}

/* A stamp is stored with a hash of itself, so that damage is not taken for a change. */
uint64_t frozen_stamp_read(const struct shm *shm, const struct frozen_dir *dir)
{
    char path[SHORT_PATH_MAX];
    uint64_t words[2] = {0};
    frozen_path(shm, dir, FROZEN_STAMP, path);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool sound = fd >= 0 && read(fd, words, sizeof words) == (ssize_t)sizeof words &&
                 words[1] == hash_mix(0, words[0]);
    return sound ? words[0] : 0;
}

/* A stamp's mtime says when a run last used its directory. The table goes first, since a stamp is
 * what shows that the table's directory has changed. */
static void forget_oldest_if_too_many(const struct shm *shm)
{
    struct frozen_dir oldest = {0};
    usec_t oldest_time = UINT64_MAX;
    size_t count = 0;
    AUTO_CLOSEDIR DIR *dir = NULL;
    (void)open_dir(AT_FDCWD, shm->copies, &dir);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        struct stat st;
        char *suffix;
        uint64_t hash = strtoull(entry->d_name, &suffix, 16);
        if (strcmp(suffix, FROZEN_STAMP) != 0 ||
            fstatat(dirfd(dir), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        count++;
        if (usec_from_timespec(st.st_mtim) < oldest_time) {
            oldest_time = usec_from_timespec(st.st_mtim);
            oldest.hash = hash;
        }
    }
    const char *const suffixes[] = {FROZEN_TABLE, FROZEN_STAMP};
    for (size_t i = 0; count > MOST_TABLES && i < sizeof suffixes / sizeof *suffixes; i++) {
        char path[SHORT_PATH_MAX];
        frozen_path(shm, &oldest, suffixes[i], path);
        if (unlink(path) < 0 && errno != ENOENT)
            return;
    }
}

void frozen_stamp_write(const struct shm *shm, const struct frozen_dir *dir, uint64_t stamp)
{
    char path[SHORT_PATH_MAX];
    const uint64_t words[] = {stamp, hash_mix(0, stamp)};
    frozen_path(shm, dir, FROZEN_STAMP, path);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    bool is_new = lseek(fd, 0, SEEK_END) == 0;
    (void)write_all_at(fd, words, sizeof words, 0);
    if (is_new)
        forget_oldest_if_too_many(shm);
}
