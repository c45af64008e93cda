#include "cluster/locality.h"

#include "cache/manifest.h"
#include "node/fstypes.h"
#include "stage/gather.h"
#include "util/array.h"
#include "util/cleanup.h"
#include "util/json.h"

#include <ctype.h>
#include <strings.h>

/* How long the data is listed at most. A part of a huge tree says as much as the whole. */
enum { LISTING_TIMEOUT = 5 * SECOND };

/* The data's files, sorted by real path, each with the bytes of all before it. One more entry at
 * the end has the total. */
struct index {
    struct indexed_file {
        const char *path;
        uint64_t size, before;
    } * files;
    size_t count;
};

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct indexed_file *)a)->path, ((const struct indexed_file *)b)->path);
}

/* A file that two of the paths lead to counts once. */
static int make_index(const struct gathering *data, struct index *out)
{
    size_t count = 0;
    *out = (struct index){calloc(data->files + 1, sizeof *out->files), 0};
    if (!out->files)
        return -ENOMEM;
    for (size_t i = 0; i < data->count; i++)
        if (found_is_file(&data->items[i]))
            out->files[count++] =
                (struct indexed_file){found_real(&data->items[i]), data->items[i].size, 0};
    qsort(out->files, count, sizeof *out->files, by_path);
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (out->count && by_path(&out->files[out->count - 1], &out->files[i]) == 0)
            continue;
        out->files[i].before = bytes;
        bytes += out->files[i].size;
        out->files[out->count++] = out->files[i];
    }
    out->files[out->count].before = bytes;
    return 0;
}

/* The bytes of the files that sort before `path`; if `inclusive`, also of the file or of the
 * directory's files that it names. */
static uint64_t bytes_before(const struct index *index, const char *path, bool inclusive)
{
    size_t length = strlen(path);
    length += !length || path[length - 1] != '/'; /* a file's name must match whole */
    size_t low = 0;
    for (size_t high = index->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strncmp(index->files[middle].path, path, length) < (int)inclusive)
            low = middle + 1;
        else
            high = middle;
    }
    return index->files[low].before;
}

/* Ignores the user and the domain, but for an address, which must match whole. */
static bool same_host(const char *a, const char *b)
{
    a = strchr(a, '@') ? strchr(a, '@') + 1 : a;
    b = strchr(b, '@') ? strchr(b, '@') + 1 : b;
    size_t length = isdigit((unsigned char)*a) ? strlen(a) : strcspn(a, ".");
    return length && strncasecmp(a, b, length) == 0 && (!b[length] || b[length] == '.');
}

static struct node_share *find(const struct locality *locality, const char *name)
{
    for (size_t i = 0; i < locality->count; i++)
        if (same_host(locality->nodes[i].name, name) || same_host(locality->nodes[i].host, name))
            return &locality->nodes[i];
    return NULL;
}

static struct node_share *add(struct locality *locality, const char *name)
{
    if (!ARRAY_RESERVE(locality->nodes, locality->capacity, locality->count + 1))
        return NULL;
    snprintf(locality->nodes[locality->count].name, HOST_NAME, "%s", name);
    return &locality->nodes[locality->count++];
}

/* The bytes that a manifest gives for a directory may be of other files than those that were asked
 * for. That can cost speed, and nothing else. */
static int take_manifest(struct locality *locality, const struct index *index,
                         const json_t *manifest)
{
    const json_t *held = json_object_get(manifest, "held");
    uint64_t bytes = 0;
    for (size_t i = 0; i < json_array_size(held); i++) {
        const json_t *entry = json_array_get(held, i);
        AUTO_FREE char *path = json_bytes_value(json_array_get(entry, 0));
        json_int_t size = json_integer_value(json_array_get(entry, 1));
        if (path && size > 0)
            bytes += min_u64((uint64_t)size,
                             bytes_before(index, path, true) - bytes_before(index, path, false));
    }
    const char *name = json_string_value(json_object_get(manifest, "node"));
    struct node_share *share =
        name && (bytes || json_object_get(manifest, "host")) ? add(locality, name) : NULL;
    if (share) {
        share->cached = min_u64(bytes, locality->bytes);
        share->noted = usec_from_seconds(json_number_value(json_object_get(manifest, "time")));
        json_get_text(manifest, "host", share->host, sizeof share->host);
    }
    return share || !bytes || !name ? 0 : -ENOMEM;
}

/* Whether one node has the mount's files on its own disk, and which. The server that a parallel
 * file system is mounted from does not hold its files. */
