#include "cluster/data_match.h"

#include "sys/numbers.h"

static bool is_empty(const struct data_view *view)
{
    return !view->direct.count && !view->is_partial;
}

static bool is_in_sample(const struct digest *digest, uint64_t hash)
{
    for (size_t i = 0; i < min_u64(digest->count, DIGEST_SAMPLE); i++)
        if (digest->sample[i] == hash)
            return true;
    return false;
}

/* Whether the two have half or more of their first files in common. */
static bool samples_overlap(const struct digest *a, const struct digest *b)
{
    size_t in_a = min_u64(a->count, DIGEST_SAMPLE), common = 0;
    for (size_t i = 0; i < in_a; i++)
        common += is_in_sample(b, a->sample[i]);
    return common && 2 * common >= min_u64(in_a, b->count);
}

static bool is_same_place(const struct digest *a, const struct digest *b)
{
    return a->place && a->place == b->place;
}

bool data_is_one_place(const struct digest *a, const struct digest *b)
{
    uint64_t disk_of_a = a->disk ? a->disk : a->place, disk_of_b = b->disk ? b->disk : b->place;
    return is_same_place(a, b) || (disk_of_a && disk_of_a == disk_of_b);
}

/* A mount shows the files that have not been touched lately, however far it lags. One that does not
 * is of another directory, as when its server's path is not the one in the mount table. */
static bool could_be_mount_of(const struct digest *mount, const struct digest *disk)
{
    for (size_t i = 0; i < DIGEST_SAMPLE; i++)
        if (disk->untouched >> i & 1 && is_in_sample(mount, disk->sample[i]))
            return true;
    return disk->count && !disk->untouched;
}

/* Whether two digests of one place differ only by when they were taken, or by a mount's cache. */
static bool is_lagging(const struct digest *a, const struct digest *b, int64_t settled_before)
{
    if (a->changed < settled_before && b->changed < settled_before)
        return false;
    if (a->is_own == b->is_own)
        return true;
    return a->is_own ? could_be_mount_of(b, a) : could_be_mount_of(a, b);
}

/* Whether two digests whose places say nothing look like one directory that is being written. Two
 * hosts' own disks never do. A mount may lag behind, but a disk that does holds an old copy. */
static bool look_like_one_growing(const struct digest *meant, const struct digest *seen,
                                  int64_t settled_before)
{
    bool is_written = meant->newest >= settled_before || seen->newest >= settled_before;
    bool is_copy = seen->is_own && (meant->is_own || seen->newest < meant->newest);
    return is_written && !is_copy && meant->settled == seen->settled &&
           samples_overlap(meant, seen);
}

static bool match_whole(const struct digest *meant, const struct digest *seen,
                        int64_t settled_before)
{
    if (meant->all == seen->all)
        return true;
    if (data_is_one_place(meant, seen))
        return meant->untimed == seen->untimed || is_lagging(meant, seen, settled_before);
    return look_like_one_growing(meant, seen, settled_before);
}

/* Listings that were cut short are compared as far as both go. */
static bool match_start(const struct digest *a, const struct digest *b, int64_t settled_before)
{
    if (is_same_place(a, b) || (data_is_one_place(a, b) && is_lagging(a, b, settled_before)))
        return true;
    size_t marks = min_u64(a->mark_count, b->mark_count);
    return marks ? a->marks[marks - 1] == b->marks[marks - 1] : samples_overlap(a, b);
}

/* Where a listing got nowhere, the time of the directory itself is all that can be compared. */
static bool match_dir_times(const struct data_view *a, const struct data_view *b,
                            int64_t settled_before)
{
    bool are_both_written = a->mtime >= settled_before && b->mtime >= settled_before;
    return !is_empty(a) && !is_empty(b) && (a->mtime == b->mtime || are_both_written);
}

