#include "explain/folders.h"

#include <stdlib.h>
#include <string.h>

/* Shares of all the waiting. */
static const double negligible = 0.01, most = 0.7;

static double cost_of(const struct folder *folder)
{
    return storage_seconds(folder->seconds) + folder->seconds[ACT_HIDDEN];
}

static struct folder *find(struct record *record, const char *path, const struct folder *except)
{
    for (struct folder *at = record->folders; at < record->folders + record->folder_count; at++)
        if (at != except && strcmp(at->path, path) == 0)
            return at;
    return NULL;
}

/* Never past the mount point. */
static bool go_up(char *path, const char *mount)
{
    char *slash = strrchr(path, '/');
    if (!slash || !slash[1] || strlen(path) <= strlen(mount))
        return false;
    slash[slash == path] = '\0';
    return true;
}

static int by_cost(const void *left, const void *right)
{
    double a = cost_of(left);
    double b = cost_of(right);
    return (a < b) - (a > b);
}

/* Moves each folder that costs no more than `limit` one level up. False if none could move. */
static bool fold(struct record *record, double limit)
{
    bool moved = false;
    for (size_t i = record->folder_count; i-- > 0;) {
        struct folder *folder = &record->folders[i];
        if (cost_of(folder) > limit || !go_up(folder->path, folder->mount))
            continue;
        moved = true;
        struct folder *parent = find(record, folder->path, folder);
        if (!parent)
            continue;
        for (enum activity activity = 0; activity < ACT_COUNT; activity++)
            parent->seconds[activity] += folder->seconds[activity];
        *folder = record->folders[--record->folder_count];
    }
    return moved;
}

static void make_room(struct record *record)
{
    qsort(record->folders, record->folder_count, sizeof *record->folders, by_cost);
    double limit = cost_of(&record->folders[RECORD_FOLDERS / 2]);
    while (record->folder_count > RECORD_FOLDERS * 3 / 4 && fold(record, limit))
        continue;
}

void folders_add(struct record *record, const struct place *place, enum activity activity,
                 double seconds)
{
    if (record->folder_count == RECORD_FOLDERS)
        make_room(record);
    struct folder *folder = find(record, place->path, NULL);
    if (!folder && record->folder_count < RECORD_FOLDERS) {
        folder = &record->folders[record->folder_count++];
        *folder = (struct folder){.remote = place->remote};
        memcpy(folder->path, place->path, sizeof folder->path);
        memcpy(folder->mount, place->mount, sizeof folder->mount);
        memcpy(folder->type, place->type, sizeof folder->type);
    }
    if (folder)
        folder->seconds[activity] += seconds;
}

void folders_finish(struct record *record)
{
    while (fold(record, storage_seconds(record->seconds) * negligible))
        continue;
    qsort(record->folders, record->folder_count, sizeof *record->folders, by_cost);
}

static double weigh(const struct folder *folder, const double weights[static ACT_COUNT])
{
    double sum = 0;
    for (enum activity activity = 0; activity < ACT_COUNT; activity++)
        sum += folder->seconds[activity] * weights[activity];
    return sum;
}

static double weigh_under(const struct record *record, const double weights[static ACT_COUNT],
                          const char *mount, const char *top)
{
    double sum = 0;
    size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    for (const struct folder *at = record->folders; at < record->folders + record->folder_count;
         at++)
        if (strcmp(at->mount, mount) == 0 && strncmp(at->path, top, length) == 0 &&
            (!length || !at->path[length] || at->path[length] == '/'))
            sum += weigh(at, weights);
    return sum;
}

bool folders_blame(const struct record *record, const double weights[static ACT_COUNT],
                   struct place *out)
{
    const struct folder *worst = NULL;
    double on_mount = 0;
    for (const struct folder *at = record->folders; at < record->folders + record->folder_count;
         at++) {
        double sum = weigh_under(record, weights, at->mount, "/");
        if (sum > on_mount ||
            (worst && sum >= on_mount && weigh(at, weights) > weigh(worst, weights))) {
            worst = at;
            on_mount = sum;
        }
    }
    if (!worst)
        return false;
    *out = (struct place){.remote = worst->remote};
    memcpy(out->path, worst->path, sizeof out->path);
    memcpy(out->mount, worst->mount, sizeof out->mount);
    memcpy(out->type, worst->type, sizeof out->type);
    while (weigh_under(record, weights, out->mount, out->path) < on_mount * most &&
           go_up(out->path, out->mount))
        continue;
    return true;
}

double folders_remote_share(const struct record *record, const double weights[static ACT_COUNT])
{
    double all = 0;
    double remote = 0;
    for (size_t i = 0; i < record->folder_count; i++) {
        all += weigh(&record->folders[i], weights);
        remote += record->folders[i].remote ? weigh(&record->folders[i], weights) : 0;
    }
    return all > 0 ? remote / all : 0;
}
