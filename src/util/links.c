#include "util/links.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MAX_LINKS = 40 }; /* as in the kernel */

struct walk {
    char done[PATH_MAX]; /* "" for the root */
    size_t unseen;       /* this much of `done` may hide links, so ".." cannot shorten it */
    char todo[PATH_MAX];
    const char *next; /* the text that is left, in `todo` once a link has been followed */
    int links;
    link_visitor *visit;
    void *context;
};

static int visit_step(const struct walk *walk, enum link_step step)
{
    return walk->visit(walk->context, step, walk->done, walk->next);
}

static void drop_last_name(struct walk *walk)
{
    char *slash = strrchr(walk->done, '/');
    if (slash)
        *slash = '\0';
}

/* If the last name of `done` is a link, moves its target to the front of what is left to do. */
static int follow_link(struct walk *walk)
{
    char target[PATH_MAX];
    ssize_t length = readlink(walk->done, target, sizeof target);
    if (length < 0)
        return errno == EINVAL ? 0 : -errno;
    int error = ++walk->links > MAX_LINKS ? -ELOOP : visit_step(walk, STEP_FOLLOW);
    if (error < 0)
        return error;
    size_t rest = strlen(walk->next) + 1;
    if ((size_t)length + rest > sizeof walk->todo)
        return -ENAMETOOLONG;
    memmove(walk->todo + length, walk->next, rest);
    walk->next = memcpy(walk->todo, target, (size_t)length);
    drop_last_name(walk);
    if (target[0] == '/') {
        walk->done[0] = '\0';
        walk->unseen = 0;
    }
    return 0;
}

static int take_step(struct walk *walk)
{
    const char *name = walk->next + strspn(walk->next, "/");
    size_t length = strcspn(name, "/");
    size_t used = strlen(walk->done);
    bool is_dots = length <= 2 && strspn(name, ".") == length; /* "", "." or ".." */
    walk->next = name + length;
    int answer = is_dots && length == 2 ? visit_step(walk, STEP_UP) : 0;
    if (answer < 0)
        return answer;
    if (is_dots && (used > walk->unseen || used == 0)) {
        if (length == 2)
            drop_last_name(walk);
        return 0;
    }
    size_t room = sizeof walk->done - used;
    if (snprintf(walk->done + used, room, "/%.*s", (int)length, name) >= (int)room)
        return -ENAMETOOLONG;
    answer = is_dots ? STEP_SKIP : visit_step(walk, STEP_ENTER);
    if (answer != STEP_SKIP)
        return answer < 0 ? answer : follow_link(walk);
    walk->unseen = strlen(walk->done);
    return 0;
}

int walk_links(const char *path, link_visitor *visit, void *context, char resolved[static PATH_MAX])
{
    struct walk walk = {.next = path, .visit = visit, .context = context};
    if (path[0] != '/')
        walk.done[walk.unseen++] = '.';
    int error = *path ? 0 : -ENOENT;
    while (*walk.next && !error)
        error = take_step(&walk);
    const char *done = walk.done[0] || *walk.next ? walk.done : "/";
    return snprintf(resolved, PATH_MAX, "%s%s", done, walk.next) < PATH_MAX ? error : -ENAMETOOLONG;
}
