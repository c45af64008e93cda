#include "node/mounts.h"

#include "node/fstypes.h"
#include "util/links.h"

#include <sys/sysmacros.h>

struct entry {
    struct mount mount;
    unsigned long id, parent;
};

struct mounts {
    char *text;            /* the table as read, which every string points into */
    struct entry *entries; /* in the table's order */
    size_t *by_point;      /* indices into `entries`, sorted by mount point */
    size_t count;
};

/* Undoes the kernel's "\040" for a space and its like, in place. */
const char *mount_unescape(char *field)
{
    char *to = strchr(field, '\\');
    if (!to)
        return field;
    for (const char *from = to; *from; to++) {
        if (from[0] == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to = (char)((from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0'));
            from += 4;
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
    return field;
}

bool mount_option(const struct mount *mount, const char *name, char *out, size_t size)
{
    size_t length = strlen(name);
    for (const char *at = mount->options; *at; at += strspn(at, ",")) {
        size_t whole = strcspn(at, ",");
        if (whole > length && strncmp(at, name, length) == 0 && at[length] == '=') {
            snprintf(out, size, "%.*s", (int)(whole - length - 1), at + length + 1);
            return *mount_unescape(out);
        }
        at += whole;
    }
    return false;
}

/* "ID PARENT MAJOR:MINOR ROOT POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS". SOURCE may be "". */
static bool parse_line(char *line, struct entry *entry)
{
    char *tail = strstr(line, " - ");
    if (!tail)
        return false;
    *tail = '\0';
    tail += strlen(" - ");
    char *id = strsep(&line, " ");
    char *parent = strsep(&line, " ");
    char *major_number = strsep(&line, ":");
    char *minor_number = strsep(&line, " ");
    char *root = strsep(&line, " ");
    char *point = strsep(&line, " ");
    char *type = strsep(&tail, " ");
    char *source = strsep(&tail, " ");
    if (!id || !parent || !major_number || !minor_number || !root || !point || !type || !source)
        return false;

    entry->id = strtoul(id, NULL, 10);
    entry->parent = strtoul(parent, NULL, 10);
    entry->mount = (struct mount){
        .point = mount_unescape(point),
        .root = mount_unescape(root),
        .type = mount_unescape(type),
        .source = mount_unescape(source),
        .options = tail ? tail : "",
        .device = makedev((unsigned)strtoul(major_number, NULL, 10),
                          (unsigned)strtoul(minor_number, NULL, 10)),
    };
    fstype_classify(&entry->mount);
    return true;
}

static int compare_points(const void *left, const void *right, void *context)
{
    const struct entry *entries = context;
    size_t a = *(const size_t *)left;
    size_t b = *(const size_t *)right;
    int order = strcmp(entries[a].mount.point, entries[b].mount.point);
    return order ? order : (a > b) - (a < b);
}

static int parse_table(struct mounts *mounts)
{
    size_t lines = 1;
    for (const char *end = strchr(mounts->text, '\n'); end; end = strchr(end + 1, '\n'))
        lines++;
    mounts->entries = calloc(lines, sizeof *mounts->entries);
    mounts->by_point = calloc(lines, sizeof *mounts->by_point);
    if (!mounts->entries || !mounts->by_point)
        return -ENOMEM;
    for (char *rest = mounts->text; rest;) {
        if (parse_line(strsep(&rest, "\n"), &mounts->entries[mounts->count])) {
            mounts->by_point[mounts->count] = mounts->count;
            mounts->count++;
        }
    }
    qsort_r(mounts->by_point, mounts->count, sizeof *mounts->by_point, compare_points,
            mounts->entries);
    return mounts->count ? 0 : -ENODATA;
}

int mounts_read(const char *path, struct mounts **out)
{
    AUTO_MOUNTS struct mounts *mounts = calloc(1, sizeof *mounts);
    if (!mounts)
        return -ENOMEM;
    AUTO_FCLOSE FILE *file = fopen(path ? path : "/proc/self/mountinfo", "re");
    size_t capacity = 0;
    if (!file || getdelim(&mounts->text, &capacity, '\0', file) < 0)
        return file && feof(file) ? -ENODATA : -errno;
    int error = parse_table(mounts);
    if (!error)
        *out = TAKE(mounts);
    return error;
}

void mounts_free(struct mounts *mounts)
{
    if (!mounts)
        return;
    free(mounts->text);
    free(mounts->entries);
    free(mounts->by_point);
    free(mounts);
}

size_t mounts_count(const struct mounts *mounts)
{
    return mounts->count;
}

const struct mount *mounts_at(const struct mounts *mounts, size_t index)
{
    return &mounts->entries[index].mount;
}

/* Compares the `rank`th mount point with the first `length` bytes of `path`. */
static int compare_prefix(const struct mounts *mounts, size_t rank, const char *path, size_t length)
{
    const char *point = mounts->entries[mounts->by_point[rank]].mount.point;
    int order = strncmp(point, path, length);
    return order ? order : point[length] != '\0';
}

/* The mount that sits directly on `under` (on anything, if that is NULL) at a prefix of `path`. */
static const struct entry *mounted_on(const struct mounts *mounts, const struct entry *under,
                                      const char *path, size_t length)
{
    size_t low = 0;
    for (size_t high = mounts->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_prefix(mounts, middle, path, length) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < mounts->count && compare_prefix(mounts, low, path, length) == 0; low++) {
        const struct entry *entry = &mounts->entries[mounts->by_point[low]];
        if (!under || (entry != under && entry->parent == under->id))
            return entry;
    }
    return NULL;
}

/* Walks the path as the kernel would. The longest matching point is not enough, because a mount
 * hides all those that were made below its point before it. */
const struct mount *mounts_find(const struct mounts *mounts, const char *path)
{
    const struct entry *top = NULL;
    size_t steps = 0; /* bounded, in case the table changed while it was read and has a cycle */
    for (size_t length = 1; path[length - 1]; length++) {
        if (length > 1 && path[length] != '/' && path[length] != '\0')
            continue;
        const struct entry *next = NULL;
        while ((next = mounted_on(mounts, top, path, length)) && steps++ < mounts->count)
            top = next;
    }
    return top ? &top->mount : NULL;
}

static int refuse_remote(void *mounts, enum link_step step, const char *path, const char *rest)
{
    (void)rest;
    const struct mount *mount = step == STEP_ENTER ? mounts_find(mounts, path) : NULL;
    if (!mount || strcmp(mount->point, "/") == 0)
        return 0;
    return mount->kind == MOUNT_REMOTE || strcmp(mount->type, "autofs") == 0 ? -EREMOTE : 0;
}

int resolve_locally(const struct mounts *mounts, const char *path, char resolved[static PATH_MAX])
{
    return path[0] == '/' ? walk_links(path, refuse_remote, (void *)mounts, resolved) : -EINVAL;
}
