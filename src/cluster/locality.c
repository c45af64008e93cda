#include "cluster/locality.h"

#include "cache/manifest.h"
#include "node/fstypes.h"
#include "stage/gather.h"
#include "util/array.h"
#include "util/cleanup.h"
#include "util/json.h"
#include "util/pool.h"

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

/* One of the names that a node goes by. */
struct node_alias {
    const char *name;
    const struct node_share *share;
};

/* Steps over a user's name, and gives the length up to the domain. An address has no domain. */
static size_t short_name(const char **name)
{
    const char *at = strchr(*name, '@');
    *name = at ? at + 1 : *name;
    return (*name)[strspn(*name, "0123456789.")] ? strcspn(*name, ".") : strlen(*name);
}

static int host_order(const char *a, const char *b)
{
    size_t left = short_name(&a);
    size_t right = short_name(&b);
    return left != right ? (left > right) - (left < right) : strncasecmp(a, b, left);
}

static struct node_share *find(const struct locality *locality, const char *name)
{
    for (size_t i = 0; *name && i < locality->count; i++)
        if (!host_order(locality->nodes[i].name, name) ||
            !host_order(locality->nodes[i].host, name))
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

/* What the threads that read and save manifests share. */
struct tally {
    const struct index *index;
    const char *state;
    const json_t *answers;
    const json_t *answered; /* its keys are what the nodes that have answered call themselves */
    pthread_mutex_t lock;   /* over the rest */
    struct locality *locality;
    int error;
};

/* The bytes that a manifest gives for a directory may be of other files than those that were asked
 * for. That can cost speed, and nothing else. */
static uint64_t bytes_held(const struct index *index, const json_t *manifest)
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
    return bytes;
}

/* `host` is what the node calls itself, if it was reached by `name`; and otherwise NULL. */
static void take_manifest(struct tally *tally, const json_t *manifest, const char *name,
                          const char *host)
{
    uint64_t bytes = bytes_held(tally->index, manifest);
    if (!bytes && !host)
        return;
    LOCK_SCOPE(&tally->lock);
    struct node_share *share = add(tally->locality, name);
    if (!share) {
        tally->error = -ENOMEM;
        return;
    }
    share->cached = min_u64(bytes, tally->locality->bytes);
    share->noted = usec_from_seconds(json_number_value(json_object_get(manifest, "time")));
    snprintf(share->host, sizeof share->host, "%s", host ? host : "");
}

static void take_stored(void *context, const json_t *manifest)
{
    struct tally *tally = context;
    const char *name = json_string_value(json_object_get(manifest, "node"));
    if (!json_object_get(tally->answered, name))
        take_manifest(tally, manifest, name, NULL);
}

/* The nodes need not share the state directory, so their answers are saved here too. A node that
 * has answered goes by the name that reached it, which need not be the one that it calls itself. */
static void take_answer(void *context, size_t index)
{
    struct tally *tally = context;
    const json_t *answer = json_array_get(tally->answers, index);
    const json_t *manifest = json_object_get(answer, "result");
    const char *name = json_string_value(json_object_get(answer, "name"));
    if (!name || !json_is_object(manifest))
        return;
    (void)manifest_save(tally->state, manifest);
    take_manifest(tally, manifest, name, json_string_value(json_object_get(manifest, "node")));
}

static int take_caches(struct locality *locality, const struct index *index, const char *state,
                       const json_t *answers)
{
    json_auto_t *answered = json_object();
    for (size_t i = 0; i < json_array_size(answers); i++) {
        const json_t *manifest = json_object_get(json_array_get(answers, i), "result");
        json_put(answered, json_string_value(json_object_get(manifest, "node")), json_true());
    }
    struct tally tally = {index, state, answers, answered, PTHREAD_MUTEX_INITIALIZER, locality, 0};
    manifests_visit(state, take_stored, &tally);
    pool_run(json_array_size(answers), MANIFEST_THREADS, take_answer, &tally);
    return tally.error;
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

/* Of the nodes that share a name, the best comes first. */
static int by_alias(const void *left, const void *right)
{
    const struct node_alias *a = left;
    const struct node_alias *b = right;
    int order = host_order(a->name, b->name);
    return order ? order : (a->share > b->share) - (a->share < b->share);
}

static int sort_aliases(struct locality *locality)
{
    locality->aliases = calloc(2 * locality->count + 1, sizeof *locality->aliases);
    if (!locality->aliases)
        return -ENOMEM;
    for (size_t i = 0; i < locality->count; i++) {
        const struct node_share *share = &locality->nodes[i];
        locality->aliases[2 * i] = (struct node_alias){share->name, share};
        locality->aliases[2 * i + 1] =
            (struct node_alias){*share->host ? share->host : share->name, share};
    }
    qsort(locality->aliases, 2 * locality->count, sizeof *locality->aliases, by_alias);
    return 0;
}

static int add_shares(const struct gathering *data, const struct mounts *mounts, const char *state,
                      const json_t *answers, struct locality *out)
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
    code = take_caches(out, &index, state, answers);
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
    return code ? code : sort_aliases(out);
}

int locality_find(const struct string_list *paths, const char *state, const json_t *answers,
                  struct locality *out, struct error *error)
{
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
        code = add_shares(&data, mounts, state, answers, out);
    return code ? error_set(error, code, "cannot look at %.800s: %s", path, strerror(-code)) : 0;
}

void locality_free(struct locality *locality)
{
    free(locality->nodes);
    free(locality->aliases);
    *locality = (struct locality){0};
}

double locality_fraction(const struct locality *locality, const char *name)
{
    const struct node_alias *aliases = locality->aliases;
    size_t low = 0;
    for (size_t high = 2 * locality->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (host_order(aliases[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    bool is_found = low < 2 * locality->count && host_order(aliases[low].name, name) == 0;
    return is_found ? aliases[low].share->fraction : 0;
}
