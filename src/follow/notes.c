#include "follow/notes.h"

#include "cache/trees.h"
#include "sys/numbers.h"
#include "sys/path.h"
#include "util/cleanup.h"
#include "util/files.h"
#include "util/pool.h"
#include "util/strings.h"
#include "util/text.h"
#include "util/timeout.h"
#include "why/record_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOTES_DIR "ranks-v1"
#define LOCAL_PREFIX "/tmp/hither-ranks-"
#define ENTRY_PREFIX "entry-"
#define BODY_PREFIX "body-"
#define DONE_PREFIX "done-"

/* The time that the storage has to answer at all, and to give all notes of a job; and how long the
 * head waits for their removal. */
enum { ANSWER_TIMEOUT = 5 * SECOND, READ_TIMEOUT = 2 * MINUTE, REMOVAL_WAIT = SECOND / 2 };

enum { READERS = 32, ABANDONED_DAYS = 90 };

/* The kernel gives each program random bytes, which its forked children share. */
struct unique_name unique_name(void)
{
    struct unique_name name;
    uint64_t hash = hash_text((const char *)getauxval(AT_RANDOM), 8);
    static unsigned serial;
    snprintf(name.text, sizeof name.text, "%016" PRIx64,
             hash_mix(hash_mix(hash, time_now()), (uint64_t)getpid() << 32 | ++serial));
    return name;
}

void notes_choose_dir(const char *state, char out[static PATH_MAX])
{
    if (!state || strlen(state) > PATH_MAX - NAME_MAX)
        snprintf(out, PATH_MAX, LOCAL_PREFIX "%s", unique_name().text);
    else
        snprintf(out, PATH_MAX, "%s/" NOTES_DIR "/%s", state, unique_name().text);
}

static void local_dir_for(const char *dir, char out[static PATH_MAX])
{
    char name[NAME_MAX];
    snprintf(name, sizeof name, "%s", dir + strlen(dir) - strlen(unique_name().text));
    snprintf(out, PATH_MAX, LOCAL_PREFIX "%s", name);
}

/* Returns a descriptor, or a negative errno. In /tmp, another user could have taken the name. */
static int open_own_dir(const char *dir)
{
    struct stat st;
    AUTO_CLOSE int fd = open(dir, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0)
        return -errno;
    return starts_with(dir, LOCAL_PREFIX) && st.st_uid != geteuid() ? -EPERM : take_fd(&fd);
}

struct writing {
    const char *dir;
    bool makes_dir;
    struct unique_name name;
    const json_t *entry;
    const void *body;
    size_t size;
    int error;
};

static int write_file(int dir, const char *prefix, const struct unique_name *name, const void *data,
                      size_t size)
{
    char file[NAME_MAX];
    snprintf(file, sizeof file, "%s%s", prefix, name->text);
    int fd = openat(dir, file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int error = fd < 0 ? -errno : write_all_at(fd, data, size, 0);
    return fd >= 0 && close(fd) < 0 && !error ? -errno : error;
}

static void write_note(void *data)
{
    struct writing *note = data;
    AUTO_FREE char *text = json_dumps(note->entry, JSON_COMPACT);
    int error = !text ? -ENOMEM : note->makes_dir ? make_dirs(note->dir) : 0;
    AUTO_CLOSE int dir = error ? error : open_own_dir(note->dir);
    error = dir < 0 ? dir : 0;
    if (!error && note->size)
        error = write_file(dir, BODY_PREFIX, &note->name, note->body, note->size);
    note->error = error ? error : write_file(dir, ENTRY_PREFIX, &note->name, text, strlen(text));
}

static int write_in_time(struct writing *note)
{
    int error = call_within(write_note, note, sizeof *note, ANSWER_TIMEOUT);
    return error ? error : note->error;
}

void notes_begin(char dir[static PATH_MAX], const json_t *entry)
{
    struct writing note = {dir, .makes_dir = true, unique_name(), entry};
    if (write_in_time(&note) == 0)
        return;
    local_dir_for(dir, dir);
    (void)write_in_time(&note);
}

int notes_leave(const char *dir, const json_t *entry, const void *body, size_t size,
                char body_path[static PATH_MAX])
{
    struct writing note = {dir, .name = unique_name(), entry, body, size};
    snprintf(body_path, PATH_MAX, "%s/" BODY_PREFIX "%s", dir, note.name.text);
    return write_in_time(&note);
}

/* Many threads read notes, since each takes several round trips. */
struct reading {
    const struct notes_reader *reader;
    void *result;
    struct string_list entries; /* their paths */
    pthread_mutex_t lock;       /* over the roll and the result */
    json_t *roll;
};

/* The whole of a file, which the caller frees; or NULL. */
static char *read_file(const char *path, size_t *size)
{
    struct stat st;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0 || st.st_size > RECORD_MAX_SIZE)
        return NULL;
    AUTO_FREE char *text = malloc((size_t)st.st_size + 1);
    ssize_t got = text ? read_fully(fd, text, (size_t)st.st_size) : -ENOMEM;
    *size = (size_t)got;
    return got < 0 ? NULL : TAKE(text);
}

