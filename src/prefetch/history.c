#include "prefetch/history.h"

#include "prefetch/metadata.h"
#include "shm/names.h"
#include "util/array.h"
#include "util/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HEADER "hither history 1\n"

enum { HEADER_SIZE = sizeof HEADER - 1, MAX_SIZE = 4 * MIB, MAX_JOBS = 256 };

/* A job's file is one of a fixed number, so that the directory needs no pruning. Its header says
 * which job it is for. */
void history_locate(struct history *history, const char *state, char *const command[])
{
    char dir[PATH_MAX];
    *history = (struct history){0};
    if (!state || !getcwd(dir, sizeof dir))
        return;
    history->job = hash_text(dir, strlen(dir));
    for (; *command; command++)
        history->job = hash_mix(history->job, hash_text(*command, strlen(*command)));
    if (snprintf(history->path, sizeof history->path, "%s/history/%02" PRIx64, state,
                 history->job % MAX_JOBS) >= (int)sizeof history->path - 32)
        history->path[0] = '\0';
}

struct header {
    char text[HEADER_SIZE + 18];
};

static struct header header_of(const struct history *history)
{
    struct header header;
    snprintf(header.text, sizeof header.text, HEADER "%016" PRIx64 "\n", history->job);
    return header;
}

/* 0 if the text is not a list of entries. */
static uint64_t digest_of(const char *text, size_t size)
{
    uint64_t digest = 0;
    if (!size || text[size - 1] != '\0')
        return 0;
    for (const char *entry = text; entry < text + size; entry += strlen(entry) + 1) {
        size_t length = strlen(entry);
        if (entry[0] < '0' || entry[0] > '0' + EXTENT_LAST || entry[1] != '/' ||
            length > SHORT_PATH_MAX)
            return 0;
        digest += hash_text(entry, length);
    }
    return digest;
}

char *history_load(struct history *history, size_t *size)
{
    struct header expected = header_of(history);
    struct header found = {0};
    struct stat st;
    char *text = NULL;
    size_t skip = strlen(expected.text);
    int fd = *history->path ? open(history->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (fd < 0)
        return NULL;
    if (fstat(fd, &st) == 0 && st.st_uid == geteuid() && st.st_size > (off_t)skip &&
        st.st_size <= (off_t)skip + MAX_SIZE && read(fd, found.text, skip) == (ssize_t)skip &&
        strcmp(found.text, expected.text) == 0) {
        *size = (size_t)st.st_size - skip;
        text = malloc(*size);
        if (text && read(fd, text, *size) == (ssize_t)*size)
            history->digest = digest_of(text, *size);
    }
    close(fd);
    if (history->digest)
        return text;
    free(text);
    return NULL;
}

/* The trail comes first. One that is full starts over. */
char *history_compose(const struct policy *policy, struct shm *shm, size_t *size)
{
    const struct metadata_prefetch *metadata_prefetch = policy_metadata_prefetch(policy);
    char *text = NULL;
    size_t capacity = 0;
    *size = 0;
    for (size_t i = 0; i < metadata_prefetch->count + policy_use_count(policy); i++) {
        struct use use =
            i >= metadata_prefetch->count
                ? policy_use(policy, i - metadata_prefetch->count)
                : (struct use){metadata_prefetch->steps[i].name,
                               .extent =
                                   metadata_prefetch->steps[i].is_code ? EXTENT_CODE : EXTENT_LOOK};
        const char *path = name_path(shm, use.name);
        size_t length = strlen(path) + 2;
        if (name_binding(shm, use.name).flags & NAME_IGNORED ||
            (i < metadata_prefetch->count &&
             (metadata_prefetch->steps[i].is_gone ||
              metadata_prefetch->count == METADATA_PREFETCH_LENGTH)))
            continue;
        if (*size + length > MAX_SIZE || !ARRAY_RESERVE(text, capacity, *size + length))
            break;
        snprintf(text + *size, length, "%d%s", (int)use.extent, path);
        *size += length;
    }
    return text;
}

static int create(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    char dir[PATH_MAX];
    snprintf(dir, sizeof dir, "%.*s", (int)(strrchr(path, '/') - path), path);
    (void)make_dirs(dir);
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
}

/* Written in place: a torn file costs one run its guesses, where a rename would cost every run more
 * requests, and a killed one would leave its draft behind. */
void history_save(const struct history *history, const char *text, size_t size)
{
    if (!*history->path || !size || digest_of(text, size) == history->digest)
        return;
    struct header header = header_of(history);
    int fd = create(history->path);
    if (fd < 0)
        return;
    if (write_all_at(fd, header.text, strlen(header.text), 0) == 0)
        (void)write_all_at(fd, text, size, strlen(header.text));
    close(fd);
}
