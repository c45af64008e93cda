#include "writeback/spool.h"

#include "cache/manifest.h"
#include "cache/place.h"
#include "cache/trees.h"
#include "node/kernel.h"
#include "sys/numbers.h"
#include "util/cleanup.h"
#include "util/files.h"
#include "util/json.h"
#include "writeback/status.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <unistd.h>

#define HEX_DIGITS "0123456789abcdef"

enum {
    OUTPUT_FORMAT = 1,
    WRITE_BACK_FORMAT = 2, /* which a release that knows only --output must not take up */
    BOOT_ID_SIZE = 40,
    NEW_FOR = 60,      /* seconds for which an ID.new may exist without its lock */
    LOCK_TRIES = 1000, /* a killed uploader holds the lock until its last request is answered */
    LOCK_PAUSE = 5 * MILLISECOND,
};

int format_path(char out[static PATH_MAX], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(out, PATH_MAX, format, arguments);
    va_end(arguments);
    return length < PATH_MAX ? 0 : -ENAMETOOLONG;
}

static void read_boot(char out[static BOOT_ID_SIZE])
{
    (void)kernel_read(out, BOOT_ID_SIZE, "/proc/sys/kernel/random/boot_id");
}

/* The directory that holds files/ for a job on several nodes. */
static int name_shared(const struct spool *spool, char out[static PATH_MAX])
{
    const char *place = spool->config.destination;
    int length =
        (int)(spool->config.is_zip ? (size_t)(strrchr(place, '/') - place) : strlen(place));
    return format_path(out, "%.*s/" TEMP_PREFIX "%s.d", length, place, spool->id);
}

/* The local directory gets the destination's name, since programs go by endings such as .zarr. */
static int name_local(struct spool *spool)
{
    const char *name = strrchr(spool->config.destination, '/') + 1;
    int length = (int)strlen(name) - (spool->config.is_zip ? (int)strlen(".zip") : 0);
    if (length <= 0 || strspn(name, ".") >= (size_t)length)
        length = (int)strlen(name = "output");
    char top[PATH_MAX];
    int above = (int)(strrchr(spool->path, '/') - spool->path);
    int error = spool->config.is_shared
                    ? name_shared(spool, top)
                    : format_path(top, "%.*s/%s", above, spool->path, spool->id);
    const char *top_now = spool->config.is_shared ? top : spool->path;
    if (error || (error = format_path(spool->job_path, "%s/files/%.*s", top, length, name)) ||
        (error = format_path(spool->files, "%s/files", top_now)))
        return error;
    return format_path(spool->local, "%s/%.*s", spool->files, length, name);
}

static json_t *json_string_bytes(const char *text)
{
    return json_bytes(text, strlen(text));
}

static json_t *json_of_list(const struct string_list *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, json_string_bytes(list->items[i]));
    return array;
}

static int read_list(const json_t *array, struct string_list *list)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (!string_list_take(list, json_bytes_value(json_array_get(array, i))))
            return SPOOL_DAMAGED;
    return 0;
}

static int format_of(const struct spool_config *config)
{
    return config->write_back.count ? WRITE_BACK_FORMAT : OUTPUT_FORMAT;
}

/* Whether each is a number in hexadecimal, a space and a path. */
static bool are_numbered_paths(const struct string_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i][strspn(list->items[i], HEX_DIGITS)] != ' ')
            return false;
    return true;
}