static void read_note(void *context, size_t index)
{
    struct reading *reading = context;
    const char *path = reading->entries.items[index];
    const char *name = path_last_name(path);
    char body_path[PATH_MAX];
    size_t size = 0;
    snprintf(body_path, sizeof body_path, "%.*s" BODY_PREFIX "%s", (int)(name - path), path,
             name + strlen(ENTRY_PREFIX));
    AUTO_FREE char *text = read_file(path, &size);
    json_t *entry = text ? json_loadb(text, size, 0, NULL) : NULL;
    AUTO_FREE char *body = roll_entry_node(entry) ? read_file(body_path, &size) : NULL;
    LOCK_SCOPE(&reading->lock);
    if (body ? reading->reader->take(reading->reader->context, reading->result,
                                     &(struct note){entry, body_path, body, size})
             : entry && !roll_entry_node(entry))
        roll_add(reading->roll, entry);
    json_decref(entry);
}

static void list_entries(const char *path, struct string_list *out)
{
    int fd = open_own_dir(path);
    AUTO_CLOSEDIR DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (starts_with(entry->d_name, ENTRY_PREFIX))
            (void)string_list_addf(out, "%s/%s", path, entry->d_name);
}

/* The directory in the state directory, and the one in /tmp. */
struct places {
    char paths[2][PATH_MAX];
    bool exist[2];
};

static void look_for_dir(void *data)
{
    struct places *places = data;
    places->exist[0] = access(places->paths[0], F_OK) == 0;
}

/* Returns 0, -ENOENT if there is neither, or -ETIMEDOUT if there may be the first. */
static int find_places(const char *dir, struct places *out)
{
    *out = (struct places){.exist = {false}};
    snprintf(out->paths[0], PATH_MAX, "%s", dir);
    local_dir_for(dir, out->paths[1]);
    int error = starts_with(dir, LOCAL_PREFIX)
                    ? 0
                    : call_within(look_for_dir, out, sizeof *out, ANSWER_TIMEOUT);
    out->exist[1] = access(out->paths[1], F_OK) == 0;
    return out->exist[0] || out->exist[1] ? 0 : error ? error : -ENOENT;
}

/* What the child of notes_read needs beside its result. */
static struct {
    const struct notes_reader *reader;
    struct places places;
} wanted;

static void read_all(void *result)
{
    struct reading reading = {wanted.reader, result, .lock = PTHREAD_MUTEX_INITIALIZER,
                              .roll = json_object()};
    struct attendance attendance;
    for (size_t i = 0; i < 2; i++)
        if (wanted.places.exist[i])
            list_entries(wanted.places.paths[i], &reading.entries);
    pool_run(reading.entries.count, READERS, read_note, &reading);
    roll_call(reading.roll, &attendance);
    wanted.reader->finish(wanted.reader->context, result, &attendance);
    json_decref(reading.roll);
    string_list_clear(&reading.entries);
}

int notes_read(const char *dir, const struct notes_reader *reader)
{
    wanted.reader = reader;
    int error = find_places(dir, &wanted.places);
    return error ? error : call_within(read_all, reader->result, reader->size, READ_TIMEOUT);
}

static bool is_abandoned(DIR *dir, const char *name)
{
    struct stat st;
    return starts_with(name, DONE_PREFIX) ||
           (!is_dot_or_dots(name) && fstatat(dirfd(dir), name, &st, 0) == 0 &&
            time(NULL) - st.st_mtime > (time_t)ABANDONED_DAYS * 24 * 60 * 60);
}

/* The job's directory is renamed first, so that a later job finishes what this one has no time for.
 */
static void remove_shared(char *path)
{
    char done[NAME_MAX];
    char *name = strrchr(path, '/');
    *name++ = '\0';
    snprintf(done, sizeof done, DONE_PREFIX "%s", name);
    AUTO_CLOSEDIR DIR *dir = opendir(path);
    if (dir && renameat(dirfd(dir), name, dirfd(dir), done) < 0)
        remove_tree(dirfd(dir), name);
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (is_abandoned(dir, entry->d_name))
            remove_tree(dirfd(dir), entry->d_name);
}

/* A directory takes one removal at a time, so the notes of a large job take long. A child removes
 * them, and goes on when the head has stopped waiting. */
static void remove_all(void *data)
{
    struct places *places = data;
    pid_t child = fork();
    if (child > 0) {
        (void)waitpid(child, NULL, 0);
        return;
    }
    if (places->exist[1])
        remove_tree(AT_FDCWD, places->paths[1]);
    if (places->exist[0])
        remove_shared(places->paths[0]);
    if (child == 0)
        _exit(0);
}

void notes_remove(const char *dir)
{
    struct places places;
    if (find_places(dir, &places) == 0)
        (void)call_within(remove_all, &places, sizeof places, REMOVAL_WAIT);
}
