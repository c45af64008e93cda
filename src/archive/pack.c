#include "archive/pack.h"

#include "archive/prefetching_reader.h"
#include "sys/clock.h"
#include "sys/numbers.h"
#include "sys/path.h"
#include "util/files.h"
#include "util/pool.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

enum { RATE_POLL = 20 * MILLISECOND, RECHECK_THREADS = 64 };

/* Only the caller's thread uses this, except in recheck_inputs. There each thread writes the error
 * of its own item, and reads `is_stopped`. */
struct packer {
    struct packing *packing;
    struct gathering found;
    usec_t paid_until; /* when the bytes written so far are within the rate */
    struct archive *zip;
    struct reader *reader;
    XXH3_state_t *hash;
    int fd, error; /* of the archive */
    uint64_t written, done;
    pthread_t caller;
    _Atomic bool is_stopped;
};

static bool should_continue(const struct packer *packer)
{
    const struct packing *packing = packer->packing;
    return packing->progress(packing->context, packer->done, packing->bytes);
}

static void note_search(void *context, size_t count)
{
    struct packer *packer = context;
    (void)count;
    if (!should_continue(packer))
        packer->found.is_stopped = true;
}

static int fail_at(struct packer *packer, const char *path, int error)
{
    snprintf(packer->packing->failed_path, PATH_MAX, "%s", path);
    return error;
}

static int find_inputs(struct packer *packer)
{
    struct packing *packing = packer->packing;
    struct gathering *found = &packer->found;
    *found = (struct gathering){.progress = note_search, packer, .keeps_links = true};
    int error = gather_path(found, packing->dir);
    if (error)
        return error;
    if (found->is_cut_short)
        return -EINTR;
    for (struct found *at = found->items; at < found->items + found->count; at++) {
        bool is_special =
            at->mode && !S_ISREG(at->mode) && !S_ISDIR(at->mode) && !S_ISLNK(at->mode);
        if (at->error || (at == found->items && !S_ISDIR(at->mode)))
            return fail_at(packer, at->path, at->error ? at->error : -ENOTDIR);
        if (is_special && !packing->skips_special)
            return fail_at(packer, at->path, ARCHIVES_SPECIAL);
        if (is_special || (packing->excluded && strcmp(at->path, packing->excluded) == 0))
            at->mode = 0;
        packing->files += at->mode && !S_ISDIR(at->mode);
        packing->bytes += found_is_file(at) ? at->size : 0;
    }
    return 0;
}

static la_ssize_t write_block(struct archive *zip, void *context, const void *data, size_t size)
{
    struct packer *packer = context;
    (void)zip;
    uint64_t rate = packer->packing->rate;
    if (rate)
        packer->paid_until = max_u64(packer->paid_until, time_now()) + size * SECOND / rate;
    for (; !packer->error && time_until(packer->paid_until); usleep(RATE_POLL))
        packer->error = should_continue(packer) ? 0 : -EINTR;
    if (!packer->error)
        packer->error = write_all_at(packer->fd, data, size, packer->written);
    XXH3_64bits_update(packer->hash, data, size);
    packer->written += size;
    return packer->error ? -1 : (la_ssize_t)size;
}

/* Makes a link's target relative if it leads into `dir`. `path` is the link's own, relative to
 * `dir`. */
