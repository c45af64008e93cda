#include "prefetch/history.h"

#include "prefetch/predictor.h"
#include "util/cleanup.h"
#include "util/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_JOBS = 256 };

/* One name may stand for the program of one environment after another, as `python` does. */
static uint64_t program_hash(const char *program)
{
    const char *search = strchr(program, '/') ? NULL : getenv("PATH");
    return hash_mix(hash_text(program, strlen(program)),
                    search ? hash_text(search, strlen(search)) : 0);
}

/* A job's file is one of a fixed number, so that the directory needs no pruning. Its header says
 * which job it is for. */
void history_locate(struct history *history, enum history_kind kind, const char *state,
                    char *const command[])
{
    static const char *const suffixes[] = {[HISTORY_OF_FILES] = "",
                                           [HISTORY_OF_PROGRAM] = ".program",
                                           [HISTORY_OF_ACCESSES] = ".order"};
    char dir[PATH_MAX];
    *history = (struct history){.kind = kind};
    if (!state || !getcwd(dir, sizeof dir))
        return;
    bool is_of_program = kind == HISTORY_OF_PROGRAM;
    uint64_t job = is_of_program ? program_hash(*command) : hash_text(dir, strlen(dir));
    for (; *command && !is_of_program; command++)
        job = hash_mix(job, hash_text(*command, strlen(*command)));
    snprintf(history->header, sizeof history->header, "hither history 2\n%016" PRIx64 "\n", job);
    if (snprintf(history->path, sizeof history->path, "%s/history/%02" PRIx64 "%s", state,
                 job % MAX_JOBS, suffixes[kind]) >= (int)sizeof history->path - 32)
        history->path[0] = '\0';
}

/* For files, a hash of the entries that ignores their order; 0 if the text is not such a list. */
static uint64_t digest_of(const struct history *history, const char *text, size_t size)
{
    if (history->kind == HISTORY_OF_ACCESSES)
        return hash_text(text, size) | 1;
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

ssize_t history_load(struct history *history, char **out)
{
    char header[sizeof history->header] = "";
    struct stat st;
    size_t skip = strlen(history->header);
    AUTO_CLOSE int fd = open(history->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0)
        return -errno;
    if (st.st_uid != geteuid() || st.st_size <= (off_t)skip ||
        st.st_size > (off_t)skip + HISTORY_MAX_SIZE || read(fd, header, skip) != (ssize_t)skip ||
        strcmp(header, history->header) != 0)
        return -EBADMSG;
    size_t size = (size_t)st.st_size - skip;
    AUTO_FREE char *text = malloc(size);
    if (!text)
        return -ENOMEM;
    if (read(fd, text, size) != (ssize_t)size ||
        !(history->digest = digest_of(history, text, size)))
        return -EBADMSG;
    *out = TAKE(text);
    return (ssize_t)size;
}

static int create(const char *path)
{
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
    int fd = open(path, flags, 0600);
    if (fd < 0 && errno == ENOENT) {
        char dir[PATH_MAX];
        snprintf(dir, sizeof dir, "%.*s", (int)(strrchr(path, '/') - path), path);
        (void)make_dirs(dir);
        fd = open(path, flags, 0600);
    }
    return fd < 0 ? -errno : fd;
}

/* The file is written in place. A torn one only costs one run its guesses. A rename would cost
 * every run more requests, and a run that was killed would leave its temporary file behind. */
bool history_save(const struct history *history, const char *text, size_t size)
{
    if (!*history->path || !size || digest_of(history, text, size) == history->digest)
        return false;
    size_t skip = strlen(history->header);
    AUTO_CLOSE int fd = create(history->path);
    return fd >= 0 && write_all_at(fd, history->header, skip, 0) == 0 &&
           write_all_at(fd, text, size, skip) == 0;
}
