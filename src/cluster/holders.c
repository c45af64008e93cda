#include "cluster/holders.h"

#include "cache/note.h"
#include "node/fstypes.h"
#include "util/array.h"
#include "util/json.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The data's files by real path, each with the bytes of all before it. */
struct index {
    struct place {
        const char *path;
        uint64_t size, before;
    } * places;
    size_t count;
};

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct place *)a)->path, ((const struct place *)b)->path);
}

static bool make_index(const struct gathering *data, struct index *out)
{
    size_t count = 0;
    *out = (struct index){calloc(data->files + 1, sizeof *out->places), 0};
    for (size_t i = 0; out->places && i < data->count; i++)
        if (found_is_file(&data->items[i]))
            out->places[count++] =
                (struct place){found_real(&data->items[i]), data->items[i].size, 0};
    if (!out->places)
        return false;
    qsort(out->places, count, sizeof *out->places, by_path);
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (out->count && by_path(&out->places[out->count - 1], &out->places[i]) == 0)
            continue;
        out->places[i].before = bytes;
        bytes += out->places[i].size;
        out->places[out->count++] = out->places[i];
    }
    out->places[out->count].before = bytes;
    return true;
}

/* The bytes of the files that come before `path`, or also of those that it names. */
static uint64_t bytes_before(const struct index *index, const char *path, bool inclusive)
{
    size_t length = strlen(path);
    length += !length || path[length - 1] != '/'; /* a file's name must match whole */
    size_t low = 0;
    for (size_t high = index->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strncmp(index->places[middle].path, path, length) < (int)inclusive)
            low = middle + 1;
        else
            high = middle;
    }
    return index->places[low].before;
}

static bool same_host(const char *a, const char *b)
{
    a = strchr(a, '@') ? strchr(a, '@') + 1 : a;
    b = strchr(b, '@') ? strchr(b, '@') + 1 : b;
    size_t length = isdigit((unsigned char)*a) ? strlen(a) : strcspn(a, ".");
    return length && strncasecmp(a, b, length) == 0 && (!b[length] || b[length] == '.');
}

static struct holder *find(const struct holders *holders, const char *name)
{
    for (struct holder *at = holders->items; at && at < holders->items + holders->count; at++)
        if (same_host(at->name, name) || same_host(at->host, name))
            return at;
    return NULL;
}

static struct holder *add(struct holders *holders, const char *name)
{
    if (!ARRAY_RESERVE(holders->items, holders->capacity, holders->count + 1))
        return NULL;
    snprintf(holders->items[holders->count].name, HOST_NAME, "%s", name);
    return &holders->items[holders->count++];
}

/* A directory's bytes in a note may be of other files than those asked for. That costs speed only.
 */
static bool take_note(struct holders *holders, const struct index *index, const json_t *note)
{
    const json_t *held = json_object_get(note, "held");
    uint64_t bytes = 0;
    for (size_t i = 0; i < json_array_size(held); i++) {
        const json_t *entry = json_array_get(held, i);
        char *path = json_bytes_value(json_array_get(entry, 0));
        json_int_t size = json_integer_value(json_array_get(entry, 1));
        if (path && size > 0)
            bytes += min_u64((uint64_t)size,
                             bytes_before(index, path, true) - bytes_before(index, path, false));
        free(path);
    }
    const char *name = json_string_value(json_object_get(note, "node"));
    struct holder *holder =
        name && (bytes || json_object_get(note, "host")) ? add(holders, name) : NULL;
    if (holder) {
        holder->cached = min_u64(bytes, holders->bytes);
        holder->noted = json_number_value(json_object_get(note, "time"));
        json_get_text(note, "host", holder->host, sizeof holder->host);
    }
    return holder || !bytes || !name;
}

/* The server of a parallel file system holds none of its files. */
static bool owner_of(const struct mount *mount, char name[static NOTE_NAME])
{
    if (mount->kind == MOUNT_DISK || mount->kind == MOUNT_MEMORY) {
        note_own_name(name);
        return true;
    }
    const char *type = fstype_name(mount);
    return (strcmp(type, "NFS") == 0 || strcmp(type, "sshfs") == 0 || strcmp(type, "SMB") == 0) &&
           fstype_server(mount, name, NOTE_NAME);
}

static bool take_disks(struct holders *holders, const struct index *index,
                       const struct mounts *mounts)
{
    const struct mount *last = NULL;
    struct holder *owner = NULL;
    for (const struct place *at = index->places; at < index->places + index->count; at++) {
        char name[NOTE_NAME];
        const struct mount *mount = mounts_find(mounts, at->path);
        if (mount != last && (!mount || !owner_of(mount, name)))
            owner = NULL;
        else if (mount != last && !(owner = find(holders, name)) && !(owner = add(holders, name)))
            return false;
        last = mount;
        if (owner)
            owner->owned += at->size;
    }
    return true;
}

static int by_fraction(const void *left, const void *right)
{
    const struct holder *a = left;
    const struct holder *b = right;
    int order = (a->fraction < b->fraction) - (a->fraction > b->fraction);
    if (!order)
        order = (a->owned < b->owned) - (a->owned > b->owned);
    return order ? order : hostlist_order(a->name, b->name);
}

bool holders_find(const struct gathering *data, const struct mounts *mounts, const json_t *notes,
                  struct holders *out)
{
    struct index index;
    *out = (struct holders){.is_partial = data->is_cut_short};
    if (!make_index(data, &index))
        return false;
    out->files = index.count;
    out->bytes = index.places[index.count].before;
    for (size_t i = 0; i < data->count && data->items[i].parent == SIZE_MAX; i++)
        out->fingerprint += hash_text(data->items[i].path, strlen(data->items[i].path));
    bool fine = true;
    for (size_t i = 0; fine && i < json_array_size(notes); i++)
        fine = take_note(out, &index, json_array_get(notes, i));
    fine = fine && take_disks(out, &index, mounts);
    free(index.places);
    for (size_t i = 0; i < out->count && out->bytes; i++)
        out->items[i].fraction =
            (double)min_u64(out->bytes, out->items[i].cached + out->items[i].owned) /
            (double)out->bytes;
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, by_fraction);
    while (out->count && out->items[out->count - 1].fraction <= 0)
        out->count--;
    if (!fine)
        holders_free(out);
    return fine;
}

void holders_free(struct holders *holders)
{
    free(holders->items);
    *holders = (struct holders){0};
}

double holders_fraction(const struct holders *holders, const char *name)
{
    const struct holder *holder = find(holders, name);
    return holder ? holder->fraction : 0;
}