static int make_relative(const char *dir, const char *path, char target[static PATH_MAX])
{
    char up[PATH_MAX] = ".", rest[PATH_MAX];
    if (!path_below(target, dir))
        return 0;
    snprintf(rest, sizeof rest, "%s", target + strlen(dir));
    for (size_t length = 1; (path = strchr(path, '/')) && length + 4 < sizeof up; path++)
        length += (size_t)sprintf(up + length, "/..");
    return !path && snprintf(target, PATH_MAX, "%s%s", up, rest) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

static int add_header(struct packer *packer, const struct found *found)
{
    char target[PATH_MAX] = "";
    char name[PATH_MAX + 2];
    const char *path = found_below_root(&packer->found, found);
    /* libarchive takes backslashes for slashes in a name that has no slash. */
    snprintf(name, sizeof name, "%s%s", strchr(path, '\\') && !strchr(path, '/') ? "./" : "", path);
    if (S_ISLNK(found->mode) && readlink(found->path, target, sizeof target - 1) < 0)
        return fail_at(packer, found->path, -errno);
    if (*target && packer->packing->makes_links_relative &&
        make_relative(packer->found.items->path, path, target) < 0)
        return fail_at(packer, found->path, -ENAMETOOLONG);
    struct archive_entry *entry = la.entry_new();
    if (!entry)
        return -ENOMEM;
    libarchive_use_utf8(is_utf8(name)); /* which sets the member's flag, and changes no byte */
    la.entry_copy_pathname(entry, name);
    la.entry_set_mode(entry, found->mode);
    la.entry_set_size(entry, found_is_file(found) ? (la_int64_t)found->size : 0);
    la.entry_set_mtime(entry, found->mtime.sec, found->mtime.nsec);
    if (*target)
        la.entry_copy_symlink(entry, target);
    int status = la.write_header(packer->zip, entry);
    la.entry_free(entry);
    libarchive_use_utf8(false);
    return packer->error          ? packer->error
           : status == ARCHIVE_OK ? 0
                                  : fail_at(packer, found->path, -EILSEQ);
}

static int add_member(struct packer *packer, const struct found *found)
{
    int error = should_continue(packer) ? add_header(packer, found) : -EINTR;
    for (uint64_t left = found_is_file(found) ? found->size : 0; !error && left;) {
        const void *data;
        ssize_t got = reader_next(packer->reader, &data);
        if (got <= 0)
            return fail_at(packer, found->path, got ? (int)got : ARCHIVES_CHANGED);
        if (la.write_data(packer->zip, data, (size_t)got) != got)
            return packer->error ? packer->error : -ENOMEM;
        left -= (uint64_t)got;
        packer->done += (uint64_t)got;
        error = should_continue(packer) ? 0 : -EINTR;
    }
    return error;
}

static int write_archive(struct packer *packer)
{
    const struct gathering *found = &packer->found;
    struct archive *zip = packer->zip = la.write_new();
    packer->reader = reader_start(found->items, found->count, 0);
    int error =
        zip && packer->reader && la.write_set_format_zip(zip) == ARCHIVE_OK &&
                la.write_set_options(zip, "zip:compression=store,zip:zip64") == ARCHIVE_OK &&
                la.write_set_bytes_per_block(zip, MIB) == ARCHIVE_OK &&
                la.write_set_bytes_in_last_block(zip, 1) == ARCHIVE_OK &&
                la.write_open(zip, packer, NULL, write_block, NULL) == ARCHIVE_OK
            ? 0
            : -ENOMEM;
    for (size_t i = 1; !error && i < found->count; i++)
        error = found->items[i].mode ? add_member(packer, &found->items[i]) : 0;
    if (error) /* so that closing it writes no more */
        packer->error = error;
    if (zip && la.write_close(zip) != ARCHIVE_OK && !packer->error)
        packer->error = -ENOMEM;
    if (zip)
        (void)la.write_free(zip);
    reader_stop(packer->reader);
    return packer->error;
}

/* The pages are dropped so that verify reads from the server. */
static int write_temp(struct packer *packer)
{
    packer->fd = open(packer->packing->temp, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (packer->fd < 0)
        return -errno;
    XXH3_64bits_reset(packer->hash);
    int error = write_archive(packer);
    if (!error && fsync(packer->fd) < 0 && errno != EINVAL)
        error = -errno;
    if (!error)
        (void)posix_fadvise(packer->fd, 0, 0, POSIX_FADV_DONTNEED);
    return close(packer->fd) < 0 && !error ? -errno : error;
}

static int verify(struct packer *packer)
{
    struct attrs attrs;
    char path[PATH_MAX];
    uint64_t expected = XXH3_64bits_digest(packer->hash);
    snprintf(path, sizeof path, "%s", packer->packing->temp);
    int error = attrs_fresh(path, true, true, &attrs);
    if (error)
        return error;
    struct found temp = {path, .size = attrs.size, attrs.mtime, attrs.ctime, attrs.mode};
    struct reader *reader = reader_start(&temp, 1, 0);
    const void *data;
    ssize_t got = -ENOMEM;
    XXH3_64bits_reset(packer->hash);
    while (reader && (got = should_continue(packer) ? reader_next(reader, &data) : -EINTR) > 0) {
        XXH3_64bits_update(packer->hash, data, (size_t)got);
        packer->done += (uint64_t)got;
    }
    reader_stop(reader);
    return got < 0                                        ? (int)got
           : XXH3_64bits_digest(packer->hash) == expected ? 0
                                                          : ARCHIVES_MISMATCH;
}

static void recheck_one(void *context, size_t index)
{
    struct packer *packer = context;
    struct found *found = &packer->found.items[index];
    struct attrs attrs;
    if (pthread_equal(pthread_self(), packer->caller) && !should_continue(packer))
        packer->is_stopped = true;
    if (!found_is_file(found) || packer->is_stopped)
        return;
    found->error = attrs_fresh(found->path, false, true, &attrs);
    if (found->error == -ENOENT || (!found->error && !found_is_version(found, &attrs)))
        found->error = ARCHIVES_CHANGED;
}

/* A file may have changed after it was read, and an empty one is not read at all. */
static int recheck_inputs(struct packer *packer)
{
    const struct gathering *found = &packer->found;
    packer->caller = pthread_self();
    pool_run(found->count, RECHECK_THREADS, recheck_one, packer);
    for (const struct found *at = found->items; at < found->items + found->count; at++)
        if (at->error)
            return fail_at(packer, at->path, at->error);
    return packer->is_stopped ? -EINTR : 0;
}

int pack_dir(struct packing *packing)
{
    struct packer packer = {packing, .hash = XXH3_createState()};
    int error = packer.hash ? libarchive_load() : -ENOMEM;
    if (!error && (error = find_inputs(&packer)) == 0 && (error = write_temp(&packer)) == 0 &&
        (error = verify(&packer)) == 0)
        error = recheck_inputs(&packer);
    gathering_free(&packer.found);
    XXH3_freeState(packer.hash);
    return error;
}