static int write_config(const struct spool *spool)
{
    const struct spool_config *config = &spool->config;
    char boot[BOOT_ID_SIZE];
    read_boot(boot);
    json_auto_t *root =
        json_pack("{si so sb sb so so sI sI sI sI ss}", "format", format_of(config), "destination",
                  json_string_bytes(config->destination), "zip", config->is_zip, "prunes",
                  config->prunes, "command", json_string_bytes(config->command), "last",
                  json_of_list(&config->last), "rate", (json_int_t)config->rate, "storage_type",
                  (json_int_t)config->storage_type, "started", (json_int_t)spool->started,
                  "archive_before", (json_int_t)config->archive_before, "boot", boot);
    json_put(root, "spelling", json_string_bytes(config->spelling));
    json_put(root, "replaces", json_boolean(config->replaces));
    json_put(root, "last_needs_success", json_boolean(config->last_needs_success));
    json_put(root, "shared", json_boolean(config->is_shared));
    json_put(root, "lacks_rename", json_boolean(config->lacks_rename));
    json_put(root, "umask", json_integer(config->umask));
    json_put(root, "usual_mode", json_integer(config->usual_mode));
    json_put(root, "stand_ins", json_of_list(&config->placeholders));
    json_put(root, "may_hide_arrays", json_boolean(config->may_hide_arrays));
    if (config->write_back.count)
        json_put(root, "write_back", json_of_list(&config->write_back));
    AUTO_FREE char *text = json_dumps(root, JSON_INDENT(1));
    if (!text)
        return -ENOMEM;
    AUTO_CLOSE int fd = openat(spool->fd, "order", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int error = fd < 0 ? -errno : write_all_at(fd, text, strlen(text), 0);
    return !error && fdatasync(fd) < 0 ? -errno : error;
}

static int read_config(struct spool *spool)
{
    struct spool_config *config = &spool->config;
    AUTO_CLOSE int fd = openat(spool->fd, "order", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    json_auto_t *root = fd < 0 ? NULL : json_loadfd(fd, 0, NULL);
    const json_t *spelling = json_object_get(root, "spelling");
    config->spelling = json_bytes_value(spelling ? spelling : json_object_get(root, "destination"));
    config->replaces = json_is_true(json_object_get(root, "replaces"));
    config->last_needs_success = json_is_true(json_object_get(root, "last_needs_success"));
    config->is_shared = json_is_true(json_object_get(root, "shared"));
    config->lacks_rename = json_is_true(json_object_get(root, "lacks_rename"));
    config->umask = (mode_t)json_integer_value(json_object_get(root, "umask"));
    config->usual_mode = (mode_t)json_integer_value(json_object_get(root, "usual_mode"));
    config->may_hide_arrays = json_is_true(json_object_get(root, "may_hide_arrays"));
    config->destination = json_bytes_value(json_object_get(root, "destination"));
    config->command = json_bytes_value(json_object_get(root, "command"));
    config->is_zip = json_is_true(json_object_get(root, "zip"));
    config->prunes = json_is_true(json_object_get(root, "prunes"));
    config->rate = (uint64_t)json_integer_value(json_object_get(root, "rate"));
    config->storage_type = (uint64_t)json_integer_value(json_object_get(root, "storage_type"));
    config->archive_before = (uint64_t)json_integer_value(json_object_get(root, "archive_before"));
    spool->started = (time_t)json_integer_value(json_object_get(root, "started"));
    bool is_valid =
        read_list(json_object_get(root, "write_back"), &config->write_back) == 0 &&
        json_integer_value(json_object_get(root, "format")) == format_of(config) &&
        config->command && config->destination && *config->destination == '/' && config->spelling &&
        *config->spelling == '/' && read_list(json_object_get(root, "last"), &config->last) == 0 &&
        read_list(json_object_get(root, "stand_ins"), &config->placeholders) == 0 &&
        are_numbered_paths(&config->placeholders) && are_numbered_paths(&config->write_back);

    char then[BOOT_ID_SIZE], now[BOOT_ID_SIZE];
    json_get_text(root, "boot", then, sizeof then);
    read_boot(now);
    spool->has_rebooted = strcmp(then, now) != 0;
    return is_valid ? name_local(spool) : SPOOL_DAMAGED;
}

void spool_choose_id(char id[static SPOOL_ID + 1])
{
    char seed[64] = "";
    struct timespec now = {0};
    (void)kernel_read(seed, sizeof seed, "/proc/sys/kernel/random/uuid");
    (void)clock_gettime(CLOCK_REALTIME, &now);
    uint64_t hash = hash_mix(hash_text(seed, strlen(seed)), (uint64_t)getpid());
    hash = hash_mix(hash_mix(hash, (uint64_t)now.tv_sec), (uint64_t)now.tv_nsec);
    snprintf(id, SPOOL_ID + 1, "%012" PRIx64, hash >> 16);
}

static int make_empty(const struct spool *spool, const char *name)
{
    int fd = openat(spool->fd, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 || close(fd) < 0 ? -errno : 0;
}

int spool_create(const char *parent, struct spool_config *config, struct spool *out)
{
    *out = (struct spool){.fd = -1, .config = *config, .started = time(NULL)};
    *config = (struct spool_config){0};
    spool_choose_id(out->id);
    if (snprintf(out->path, PATH_MAX, "%s/%s.new", parent, out->id) >= PATH_MAX - 1 ||
        name_local(out) < 0)
        return -ENAMETOOLONG;
    if (mkdir(out->path, 0700) < 0 ||
        (out->fd = open(out->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        flock(out->fd, LOCK_EX) < 0)
        return -errno;
    int error = make_empty(out, CLOSES_FILE);
    if (error || (error = make_empty(out, LAUNCHES_FILE)) || (error = make_dirs(out->files)))
        return error;
    return mkdir(out->local, 0777) < 0 ? -errno : 0;
}

static int set_ending(struct spool *spool, const char *ending)
{
    char path[PATH_MAX];
    int kept = (int)(strrchr(spool->path, '/') - spool->path);
    if (format_path(path, "%.*s/%s%s", kept, spool->path, spool->id, ending) < 0)
        return -ENAMETOOLONG;
    if (rename(spool->path, path) < 0)
        return -errno;
    memcpy(spool->path, path, sizeof path);
    return name_local(spool);
}

int spool_commit(struct spool *spool)
{
    int error = write_config(spool);
    return error ? error : set_ending(spool, "");
}

int spool_retire(struct spool *spool)
{
    return set_ending(spool, ".done");
}

void spool_remove(const struct spool *spool)
{
    char shared[PATH_MAX];
    if (spool->config.is_shared && name_shared(spool, shared) == 0)
        remove_tree(AT_FDCWD, shared);
    remove_tree(AT_FDCWD, spool->path);
}

/* A process's start time, which tells it from a later one with its id. 0 if it has ended. */
static uint64_t birth_of(pid_t pid)
{
    struct task_stat stat;
    return pid > 0 && kernel_task_stat(pid, 0, &stat) == 0 && stat.state != 'Z' && !stat.exiting
               ? stat.birth + 1
               : 0;
}

void spool_note_job(const struct spool *spool)
{
    AUTO_CLOSE int fd = openat(spool->fd, "job", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0)
        dprintf(fd, "%d %" PRIu64 " %d %" PRIu64 "\n", getppid(), birth_of(getppid()), getpid(),
                birth_of(getpid()));
}

/* It is a symbolic link because that needs no block, so it works on a full disk. */
void spool_note_success(const struct spool *spool)
{
    (void)!symlinkat("order", spool->fd, "succeeded");
}

bool spool_job_succeeded(const struct spool *spool)
{
    return faccessat(spool->fd, "succeeded", F_OK, 0) == 0;
}

void spool_note_alive(const struct spool *spool)
{
    (void)utimensat(spool->fd, "job", NULL, 0);
}

/* A free lock does not show that the run is over, since a job runs on if only hither is killed. */
static bool has_living_process(const struct spool *spool)
{
    char text[128];
    char *at = text;
    (void)kernel_read(text, sizeof text, "%s/job", spool->path);
    for (pid_t pid; !spool->has_rebooted && (pid = (pid_t)strtol(at, &at, 10));) {
        uint64_t birth = strtoull(at, &at, 10);
        if (birth && birth == birth_of(pid))
            return true;
    }
    return false;
}

static bool is_free(int fd)
{
    return flock(fd, LOCK_SH | LOCK_NB) == 0 && flock(fd, LOCK_UN) == 0;
}

static int take_lock(int fd, bool waits)
{
    for (int tries = 1; flock(fd, LOCK_EX | LOCK_NB) < 0; tries++) {
        if (!waits || tries == LOCK_TRIES)
            return SPOOL_IN_USE;
        usleep(LOCK_PAUSE);
    }
    return 0;
}

static bool starts_with_id(const char *name)
{
    return strspn(name, HEX_DIGITS) == SPOOL_ID;
}

int spool_open(const char *path, bool to_work, struct spool *out)
{
    struct stat st;
    *out = (struct spool){.fd = -1};
    if (!realpath(path, out->path) ||
        (out->fd = open(out->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        fstat(out->fd, &st) < 0)
        return -errno;
    const char *name = strrchr(out->path, '/') + 1;
    if (!starts_with_id(name) || name[SPOOL_ID])
        return SPOOL_DAMAGED;
    if (st.st_uid != geteuid()) /* another user must not decide where we write */
        return -EPERM;
    memcpy(out->id, name, SPOOL_ID);
    int damage = read_config(out);
    out->last_alive = fstatat(out->fd, "job", &st, 0) == 0 ? st.st_mtime : out->started;
    if (has_living_process(out))
        return SPOOL_IN_USE;
    int error = to_work ? take_lock(out->fd, true) : is_free(out->fd) ? 0 : SPOOL_IN_USE;
    /* The previous holder of the lock may have finished the spool and removed it. */
    if (!error && to_work && access(out->path, F_OK) < 0)
        return -errno;
    return error ? error : damage;
}

void spool_config_clear(struct spool_config *config)
{
    free(config->destination);
    free(config->spelling);
    free(config->command);
    string_list_clear(&config->placeholders);
    string_list_clear(&config->last);
    string_list_clear(&config->write_back);
    *config = (struct spool_config){0};
}

void spool_close(struct spool *spool)
{
    close_open(&spool->fd);
    spool_config_clear(&spool->config);
}

int spool_open_nameless(const struct spool *spool)
{
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/copy-XXXXXX", spool->path);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    (void)unlink(path);
    return fd;
}

bool spool_is_in_memory(const struct spool *spool)
{
    struct statfs disk;
    return fstatfs(spool->fd, &disk) == 0 &&
           (disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC);
}

bool spool_exists(const struct spool *spool)
{
    return access(spool->path, F_OK) == 0 && faccessat(spool->fd, "order", F_OK, 0) == 0;
}

int spool_check_dir(const struct spool *spool, const char *path)
{
    struct statfs storage;
    for (size_t i = 0; i < spool->config.write_back.count; i++) {
        char *dir;
        uint64_t type = strtoull(spool->config.write_back.items[i], &dir, 16);
        if (path_below(path, ++dir) && statfs(dir, &storage) == 0)
            return (uint64_t)storage.f_type == type ? 0 : UPLOAD_NOT_MOUNTED;
    }
    return UPLOAD_NO_DESTINATION;
}

static void remove_if_abandoned(int parent, const char *name, bool waits)
{
    struct stat st;
    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return;
    bool is_done = strcmp(name + SPOOL_ID, ".done") == 0;
    bool is_abandoned = is_done || (strcmp(name + SPOOL_ID, ".new") == 0 && fstat(fd, &st) == 0 &&
                                    st.st_mtime + NEW_FOR < time(NULL));
    if (is_abandoned && take_lock(fd, waits && is_done) == 0)
        remove_tree(parent, name);
}

void spools_list(const char *cache, bool waits, struct string_list *found)
{
    char parent[PATH_MAX];
    struct stat st;
    snprintf(parent, sizeof parent, "%.4000s/" SPOOL_FORMAT, cache);
    AUTO_CLOSEDIR DIR *dir = NULL;
    if (open_dir(AT_FDCWD, parent, &dir) < 0 || fstat(dirfd(dir), &st) < 0 ||
        st.st_uid != geteuid())
        return;
    for (const struct dirent *dirent; (dirent = readdir(dir));) {
        char path[PATH_MAX + NAME_MAX + 2];
        if (!starts_with_id(dirent->d_name))
            continue;
        snprintf(path, sizeof path, "%s/%s", parent, dirent->d_name);
        if (dirent->d_name[SPOOL_ID])
            remove_if_abandoned(dirfd(dir), dirent->d_name, waits);
        else if (!string_list_has(found, path))
            (void)string_list_add(found, path);
    }
}

static int registry_path(const char *state, const char *id, char out[static PATH_MAX])
{
    char node[NODE_NAME_SIZE];
    node_own_name(node);
    return state ? format_path(out, "%s/" SPOOL_FORMAT "/%s/%.*s", state, node, SPOOL_ID, id)
                 : -ENOENT;
}

void spool_register(const char *state, const struct spool *spool)
{
    char dir[PATH_MAX], path[PATH_MAX];
    if (registry_path(state, spool->id, path) == 0 && symlink(spool->path, path) < 0 &&
        registry_path(state, "", dir) == 0 && make_dirs(dir) == 0)
        (void)!symlink(spool->path, path);
}

void spool_unregister(const char *state, const char *spool_path)
{
    char link[PATH_MAX];
    if (registry_path(state, basename(spool_path), link) == 0)
        (void)unlink(link);
}

static void list_links(int parent, const char *name, struct string_list *found)
{
    AUTO_CLOSEDIR DIR *dir = NULL;
    (void)open_dir(parent, name, &dir);
    for (const struct dirent *dirent; dir && (dirent = readdir(dir));) {
        char target[PATH_MAX] = "";
        if (*dirent->d_name != '.' &&
            readlinkat(dirfd(dir), dirent->d_name, target, sizeof target - 1) > 0 &&
            !string_list_has(found, target))
            (void)string_list_add(found, target);
    }
}

void spools_list_registered(const char *state, struct string_list *found)
{
    char dir[PATH_MAX];
    if (registry_path(state, "", dir) == 0)
        list_links(AT_FDCWD, dir, found);
}

void spools_other_nodes(const char *state, struct string_list *nodes)
{
    char path[PATH_MAX], own[NODE_NAME_SIZE];
    node_own_name(own);
    AUTO_CLOSEDIR DIR *dir = NULL;
    if (state && format_path(path, "%s/" SPOOL_FORMAT, state) == 0)
        (void)open_dir(AT_FDCWD, path, &dir);
    for (const struct dirent *dirent; dir && (dirent = readdir(dir));) {
        AUTO(string_list_clear) struct string_list found = {0};
        if (*dirent->d_name != '.' && strcmp(dirent->d_name, own) != 0)
            list_links(dirfd(dir), dirent->d_name, &found);
        if (found.count)
            (void)string_list_add(nodes, dirent->d_name);
    }
}

void spools_list_all(const char *cache, const char *state, bool waits, struct string_list *found)
{
    AUTO(string_list_clear) struct string_list caches = {0};
    char real[PATH_MAX];
    if (!cache)
        place_list_defaults(&caches);
    else if (realpath(cache, real))
        (void)string_list_add(&caches, real);
    for (size_t i = 0; i < caches.count; i++)
        spools_list(caches.items[i], waits, found);
    spools_list_registered(state, found);
}
