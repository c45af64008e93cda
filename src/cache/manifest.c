#include "cache/manifest.h"

#include "util/cleanup.h"
#include "util/files.h"
#include "util/json.h"
#include "util/pool.h"
#include "util/replace.h"
#include "util/strings.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#define MANIFESTS_DIR "nodes-v1"

enum { MOST_ENTRIES = 500, MOST_LEVELS = 64, MOST_BYTES = 4 * MIB };

void node_own_name(char out[static NODE_NAME_SIZE])
{
    const char *name = getenv("SLURMD_NODENAME");
    memset(out, 0, NODE_NAME_SIZE);
    if (name && *name)
        snprintf(out, NODE_NAME_SIZE, "%s", name);
    else if (gethostname(out, NODE_NAME_SIZE - 1) == 0)
        out[strcspn(out, ".")] = '\0';
}

/* The length of what is kept of a path: `levels` directories at most, or all of it if `whole`. */
static size_t kept_of(const char *path, int levels, bool whole)
{
    const char *end = path;
    for (const char *next; levels-- > 0 && (next = strchr(end + 1, '/'));)
        end = next;
    return whole ? strlen(path) : (size_t)(end + 1 - path);
}

/* Adds up the bytes by those shortened paths. NULL if that gives too many entries. */
static json_t *add_up(const struct catalog *catalog, int levels, bool whole)
{
    json_auto_t *held = json_array();
    json_auto_t *places = json_object();
    for (size_t i = 0; i < catalog->count && json_array_size(held) <= MOST_ENTRIES; i++) {
        const struct catalog_entry *item = &catalog->items[i];
        if (i && strcmp(item->path, item[-1].path) == 0) /* an older version */
            continue;
        char key[SHORT_PATH_MAX];
        snprintf(key, sizeof key, "%.*s", (int)kept_of(item->path, levels, whole), item->path);
        json_t *bytes = json_object_get(places, key);
        if (!bytes) {
            json_object_set_new_nocheck(places, key, bytes = json_integer(0));
            json_array_append_new(held, json_pack("[oO]", json_bytes(key, strlen(key)), bytes));
        }
        json_integer_set(bytes, json_integer_value(bytes) + (json_int_t)item->held);
    }
    return json_array_size(held) <= MOST_ENTRIES ? json_incref(held) : NULL;
}

json_t *manifest_compose(const struct catalog *catalog)
{
    char name[NODE_NAME_SIZE];
    json_t *held = add_up(catalog, 0, true);
    for (int levels = MOST_LEVELS; !held; levels = levels > 16 ? 16 : levels - 1)
        held = add_up(catalog, levels, false);
    node_own_name(name);
    return json_pack("{so sI so}", "node", json_text(name), "time", (json_int_t)time(NULL), "held",
                     held);
}

int manifest_save(const char *state, const json_t *manifest)
{
    char path[PATH_MAX];
    const char *name = json_string_value(json_object_get(manifest, "node"));
    if (!state || !name || !*name || *name == '.' || strchr(name, '/'))
        return -EINVAL;
    int length = snprintf(path, sizeof path, "%s/" MANIFESTS_DIR, state);
    if ((size_t)length + strlen(name) + 2 > sizeof path)
        return -ENAMETOOLONG;
    int error = make_dirs(path);
    if (error)
        return error;
    snprintf(path + length, sizeof path - (size_t)length, "/%s", name);
    AUTO_FREE char *text = json_dumps(manifest, JSON_COMPACT);
    return text ? replace_file(path, text, strlen(text)) : -ENOMEM;
}

void manifest_renew(struct cache *cache, const char *state, uint64_t most)
{
    struct catalog catalog;
    if (!state || catalog_read(cache, most, &catalog) < 0)
        return;
    json_auto_t *manifest = manifest_compose(&catalog);
    (void)manifest_save(state, manifest);
    catalog_free(&catalog);
}

static json_t *load(int dir, const char *name)
{
    struct stat st;
    AUTO_CLOSE int fd = openat(dir, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) || st.st_size >= MOST_BYTES)
        return NULL;
    AUTO_FREE char *text = malloc((size_t)st.st_size + 1);
    ssize_t length = text ? read_fully(fd, text, (size_t)st.st_size) : -1;
    return length > 0 ? json_loadb(text, (size_t)length, 0, NULL) : NULL;
}

struct reading {
    int dir;
    char *const *names;
    manifest_visitor *visit;
    void *context;
};

static void read_one(void *context, size_t index)
{
    const struct reading *reading = context;
    json_auto_t *manifest = load(reading->dir, reading->names[index]);
    if (json_is_string(json_object_get(manifest, "node")))
        reading->visit(reading->context, manifest);
}

void manifests_visit(const char *state, manifest_visitor *visit, void *context)
{
    char path[PATH_MAX];
    AUTO(string_list_clear) struct string_list names = {0};
    int length = snprintf(path, sizeof path, "%s/" MANIFESTS_DIR, state ? state : "");
    AUTO_CLOSEDIR DIR *dir = state && length < PATH_MAX ? opendir(path) : NULL;
    if (!dir)
        return;
    for (const struct dirent *entry; (entry = readdir(dir));)
        if (*entry->d_name != '.')
            (void)string_list_add(&names, entry->d_name);
    json_object_seed(0); /* or the threads would race to do it */
    struct reading reading = {dirfd(dir), names.items, visit, context};
    pool_run(names.count, MANIFEST_THREADS, read_one, &reading);
}
