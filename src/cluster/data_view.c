#include "cluster/data_view.h"

#include "cluster/exports.h"
#include "node/kernel.h"
#include "stage/gather.h"
#include "sys/numbers.h"
#include "util/files.h"
#include "util/json.h"
#include "util/pool.h"
#include "util/timeout.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* The listing stops after the first time, unless it hangs or is in one huge directory. The third is
 * for finding out which of those it was. */
enum { LISTING_TIME = 3 * SECOND, LISTING_TIMEOUT = 12 * SECOND, GLANCE_TIMEOUT = 3 * SECOND };

/* It covers the time for which clients of NFS and sshfs keep attributes, and clocks that differ. */
enum { SETTLING_SECONDS = 300 };

/* Each path has a listing of its own, so that a large one does not cut a small one short. */
enum { LISTINGS_AT_ONCE = 8 };

/* To ask whether a file is readable may take a request to its server. */
enum { MOST_ACCESS_CHECKS = 256 };

/* What a child that may hang works on. */
struct viewing {
    const struct string_list *paths;
    int64_t settled_before;
    const json_t *manifest;
    struct data_view views[];
};

/* What the child keeps while it goes through the listing of one path. */
struct tally {
    struct data_view *view;
    int64_t settled_before;
    const struct gathering *data;
    const struct mounts *mounts;
    json_t *held; /* from a path of the manifest to the bytes that are not yet accounted for */
    uint64_t settled_direct, settled_linked; /* counts of files */
    unsigned access_checks;
};

int64_t data_view_settled_before(void)
{
    return (int64_t)time(NULL) - SETTLING_SECONDS;
}

static uint64_t hash_string(const char *text)
{
    return hash_text(text, strlen(text));
}

static bool is_on_own_disk(const struct mounts *mounts, const char *real)
{
    const struct mount *mount = mounts_find(mounts, real);
    return mount && (mount->kind == MOUNT_DISK || mount->kind == MOUNT_MEMORY);
}

uint64_t data_place(const struct mounts *mounts, const char *real, struct inode_id id, bool *is_own)
{
    char machine[64];
    struct export export;
    *is_own = is_on_own_disk(mounts, real);
    if (*is_own) {
        (void)kernel_read(machine, sizeof machine, "/proc/sys/kernel/random/boot_id");
        return hash_mix(hash_mix(hash_string(machine), id.dev), id.ino);
    }
    bool is_known = export_find(mounts, real, &export) && *export.path == '/';
    return is_known ? hash_mix(hash_string(export.server), hash_string(export.path)) : 0;
}

static void add_times(struct digest *digest, const struct found *item)
{
    digest->newest = item->mtime.sec > digest->newest ? item->mtime.sec : digest->newest;
    digest->changed = item->ctime.sec > digest->changed ? item->ctime.sec : digest->changed;
}

/* The mtime of a link says nothing of the data, and not every copy keeps it. */
static void add_file(struct tally *tally, struct digest *digest, uint64_t name,
                     const struct found *file)
{
    uint64_t *settled_count =
        digest == &tally->view->linked ? &tally->settled_linked : &tally->settled_direct;
    uint64_t untimed = hash_mix(name, file->size);
    uint64_t hash = S_ISLNK(file->mode) ? untimed : hash_mix(untimed, (uint64_t)file->mtime.sec);
    if (digest->count < DIGEST_SAMPLE) {
        digest->sample[digest->count] = hash;
        digest->untouched |= (uint64_t)(file->ctime.sec < tally->settled_before) << digest->count;
    }
    digest->count++;
    digest->all += hash;
    digest->untimed += untimed;
    add_times(digest, file);
    if (file->mtime.sec >= tally->settled_before)
        return;
    digest->settled += hash;
    if (++*settled_count >> digest->mark_count && digest->mark_count < DIGEST_MARKS)
        digest->marks[digest->mark_count++] = digest->settled;
}

static bool is_unreadable(struct tally *tally, const struct found *file)
{
    return !(file->mode & S_IROTH) && tally->access_checks++ < MOST_ACCESS_CHECKS &&
           access(file->path, R_OK) < 0 && errno == EACCES;
}

/* A manifest lists a file, or else the nearest directory above it that it lists at all. */
static uint64_t take_cached(const struct tally *tally, const struct found *file)
{
    char key[SHORT_PATH_MAX];
    snprintf(key, sizeof key, "%s", found_real(file));
    json_t *left = json_object_get(tally->held, key);
    for (size_t length = strlen(key); !left && length > 0; length--) {
        key[length] = '\0';
        left = key[length - 1] == '/' ? json_object_get(tally->held, key) : NULL;
    }
    uint64_t bytes = min_u64(file->size, (uint64_t)json_integer_value(left));
    json_integer_set(left, json_integer_value(left) - (json_int_t)bytes);
    return bytes;
}