static bool has_same_files(const struct data_view *meant, const struct data_view *seen,
                           bool of_links, int64_t settled_before)
{
    const struct digest *a = of_links ? &meant->linked : &meant->direct;
    const struct digest *b = of_links ? &seen->linked : &seen->direct;
    if (!meant->is_partial && !seen->is_partial)
        return match_whole(a, b, settled_before);
    bool meant_has_too_few = !meant->is_partial && a->count < b->count / 2;
    bool seen_has_too_few = !seen->is_partial && b->count < a->count / 2;
    if (meant_has_too_few || seen_has_too_few)
        return false;
    if (a->count && b->count)
        return match_start(a, b, settled_before);
    return of_links || match_dir_times(meant, seen, settled_before);
}

/* A view with files says more than one without, and one of a disk more than one of a mount. */
static int weight_of(const struct data_view *view)
{
    return view->error ? 0 : is_empty(view) ? 1 : view->direct.is_own ? 3 : 2;
}

/* Our view, unless that is of a bare mount point. Otherwise the first of most weight, or NULL. */
static const struct data_view *choose_meant(const struct data_view *ours,
                                            const struct data_view *views, size_t count)
{
    bool is_bare = is_empty(ours) && ours->direct.is_own;
    if (!ours->error && !is_bare)
        return ours;
    const struct data_view *best = NULL;
    for (const struct data_view *view = views; view < views + count; view++)
        if (weight_of(view) > (best ? weight_of(best) : 0))
            best = view;
    return best;
}

/* Not every kind of mount shows ctimes, so the disk's stand for all views of its place. */
static struct data_view with_latest_change(struct data_view meant, const struct data_view *views,
                                           size_t count)
{
    for (const struct data_view *view = views; view < views + count; view++)
        if (data_is_one_place(&meant.direct, &view->direct) &&
            view->direct.changed > meant.direct.changed)
            meant.direct.changed = view->direct.changed;
    return meant;
}

static bool follows_more_links(const struct data_view *a, const struct data_view *b)
{
    return a->broken_links < b->broken_links && a->linked.count > b->linked.count;
}

static void match_links(const struct data_view *meant, const struct data_view *views, size_t count,
                        int64_t settled_before, enum data_match *out)
{
    for (size_t i = 0; i < count; i++)
        if (out[i] == DATA_SAME && follows_more_links(&views[i], meant))
            meant = &views[i];
    for (size_t i = 0; i < count; i++) {
        if (out[i] != DATA_SAME)
            continue;
        if (follows_more_links(meant, &views[i]))
            out[i] = DATA_LINKS_BROKEN;
        else if (!has_same_files(meant, &views[i], true, settled_before))
            out[i] = DATA_OTHER;
    }
}

static bool reads_more(const struct data_view *a, const struct data_view *b)
{
    return a->unreadable < b->unreadable && a->files >= b->files;
}

/* A file that no host can read is not one that the job needs. */
static void match_access(const struct data_view *meant, const struct data_view *views, size_t count,
                         enum data_match *out)
{
    for (size_t i = 0; i < count; i++)
        if (out[i] == DATA_SAME && reads_more(&views[i], meant))
            meant = &views[i];
    for (size_t i = 0; i < count; i++)
        if (out[i] == DATA_SAME && reads_more(meant, &views[i]))
            out[i] = DATA_UNREADABLE;
}

void data_match(const struct data_view *ours, const struct data_view *views, size_t count,
                int64_t settled_before, enum data_match *out)
{
    const struct data_view *chosen = choose_meant(ours, views, count);
    for (size_t i = 0; i < count; i++)
        out[i] = DATA_MISSING;
    if (!chosen)
        return;
    const struct data_view meant = with_latest_change(*chosen, views, count);
    for (size_t i = 0; i < count; i++) {
        if (views[i].error)
            continue;
        if (has_same_files(&meant, &views[i], false, settled_before))
            out[i] = DATA_SAME;
        else
            out[i] = is_empty(&views[i]) ? DATA_EMPTY : DATA_OTHER;
    }
    match_links(&meant, views, count, settled_before, out);
    match_access(&meant, views, count, out);
    bool is_in_doubt = false;
    for (size_t i = 0; i < count; i++)
        is_in_doubt |= chosen != ours && out[i] == DATA_OTHER;
    for (size_t i = 0; is_in_doubt && i < count; i++)
        if (out[i] == DATA_SAME || out[i] == DATA_OTHER)
            out[i] = DATA_IN_DOUBT;
}