static bool owner_of(const struct mount *mount, char name[static NODE_NAME_SIZE])
{
    if (mount->kind == MOUNT_DISK || mount->kind == MOUNT_MEMORY) {
        node_own_name(name);
        return true;
    }
    const char *type = fstype_name(mount);
    return (strcmp(type, "NFS") == 0 || strcmp(type, "sshfs") == 0 || strcmp(type, "SMB") == 0) &&
           fstype_server(mount, name, NODE_NAME_SIZE);
}

static int take_disks(struct locality *locality, const struct index *index,
                      const struct mounts *mounts)
{
    const struct mount *last = NULL;
    struct node_share *owner = NULL;
    for (const struct indexed_file *at = index->files; at < index->files + index->count; at++) {
        char name[NODE_NAME_SIZE];
        const struct mount *mount = mounts_find(mounts, at->path);
        if (mount != last) {
            bool has_owner = mount && owner_of(mount, name);
            owner = has_owner ? find(locality, name) : NULL;
            if (has_owner && !owner && !(owner = add(locality, name)))
                return -ENOMEM;
        }
        last = mount;
        if (owner)
            owner->owned += at->size;
    }
    return 0;
}

static int by_fraction(const void *left, const void *right)
{
    const struct node_share *a = left;
    const struct node_share *b = right;
    int order = (a->fraction < b->fraction) - (a->fraction > b->fraction);
    if (!order)
        order = (a->owned < b->owned) - (a->owned > b->owned);
    return order ? order : hostlist_order(a->name, b->name);
}

static int add_shares(const struct gathering *data, const struct mounts *mounts,
                      const json_t *manifests, struct locality *out)
{
    struct index index;
    int code = make_index(data, &index);
    if (code)
        return code;
    out->files = index.count;
    out->bytes = index.files[index.count].before;
    out->is_partial = data->is_cut_short;
    for (size_t i = 0; i < data->count && data->items[i].parent == SIZE_MAX; i++)
        out->fingerprint += hash_text(data->items[i].path, strlen(data->items[i].path));
    for (size_t i = 0; !code && i < json_array_size(manifests); i++)
        code = take_manifest(out, &index, json_array_get(manifests, i));
    if (!code)
        code = take_disks(out, &index, mounts);
    free(index.files);
    for (size_t i = 0; i < out->count && out->bytes; i++)
        out->nodes[i].fraction =
            (double)min_u64(out->bytes, out->nodes[i].cached + out->nodes[i].owned) /
            (double)out->bytes;
    if (out->count)
        qsort(out->nodes, out->count, sizeof *out->nodes, by_fraction);
    while (out->count && out->nodes[out->count - 1].fraction <= 0)
        out->count--;
    return code;
}

/* The nodes need not share the state directory, so their answers are saved here too. A node that
 * has answered goes by the name that reached it, which need not be the one that it calls itself. */
static json_t *load_manifests(const char *state, const json_t *answers)
{
    json_t *manifests = manifests_load(state);
    for (size_t i = 0; i < json_array_size(answers); i++) {
        const json_t *answer = json_array_get(answers, i);
        json_auto_t *manifest = json_deep_copy(json_object_get(answer, "result"));
        if (!json_is_object(manifest))
            continue;
        (void)manifest_save(state, manifest);
        for (size_t j = json_array_size(manifests); j-- > 0;)
            if (json_equal(json_object_get(json_array_get(manifests, j), "node"),
                           json_object_get(manifest, "node")))
                json_array_remove(manifests, j);
        json_object_set(manifest, "host", json_object_get(manifest, "node"));
        json_object_set(manifest, "node", json_object_get(answer, "name"));
        json_array_append(manifests, manifest);
    }
    return manifests;
}

int locality_find(const struct string_list *paths, const char *state, const json_t *answers,
                  struct locality *out, struct error *error)
{
    json_auto_t *manifests = load_manifests(state, answers);
    AUTO(gathering_free)
    struct gathering data = {.until = time_now() + LISTING_TIMEOUT};
    AUTO_MOUNTS struct mounts *mounts = NULL;
    const char *path = paths->items[0];
    *out = (struct locality){0};
    int code = gather_paths(&data, paths) == 0 ? mounts_read(NULL, &mounts) : -ENOMEM;
    for (size_t root = 0; !code && root < paths->count; root++)
        if ((code = data.items[root].error))
            path = paths->items[root];
    if (!code)
        code = add_shares(&data, mounts, manifests, out);
    return code ? error_set(error, code, "cannot look at %.800s: %s", path, strerror(-code)) : 0;
}

void locality_free(struct locality *locality)
{
    free(locality->nodes);
    *locality = (struct locality){0};
}

double locality_fraction(const struct locality *locality, const char *name)
{
    const struct node_share *share = find(locality, name);
    return share ? share->fraction : 0;
}