/* Returns false at the first item that the listing had no time for. A digest is taken to be where
 * its first file or directory is. */
static bool add_item(struct tally *tally, const struct found *item)
{
    struct data_view *view = tally->view;
    bool is_root = item->parent == SIZE_MAX;
    bool is_behind_link = !is_root && tally->data->items[item->parent].real;
    bool is_unseen = !is_root && !item->id.ino && !item->mode && !item->error;
    uint64_t name = hash_string(item->path + strlen(tally->data->items->path));
    struct stat st;
    if (is_unseen && tally->data->is_cut_short && stat(item->path, &st) == 0)
        return false;
    if (!is_root && !is_behind_link && (item->real || !item->mode) && lstat(item->path, &st) == 0 &&
        S_ISLNK(st.st_mode)) {
        const struct found link = {.size = UINT64_MAX,
                                   .mtime.sec = st.st_mtime,
                                   .ctime.sec = st.st_ctime,
                                   .mode = S_IFLNK};
        add_file(tally, &view->direct, name, &link);
        view->broken_links += is_unseen || item->error;
    }
    struct digest *digest = item->real ? &view->linked : &view->direct;
    if (item->mode && (is_root || (item->real && !digest->newest)))
        digest->place = data_place(tally->mounts, found_real(item), item->id, &digest->is_own);
    if (S_ISDIR(item->mode))
        add_times(digest, item);
    if (!found_is_file(item))
        return true;
    add_file(tally, digest, name, item);
    view->files++;
    view->bytes += item->size;
    view->unreadable += is_unreadable(tally, item);
    if (is_on_own_disk(tally->mounts, found_real(item)))
        view->owned += item->size;
    else if (json_object_size(tally->held))
        view->cached += take_cached(tally, item);
    return true;
}

static json_t *index_manifest(const json_t *manifest)
{
    json_t *index = json_object();
    const json_t *held = json_object_get(manifest, "held");
    for (size_t i = 0; i < json_array_size(held); i++) {
        const json_t *entry = json_array_get(held, i);
        AUTO_FREE char *path = json_bytes_value(json_array_get(entry, 0));
        if (path)
            json_object_set_new_nocheck(index, path, json_copy(json_array_get(entry, 1)));
    }
    return index;
}

static void begin_view(const struct found *root, struct data_view *view)
{
    struct statvfs mount;
    view->error = root->error;
    view->is_read_only =
        !root->error && statvfs(root->path, &mount) == 0 && mount.f_flag & ST_RDONLY;
    view->mtime = root->mtime.sec;
    if (strlen(root->path) < sizeof view->real)
        snprintf(view->real, sizeof view->real, "%s", root->path);
}

struct listings {
    struct viewing *viewing;
    usec_t until;
    struct gathering *all; /* a thread writes only that of its own path, and that path's view */
};

static void list_one(void *context, size_t index)
{
    const struct listings *listings = context;
    struct gathering *data = &listings->all[index];
    struct data_view *view = &listings->viewing->views[index];
    data->until = listings->until;
    view->error = gather_path(data, listings->viewing->paths->items[index]);
    if (!view->error)
        begin_view(data->items, view);
    view->is_partial = data->is_cut_short;
}

static void list_all(void *context)
{
    struct viewing *viewing = context;
    size_t count = viewing->paths->count;
    AUTO_MOUNTS struct mounts *mounts = NULL;
    json_auto_t *held = index_manifest(viewing->manifest);
    AUTO_FREE struct gathering *all = calloc(count, sizeof *all);
    int code = all ? mounts_read(NULL, &mounts) : -ENOMEM;
    for (size_t i = 0; i < count; i++)
        viewing->views[i].error = code;
    if (code)
        return;
    pool_run(count, LISTINGS_AT_ONCE, list_one,
             &(struct listings){viewing, time_now() + LISTING_TIME, all});
    for (size_t i = 0; i < count; i++) {
        struct data_view *view = &viewing->views[i];
        struct tally tally = {view, viewing->settled_before, &all[i], mounts, .held = held};
        for (size_t j = 0; !view->error && j < all[i].count; j++)
            if (!add_item(&tally, &all[i].items[j]))
                break;
        if (view->files && view->unreadable == min_u64(view->files, MOST_ACCESS_CHECKS))
            view->error = -EACCES;
        gathering_free(&all[i]);
    }
}

/* Looks at no more than the paths themselves, and whether a directory begins to be listed. */
static void glance(void *context)
{
    struct viewing *viewing = context;
    for (size_t i = 0; i < viewing->paths->count; i++) {
        struct stat st = {0};
        AUTO_FREE char *real = realpath(viewing->paths->items[i], NULL);
        int code = real && stat(real, &st) == 0 ? 0 : -errno;
        AUTO_CLOSEDIR DIR *dir = real && S_ISDIR(st.st_mode) ? opendir(real) : NULL;
        for (const struct dirent *entry; dir && (entry = readdir(dir));)
            if (!is_dot_or_dots(entry->d_name))
                break;
        const struct found root = {real ? real : viewing->paths->items[i], .mtime.sec = st.st_mtime,
                                   .error = code};
        begin_view(&root, &viewing->views[i]);
        viewing->views[i].is_partial = true;
    }
}

