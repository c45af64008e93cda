#include "cluster/data_view.h"

#include "cluster/exports.h"
#include "node/kernel.h"
#include "stage/gather.h"
#include "sys/numbers.h"
#include "util/files.h"
#include "util/json.h"
#include "util/timeout.h"

#include <sys/stat.h>

/* The listing stops after the first time, unless it hangs or is in one huge directory. The third is
 * for finding out which of those it was. */
enum { LISTING_TIME = 3 * SECOND, LISTING_TIMEOUT = 12 * SECOND, GLANCE_TIMEOUT = 3 * SECOND };

/* It covers the time for which clients of NFS and sshfs keep attributes, and clocks that differ. */
enum { SETTLING_SECONDS = 300 };

/* What a child that may hang works on. */
struct viewing {
    const struct string_list *paths;
    int64_t settled_before;
    const json_t *manifest;
    struct data_view views[];
};

/* What the child keeps while it goes through the listing. */
struct tally {
    struct viewing *viewing;
    const struct gathering *data;
    const struct mounts *mounts;
    json_t *held;     /* from a path of the manifest to the bytes that are not yet accounted for */
    uint64_t machine; /* a hash of the kernel's boot id */
    uint64_t (*settled_counts)[2]; /* for each view, in its two digests */
};

int64_t data_view_settled_before(void)
{
    return (int64_t)time(NULL) - SETTLING_SECONDS;
}

static uint64_t hash_string(const char *text)
{
    return hash_text(text, strlen(text));
}

static bool is_own(const struct tally *tally, const char *real)
{
    const struct mount *mount = mounts_find(tally->mounts, real);
    return mount && (mount->kind == MOUNT_DISK || mount->kind == MOUNT_MEMORY);
}

/* A digest is taken to be where its first file or directory is. */
static void locate(const struct tally *tally, const struct found *first, struct digest *digest)
{
    struct export export;
    digest->is_own = is_own(tally, found_real(first));
    if (digest->is_own)
        digest->place = hash_mix(hash_mix(tally->machine, first->id.dev), first->id.ino);
    else if (export_find(tally->mounts, found_real(first), &export) && *export.path == '/')
        digest->place = hash_mix(hash_string(export.server), hash_string(export.path));
}

