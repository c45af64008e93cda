#include "why/dirs.h"

#include <stdlib.h>
#include <string.h>

/* Shares of all the waiting. */
static const double negligible = 0.01, most = 0.7;

static double cost_of(const struct dir *dir)
{
    return storage_seconds(dir->seconds) + dir->seconds[ACT_HIDDEN];
}

static struct dir *find(struct record *record, const char *path, const struct dir *except)
{
    for (struct dir *at = record->dirs; at < record->dirs + record->dir_count; at++)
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

/* Moves each directory that costs no more than `limit` one level up. False if none could move. */
static bool fold(struct record *record, double limit)
{
    bool moved = false;
    for (size_t i = record->dir_count; i-- > 0;) {
        struct dir *dir = &record->dirs[i];
        if (cost_of(dir) > limit || !go_up(dir->path, dir->mount))
            continue;
        moved = true;
        struct dir *parent = find(record, dir->path, dir);
        if (!parent)
            continue;
        for (enum activity activity = 0; activity < ACT_COUNT; activity++)
            parent->seconds[activity] += dir->seconds[activity];
        *dir = record->dirs[--record->dir_count];
    }
    return moved;
}

static void make_room(struct record *record)
{
    qsort(record->dirs, record->dir_count, sizeof *record->dirs, by_cost);
    double limit = cost_of(&record->dirs[RECORD_DIRS / 2]);
    while (record->dir_count > RECORD_DIRS * 3 / 4 && fold(record, limit))
        continue;
}

void dirs_add(struct record *record, const struct place *place, enum activity activity,
              double seconds)
{
    if (record->dir_count == RECORD_DIRS)
        make_room(record);
    struct dir *dir = find(record, place->path, NULL);
    if (!dir && record->dir_count < RECORD_DIRS) {
        dir = &record->dirs[record->dir_count++];
        *dir = (struct dir){.remote = place->remote};
        memcpy(dir->path, place->path, sizeof dir->path);
        memcpy(dir->mount, place->mount, sizeof dir->mount);
        memcpy(dir->type, place->type, sizeof dir->type);
    }
    if (dir)
        dir->seconds[activity] += seconds;
}

void dirs_finish(struct record *record)
{
    while (fold(record, storage_seconds(record->seconds) * negligible))
        continue;
    qsort(record->dirs, record->dir_count, sizeof *record->dirs, by_cost);
}

static double weigh(const struct dir *dir, const double weights[static ACT_COUNT])
{
    double sum = 0;
    for (enum activity activity = 0; activity < ACT_COUNT; activity++)
        sum += dir->seconds[activity] * weights[activity];
    return sum;
}

static double weigh_under(const struct record *record, const double weights[static ACT_COUNT],
                          const char *mount, const char *top)
{
    double sum = 0;
    size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    for (const struct dir *at = record->dirs; at < record->dirs + record->dir_count; at++)
        if (strcmp(at->mount, mount) == 0 && strncmp(at->path, top, length) == 0 &&
            (!length || !at->path[length] || at->path[length] == '/'))
            sum += weigh(at, weights);
    return sum;
}

bool dirs_blame(const struct record *record, const double weights[static ACT_COUNT],
                struct place *out)
{
    const struct dir *worst = NULL;
    double on_mount = 0;
    for (const struct dir *at = record->dirs; at < record->dirs + record->dir_count; at++) {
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

double dirs_remote_share(const struct record *record, const double weights[static ACT_COUNT])
{
    double all = 0;
    double remote = 0;
    for (size_t i = 0; i < record->dir_count; i++) {
        all += weigh(&record->dirs[i], weights);
        remote += record->dirs[i].remote ? weigh(&record->dirs[i], weights) : 0;
    }
    return all > 0 ? remote / all : 0;
}