struct data_view *data_views_take(const struct string_list *paths, int64_t settled_before,
                                  const json_t *manifest)
{
    size_t size = paths->count * sizeof(struct data_view);
    AUTO_FREE struct viewing *viewing = calloc(1, sizeof *viewing + size);
    struct data_view *views = viewing ? calloc(paths->count + 1, sizeof *views) : NULL;
    if (!views || !paths->count)
        return views;
    *viewing = (struct viewing){paths, settled_before, manifest};
    int code = call_within(list_all, viewing, sizeof *viewing + size, LISTING_TIMEOUT);
    if (code == -ETIMEDOUT)
        code = call_within(glance, viewing, sizeof *viewing + size, GLANCE_TIMEOUT);
    memcpy(views, viewing->views, size);
    for (size_t i = 0; code && i < paths->count; i++)
        views[i].error = code;
    return views;
}

/* JSON's integers are signed, so a hash may go as a negative one. */
static json_t *pack_hashes(const uint64_t *hashes, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_integer((json_int_t)hashes[i]));
    return array;
}

static size_t unpack_hashes(const json_t *array, uint64_t *hashes, size_t most)
{
    size_t count = min_u64(most, json_array_size(array));
    for (size_t i = 0; i < count; i++)
        hashes[i] = (uint64_t)json_integer_value(json_array_get(array, i));
    return count;
}

static json_t *digest_json(const struct digest *digest)
{
    return json_pack(
        "{sI sI sI sI sI sI so so sI sI sb}", "untimed", (json_int_t)digest->untimed, "untouched",
        (json_int_t)digest->untouched, "changed", (json_int_t)digest->changed, "count",
        (json_int_t)digest->count, "all", (json_int_t)digest->all, "settled",
        (json_int_t)digest->settled, "marks", pack_hashes(digest->marks, digest->mark_count),
        "sample", pack_hashes(digest->sample, min_u64(digest->count, DIGEST_SAMPLE)), "newest",
        (json_int_t)digest->newest, "place", (json_int_t)digest->place, "own", digest->is_own);
}

static void digest_parse(const json_t *json, struct digest *out)
{
    out->count = (uint64_t)json_get_integer(json, "count");
    out->all = (uint64_t)json_get_integer(json, "all");
    out->untimed = (uint64_t)json_get_integer(json, "untimed");
    out->untouched = (uint64_t)json_get_integer(json, "untouched");
    out->changed = json_get_integer(json, "changed");
    out->settled = (uint64_t)json_get_integer(json, "settled");
    out->mark_count = unpack_hashes(json_object_get(json, "marks"), out->marks, DIGEST_MARKS);
    (void)unpack_hashes(json_object_get(json, "sample"), out->sample, DIGEST_SAMPLE);
    out->newest = json_get_integer(json, "newest");
    out->place = (uint64_t)json_get_integer(json, "place");
    out->is_own = json_is_true(json_object_get(json, "own"));
}

json_t *data_view_json(const struct data_view *view)
{
    return json_pack("{si sb so sb sI so so so so so so so}", "error", view->error, "read_only",
                     view->is_read_only, "unreadable", json_count(view->unreadable), "partial",
                     view->is_partial, "mtime", (json_int_t)view->mtime, "direct",
                     digest_json(&view->direct), "linked", digest_json(&view->linked),
                     "broken_links", json_count(view->broken_links), "files",
                     json_count(view->files), "bytes", json_count(view->bytes), "owned",
                     json_count(view->owned), "cached", json_count(view->cached));
}

void data_view_parse(const json_t *json, struct data_view *out)
{
    *out = (struct data_view){
        .error = json_is_object(json) ? (int)json_get_integer(json, "error") : -ENOENT,
        .is_partial = json_is_true(json_object_get(json, "partial")),
        .is_read_only = json_is_true(json_object_get(json, "read_only")),
        .unreadable = (uint64_t)json_get_integer(json, "unreadable"),
        .mtime = json_get_integer(json, "mtime"),
        .broken_links = (uint64_t)json_get_integer(json, "broken_links"),
        .files = (uint64_t)json_get_integer(json, "files"),
        .bytes = (uint64_t)json_get_integer(json, "bytes"),
        .owned = (uint64_t)json_get_integer(json, "owned"),
        .cached = (uint64_t)json_get_integer(json, "cached"),
    };
    digest_parse(json_object_get(json, "direct"), &out->direct);
    digest_parse(json_object_get(json, "linked"), &out->linked);
}