static void add_file(const struct tally *tally, size_t root, struct digest *digest,
                     uint64_t name_and_size, int64_t mtime)
{
    uint64_t *settled_count =
        &tally->settled_counts[root][digest == &tally->viewing->views[root].linked];
    if (digest->count < DIGEST_SAMPLE)
        digest->sample[digest->count] = hash_mix(name_and_size, (uint64_t)mtime);
    digest->count++;
    digest->all += name_and_size;
    digest->newest = mtime > digest->newest ? mtime : digest->newest;
    if (mtime >= tally->viewing->settled_before)
        return;
    digest->settled += name_and_size;
    if (++*settled_count >> digest->mark_count && digest->mark_count < DIGEST_MARKS)
        digest->marks[digest->mark_count++] = digest->settled;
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

/* Returns false at the first item that the listing had no time for. */
static bool add_item(const struct tally *tally, size_t root, const struct found *item)
{
    struct data_view *view = &tally->viewing->views[root];
    bool is_root = item->parent == SIZE_MAX;
    bool is_behind_link = !is_root && tally->data->items[item->parent].real;
    bool is_unseen = !is_root && !item->id.ino && !item->mode && !item->error;
    uint64_t name = hash_string(item->path + strlen(tally->data->items[root].path));
    struct stat st;
    if (is_unseen && tally->data->is_cut_short && stat(item->path, &st) == 0)
        return false;
    if (!is_root && !is_behind_link && (item->real || !item->mode) && lstat(item->path, &st) == 0 &&
        S_ISLNK(st.st_mode)) {
        add_file(tally, root, &view->direct, hash_mix(name, UINT64_MAX), st.st_mtime);
        view->broken_links += is_unseen || item->error;
    }
    struct digest *digest = item->real ? &view->linked : &view->direct;
    if (item->mode && (is_root || (item->real && !digest->newest)))
        locate(tally, item, digest);
    if (S_ISDIR(item->mode) && item->mtime.sec > digest->newest)
        digest->newest = item->mtime.sec;
    if (!found_is_file(item))
        return true;
    add_file(tally, root, digest, hash_mix(name, item->size), item->mtime.sec);
    view->files++;
    view->bytes += item->size;
    if (is_own(tally, found_real(item)))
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
    view->error = root->error;
    view->mtime = root->mtime.sec;
    if (strlen(root->path) < sizeof view->real)
        snprintf(view->real, sizeof view->real, "%s", root->path);
}

static void list_all(void *context)
{
    struct viewing *viewing = context;
    size_t count = viewing->paths->count;
    char machine[64];
    AUTO(gathering_free) struct gathering data = {.until = time_now() + LISTING_TIME};
    AUTO_MOUNTS struct mounts *mounts = NULL;
    json_auto_t *held = index_manifest(viewing->manifest);
    AUTO_FREE void *counts = calloc(count, sizeof(uint64_t[2]));
    int code = counts ? gather_paths(&data, viewing->paths) : -ENOMEM;
    code = code ? code : mounts_read(NULL, &mounts);
    (void)kernel_read(machine, sizeof machine, "/proc/sys/kernel/random/boot_id");
    const struct tally tally = {viewing, &data, mounts, held, hash_string(machine), counts};
    for (size_t i = 0; i < count; i++) {
        viewing->views[i].error = code;
        if (!code) {
            begin_view(&data.items[i], &viewing->views[i]);
            viewing->views[i].is_partial = data.is_cut_short && S_ISDIR(data.items[i].mode);
        }
    }
    for (size_t i = 0; !code && i < data.count; i++) {
        size_t root = i;
        while (data.items[root].parent != SIZE_MAX)
            root = data.items[root].parent;
        if (!add_item(&tally, root, &data.items[i]))
            break;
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

static uint64_t number_at(const json_t *json, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(json, key));
}

static json_t *digest_json(const struct digest *digest)
{
    return json_pack("{sI sI sI so so sI sI sb}", "count", (json_int_t)digest->count, "all",
                     (json_int_t)digest->all, "settled", (json_int_t)digest->settled, "marks",
                     pack_hashes(digest->marks, digest->mark_count), "sample",
                     pack_hashes(digest->sample, min_u64(digest->count, DIGEST_SAMPLE)), "newest",
                     (json_int_t)digest->newest, "place", (json_int_t)digest->place, "own",
                     digest->is_own);
}

static void digest_parse(const json_t *json, struct digest *out)
{
    out->count = number_at(json, "count");
    out->all = number_at(json, "all");
    out->settled = number_at(json, "settled");
    out->mark_count = unpack_hashes(json_object_get(json, "marks"), out->marks, DIGEST_MARKS);
    (void)unpack_hashes(json_object_get(json, "sample"), out->sample, DIGEST_SAMPLE);
    out->newest = (int64_t)number_at(json, "newest");
    out->place = number_at(json, "place");
    out->is_own = json_is_true(json_object_get(json, "own"));
}

json_t *data_view_json(const struct data_view *view)
{
    return json_pack("{si sb sI so so so so so so so}", "error", view->error, "partial",
                     view->is_partial, "mtime", (json_int_t)view->mtime, "direct",
                     digest_json(&view->direct), "linked", digest_json(&view->linked),
                     "broken_links", json_count(view->broken_links), "files",
                     json_count(view->files), "bytes", json_count(view->bytes), "owned",
                     json_count(view->owned), "cached", json_count(view->cached));
}

void data_view_parse(const json_t *json, struct data_view *out)
{
    *out = (struct data_view){
        .error = json_is_object(json) ? (int)number_at(json, "error") : -ENOENT,
        .is_partial = json_is_true(json_object_get(json, "partial")),
        .mtime = (int64_t)number_at(json, "mtime"),
        .broken_links = number_at(json, "broken_links"),
        .files = number_at(json, "files"),
        .bytes = number_at(json, "bytes"),
        .owned = number_at(json, "owned"),
        .cached = number_at(json, "cached"),
    };
    digest_parse(json_object_get(json, "direct"), &out->direct);
    digest_parse(json_object_get(json, "linked"), &out->linked);
}
