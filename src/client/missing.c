#include "client/missing.h"

#include "client/copies.h"
#include "client/external.h"
#include "client/frozen.h"
#include "client/observations.h"
#include "client/report.h"
#include "client/validate.h"
#include "shm/saved_listing.h"
#include "sys/check.h"

#include <string.h>

/* Cuts `dir` down to the nearest directory above that has a record. Returns that, or NULL. */
static struct file *find_known_dir(struct path *dir, struct file *buffer)
{
    for (char *slash; (slash = strrchr(dir->text, '/')) > dir->text &&
                      (size_t)(slash - dir->text) >= dir->base;) {
        *slash = '\0';
        handle_t name = recall_frozen(dir->text, NULL);
        name = name ? name : name_find(session.shm, session.run, dir->text);
        if (name && file_load(session.shm, name_binding(session.shm, name).file, buffer))
            return buffer;
    }
    return NULL;
}

static bool listing_lacks(struct file *dir, const char *rest)
{
    bool is_saved = S_ISDIR(dir->attrs.mode) && file_state(dir) == COPY_WHOLE;
    AUTO_CLOSE int copy = is_saved ? copy_open(dir, O_RDONLY | O_CLOEXEC) : -1;
    return copy >= 0 && saved_listing_lacks(copy, rest, strcspn(rest, "/"));
}

/* The kernel is asked what it knows already. If that is the name, some process of this node has
 * just made it, perhaps by a call that passes no wrapper. If it knows that the name is missing, a
 * real lookup is cheaper than a check. So it is for a job that asks again after each input, since
 * the client then remembers the answer. */
__attribute__((noinline)) static bool is_missing(int dirfd, const char *path, size_t *surplus)
{
    struct path full;
    struct file known, checked;
    if (path_expand(dirfd, path, &full) < 0)
        return false;
    uint64_t key = observation_key(full.text);
    const char *end = strchr(full.text, '\0');
    if (!find_known_dir(&full, &known) || !listing_lacks(&known, strchr(full.text, '\0') + 1) ||
        !served())
        return false;
    int cached = follow_cached(dirfd, path);
    if (cached == 0)
        return false;
    handle_t name;
    bool renews = cached != -ENOENT &&
                  !(was_found_missing(key) && last_external_input() >= file_checked(&known));
    unsigned needs = NEED_LISTING | NEED_READABLE | (renews ? NEED_OPEN : 0);
    if (!validate_expanded(dirfd, &full, needs, &name, &checked).file || checked.id != known.id)
        return false;
    *surplus = (size_t)(end - strchrnul(strchr(full.text, '\0') + 1, '/'));
    observe_cached_absence(key);
    (void)post_event(&(struct event){.kind = EVENT_MISSING, .name = name}, false);
    report_served("stat", about_path(dirfd, path));
    return true;
}

bool name_is_missing(int dirfd, const char *path)
{
    return part_is_missing(dirfd, path, &(size_t){0});
}

bool part_is_missing(int dirfd, const char *path, size_t *surplus)
{
    return attached() && (session.run->hints.has_listings || session.run->frozen.count) && path &&
           *path && is_missing(dirfd, path, surplus);
}

/* The lookup has just passed the directories on the way, so looking at them costs no request. */
__attribute__((noinline)) static void announce_missing(int dirfd, const char *path)
{
    struct path dir;
    struct attrs attrs = {0};
    if (path_expand(dirfd, path, &dir) < 0 || !stats_is_remote_path(&session.run->stats, dir.text))
        return;
    int status = -ENOENT;
    for (char *slash; status == -ENOENT && (slash = strrchr(dir.text, '/')) > dir.text;) {
        *slash = '\0';
        status = attrs_get(AT_FDCWD, dir.text, STATX_CACHED, &attrs);
    }
    if (status < 0 || !run_may_list(session.shm, session.run, &attrs))
        return;
    session.run->hints.serving = session.run->hints.seeks_missing_names = true;
    (void)post_event(&(struct event){.kind = EVENT_MISSING,
                                     .flags = EVENT_MISS,
                                     .name = name_add(session.shm, session.run, dir.text)},
                     true);
}

void note_missing_name(int dirfd, const char *path)
{
    if (attached() && path && *path && served())
        announce_missing(dirfd, path);
}
