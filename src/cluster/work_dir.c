#include "cluster/work_dir.h"

#include "cluster/data_view.h"
#include "cluster/exports.h"
#include "util/json.h"
#include "util/timeout.h"

#include <unistd.h>

/* The submitting host's own mount may hang. */
enum { LOOK_TIMEOUT = 3 * SECOND };

static bool identify(const char *path, struct dir_identity *out)
{
    AUTO_MOUNTS struct mounts *mounts = NULL;
    AUTO_FREE char *real = realpath(path, NULL);
    struct export export;
    struct stat st;
    *out = (struct dir_identity){0};
    if (!real || stat(real, &st) < 0 || !S_ISDIR(st.st_mode) || access(real, X_OK) < 0 ||
        mounts_read(NULL, &mounts) < 0)
        return false;
    out->place = data_place(mounts, real, (struct inode_id){st.st_dev, st.st_ino}, &out->is_own);
    out->mtime = st.st_mtime;
    if (out->is_own)
        (void)gethostname(out->host, sizeof out->host - 1);
    else if (export_find(mounts, real, &export))
        snprintf(out->host, sizeof out->host, "%s", export.server);
    return true;
}

struct look {
    const char *path;
    char real[PATH_MAX];
    struct dir_identity identity;
};

static void look_at(void *context)
{
    struct look *look = context;
    if (!realpath(look->path, look->real) || !identify(look->real, &look->identity))
        *look->real = '\0';
}

/* What is not found in time is left empty. */
static struct look look_in_time(const char *path)
{
    struct look look = {.path = path};
    (void)call_within(look_at, &look, sizeof look, LOOK_TIMEOUT);
    return look;
}

int work_dir_names(struct string_list *out)
{
    char *real = getcwd(NULL, 0);
    if (!real)
        return -errno;
    if (!string_list_take(out, real))
        return -ENOMEM;
    const char *named = getenv("PWD");
    bool is_other_name = named && *named == '/' && strcmp(named, real) != 0 &&
                         strcmp(look_in_time(named).real, real) == 0;
    return !is_other_name || string_list_add(out, named) ? 0 : -ENOMEM;
}

/* A server may go by several names, so equal mtimes count too. Two mounts that name no server are
 * taken for one shared file system. */
bool work_dir_is_same(const struct dir_identity *a, const struct dir_identity *b)
{
    if (a->is_own && b->is_own)
        return a->place == b->place;
    if (a->mtime == b->mtime)
        return true;
    return a->is_own == b->is_own ? a->place == b->place : export_names_match(a->host, b->host);
}

json_t *work_dir_json(const struct string_list *names)
{
    const struct dir_identity dir = look_in_time(names->items[0]).identity;
    return json_pack("{so sI sb sI so}", "names", json_words(names->items), "place",
                     (json_int_t)dir.place, "own", dir.is_own, "mtime", (json_int_t)dir.mtime,
                     "host", json_text(dir.host));
}

int work_dir_choose(const json_t *description, struct string_list *names, bool *is_same)
{
    struct dir_identity found, meant = {(uint64_t)json_get_integer(description, "place"),
                                        json_is_true(json_object_get(description, "own")),
                                        json_get_integer(description, "mtime"), ""};
    json_get_text(description, "host", meant.host, sizeof meant.host);
    (void)json_words_value(json_object_get(description, "names"), names);
    int best = -1;
    *is_same = false;
    for (size_t i = 0; i < names->count && !*is_same; i++) {
        if (!identify(names->items[i], &found))
            continue;
        *is_same = work_dir_is_same(&meant, &found);
        best = *is_same || best < 0 ? (int)i : best;
    }
    return best;
}
