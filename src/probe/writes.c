#include "probe/writes.h"

#include "util/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_CREATES = 200, LEAST_CREATES = 3, LEAST_CHUNKS = 4, FILE_PATH = PATH_MAX + 16 };

int litter_make(struct trial *trial, const char *parent)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/.hither-probe-XXXXXX", parent[1] ? parent : "") >= PATH_MAX)
        return -ENAMETOOLONG;
    if (!mkdtemp(path))
        return -errno;
    memcpy(trial->litter, path, sizeof path);
    return 0;
}

/* NFS keeps a file that was just closed under another name for a moment. */
void litter_remove(struct trial *trial)
{
    for (int tries = 0; *trial->litter && tries < 10; tries++) {
        DIR *entries = opendir(trial->litter);
        for (const struct dirent *entry; entries && (entry = readdir(entries)); trial->beats++)
            if (*entry->d_name != '.')
                (void)unlinkat(dirfd(entries), entry->d_name, 0);
        if (entries)
            closedir(entries);
        if (rmdir(trial->litter) == 0 || errno == ENOENT)
            *trial->litter = '\0';
        else
            usleep(50000);
    }
}

static void fill(uint64_t *words, size_t size, size_t step, uint64_t *state)
{
    for (size_t i = 0; i < size / sizeof *words; i += step / sizeof *words)
        words[i] = trial_random(state);
}

/* Without O_DIRECT each chunk is synced, or the last sync would take any time. */
static uint64_t write_chunks(struct trial *trial, int fd, bool direct, uint64_t most,
                             double seconds)
{
    uint64_t state = trial_seed();
    uint64_t *chunk = aligned_alloc(BLOCK, CHUNK);
    uint64_t size = 0;
    int error = chunk ? 0 : -ENOMEM;
    if (chunk)
        fill(chunk, CHUNK, sizeof *chunk, &state);
    double began = clock_now();
    while (!error && size + CHUNK <= most &&
           trial_goes_on(trial, began + seconds * (size < LEAST_CHUNKS * CHUNK ? 5 : 1))) {
        fill(chunk, CHUNK, BLOCK, &state); /* no two blocks are alike */
        error = write_all_at(fd, chunk, CHUNK, size);
        if (!error && !direct && fdatasync(fd) < 0)
            error = -errno;
        size += error ? 0 : CHUNK;
    }
    if (!error && fdatasync(fd) < 0)
        error = -errno;
    if (error)
        path_result_note(&trial->result, "Writing failed: %s.", strerror(-error));
    else if (size)
        trial->result.figures[FIG_WRITE] = (double)size / (clock_now() - began);
    free(chunk);
    return error ? 0 : size;
}

void measure_writing(struct trial *trial, uint64_t most, double seconds, struct file_search *made)
{
    char path[FILE_PATH];
    snprintf(path, sizeof path, "%s/large", trial->litter);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    uint64_t size = write_chunks(trial, fd, fcntl(fd, F_SETFL, O_DIRECT) == 0, most, seconds);
    if (close(fd) == 0 && size)
        file_search_add(made, path, size);
}

void measure_creates(struct trial *trial, double seconds, struct file_search *made)
{
    uint64_t block[BLOCK / sizeof(uint64_t)];
    uint64_t state = trial_seed();
    double began = clock_now();
    int count = 0;
    while (count < MOST_CREATES &&
           trial_goes_on(trial, count < LEAST_CREATES ? HUGE_VAL : began + seconds)) {
        char path[FILE_PATH];
        snprintf(path, sizeof path, "%s/%d", trial->litter, count);
        fill(block, BLOCK, sizeof *block, &state);
        int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        int error = fd < 0 ? -errno : write_all_at(fd, block, BLOCK, 0);
        if (fd < 0 || close(fd) < 0 || error)
            return;
        file_search_add(made, path, BLOCK);
        count++;
    }
    if (count)
        trial->result.figures[FIG_CREATES] = count / (clock_now() - began);
}
