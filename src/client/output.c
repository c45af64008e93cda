#include "client/output.h"

#include "client/paths.h"
#include "client/release.h"
#include "client/session.h"
#include "shm/launchers.h"
#include "shm/output_notes.h"
#include "sys/cleanup.h"

#include <sys/resource.h>
#include <unistd.h>

enum { WATCHED_FDS = 4096 };

/* The paths of the two files of notes, and the spool's device. They are set once, before main,
 * since the job may change its environment later. */
static char closes[SHORT_PATH_MAX], launches[SHORT_PATH_MAX];
static uint64_t device;

/* Whether a descriptor writes to the spool. The thread that opens or closes it stores this. */
static _Atomic bool is_written[WATCHED_FDS];

static void name_file(char out[static SHORT_PATH_MAX], const char *spool, size_t length,
                      const char *name)
{
    memcpy(out, spool, length);
    memcpy(out + length, name, strlen(name) + 1);
}

/* The job's directory is SPOOL_FORMAT/ID/files/NAME, unless it is on the share. */
void output_start(void)
{
    static const char above[] = "/" SPOOL_FORMAT "/", below[] = "/files";
    const size_t tail = sizeof above - 1 + SPOOL_ID + sizeof below - 1;
    const char *dir = variable_value(OUTPUT_VARIABLE "=");
    const char *name = dir ? strrchr(dir, '/') : NULL;
    if (!name || (size_t)(name - dir) < tail ||
        (size_t)(name - dir) + sizeof LAUNCHES_FILE > SHORT_PATH_MAX ||
        memcmp(name - tail, above, sizeof above - 1) != 0)
        return;
    struct attrs attrs;
    size_t length = (size_t)(name - dir) - strlen(below) + 1;
    name_file(closes, dir, length, CLOSES_FILE);
    if (attrs_get(AT_FDCWD, closes, 0, &attrs) < 0)
        return;
    device = attrs.id.dev;
    name_file(launches, dir, length, LAUNCHES_FILE);
    is_written[STDOUT_FILENO] = true;
}

static bool takes_notes(void)
{
    return *launches && attached();
}

/* A write beyond `ulimit -f` would kill the job. */
static bool may_write_up_to(uint64_t end)
{
    struct rlimit limit = {0};
    return SYS(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) < 0 || end <= limit.rlim_cur;
}

static void note_time(const struct attrs *attrs)
{
    struct close_note note = {attrs->id.ino, now()};
    uint64_t offset = note.ino % CLOSE_NOTES * sizeof note;
    if (attrs->id.dev != device || !may_write_up_to(offset + sizeof note))
        return;
    AUTO_CLOSE int fd = sys_open(closes, O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        (void)SYS(SYS_pwrite64, fd, &note, sizeof note, offset);
}

/* The open is noted too, since a close by dup2, exec or exit is not seen. */
void output_opened(int fd, const struct attrs *attrs)
{
    if (!takes_notes() || attrs->id.dev != device || !S_ISREG(attrs->mode))
        return;
    note_time(attrs);
    if (fd < WATCHED_FDS && !is_vfork_child())
        is_written[fd] = true;
}

void output_closing(int fd)
{
    struct attrs attrs;
    if (fd < 0 || fd >= WATCHED_FDS || !is_written[fd] || !takes_notes() || is_vfork_child())
        return;
    is_written[fd] = false;
    if (attrs_of_fd(fd, &attrs) == 0)
        note_time(&attrs);
}

void output_named(int dirfd, const char *path)
{
    struct attrs attrs;
    if (takes_notes() && attrs_get(dirfd, path, AT_SYMLINK_NOFOLLOW | STATX_CACHED, &attrs) == 0)
        note_time(&attrs);
}

/* With an empty HITHER_OUTPUT, the user declares that this launch writes no output. */
static bool is_exempt(char *const *environment)
{
    const char *dir = variable_in(environment, OUTPUT_VARIABLE "=");
    return dir && !*dir;
}

/* Appends a word if it fits with room for the record's last NUL, and returns whether it did. */
static bool add_word(char record[static LAUNCH_RECORD_MAX], size_t *size, const char *word)
{
    size_t length = *word ? strlen(word) + 1 : 0;
    if (*size + length >= LAUNCH_RECORD_MAX)
        return false;
    memcpy(record + *size, word, length);
    *size += length;
    return true;
}

/* Not inlined, so that only the start of a launcher needs this much stack. */
__attribute__((noinline)) static void note_launch(const struct launch *launch, const char *name)
{
    char record[LAUNCH_RECORD_MAX];
    char *const *arguments = launch->arguments;
    const char *program =
        launch->searches ? program_search(launch->program, record) : launch->program;
    if (!program || SYS(SYS_faccessat, AT_FDCWD, program, X_OK) < 0)
        return;
    if (SYS(SYS_getcwd, record, SHORT_PATH_MAX) < 0)
        memcpy(record, "/", sizeof "/");
    size_t bare = strlen(record) + 1;
    (void)add_word(record, &bare, name);
    size_t size = bare;
    bool fits = true;
    for (size_t i = 1; fits && arguments && arguments[0] && arguments[i]; i++)
        fits = add_word(record, &size, arguments[i]);
    size = fits ? size : bare;
    record[size++] = '\0';
    AUTO_CLOSE int fd = sys_open(launches, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd >= 0 && may_write_up_to((uint64_t)SYS(SYS_lseek, fd, 0, SEEK_END) + size))
        (void)SYS(SYS_write, fd, record, size);
}

void output_before_start(const struct launch *launch)
{
    if (!launch->program || !takes_notes())
        return;
    const char *name = path_last_name(launch->program);
    if (launcher_at(name) && !is_exempt(launch->environment))
        note_launch(launch, name);
}
