#include "cluster/data_match.h"

#include "sys/numbers.h"

static bool is_empty(const struct data_view *view)
{
    return !view->direct.count && !view->is_partial;
}

/* Whether the two have half or more of their first files in common, with the same times. */
static bool samples_overlap(const struct digest *a, const struct digest *b)
{
    size_t in_a = min_u64(a->count, DIGEST_SAMPLE), in_b = min_u64(b->count, DIGEST_SAMPLE);
    size_t common = 0;
    for (size_t i = 0; i < in_a; i++)
        for (size_t j = 0; j < in_b; j++)
            common += a->sample[i] == b->sample[j];
    return common && 2 * common >= min_u64(in_a, in_b);
}

static bool is_same_place(const struct digest *a, const struct digest *b)
{
    return a->place && a->place == b->place;
}

/* Whether two digests that differ can be of one directory that is being written. Two hosts' own
 * disks never are. A mount may lag behind, but a disk that does holds an old copy. */
static bool is_same_changing(const struct digest *meant, const struct digest *seen,
                             int64_t settled_before)
{
    if (meant->newest < settled_before && seen->newest < settled_before)
        return false;
    if (is_same_place(meant, seen))
        return true;
    return meant->settled == seen->settled && samples_overlap(meant, seen) &&
           (!seen->is_own || (!meant->is_own && seen->newest >= meant->newest));
}

/* Listings that were cut short are compared as far as both go. */
static bool have_same_start(const struct digest *a, const struct digest *b)
{
    size_t marks = min_u64(a->mark_count, b->mark_count);
    return is_same_place(a, b) ||
           (marks ? a->marks[marks - 1] == b->marks[marks - 1] : samples_overlap(a, b));
}

static bool has_same_files(const struct data_view *meant, const struct data_view *seen,
                           bool of_links, int64_t settled_before)
{
    const struct digest *a = of_links ? &meant->linked : &meant->direct;
    const struct digest *b = of_links ? &seen->linked : &seen->direct;
    if (!meant->is_partial && !seen->is_partial)
        return a->all == b->all || is_same_changing(a, b, settled_before);
    if ((!meant->is_partial && a->count < b->count / 2) ||
        (!seen->is_partial && b->count < a->count / 2))
        return false;
    if (a->count && b->count)
        return have_same_start(a, b);
    /* A listing got nowhere, so the time of the directory itself is all that can be compared. */
    return of_links || (!is_empty(meant) && !is_empty(seen) &&
                        (meant->mtime == seen->mtime ||
                         (meant->mtime >= settled_before && seen->mtime >= settled_before)));
}

/* Our view, unless that is of a bare mount point. Otherwise one with files, and one of a disk
 * rather than of a mount, which may lag. */
static const struct data_view *choose_meant(const struct data_view *ours,
                                            const struct data_view *views, size_t count)
{
    if (!ours->error && !(is_empty(ours) && ours->direct.is_own))
        return ours;
    const struct data_view *best = NULL;
    for (const struct data_view *view = views; view < views + count; view++)
        if (!view->error && (!best || (is_empty(best) && !is_empty(view)) ||
                             (!is_empty(view) && view->direct.is_own && !best->direct.is_own)))
            best = view;
    return best;
}

static void match_links(const struct data_view *meant, const struct data_view *views, size_t count,
                        int64_t settled_before, enum data_match *out)
{
    for (size_t i = 0; i < count; i++)
        if (out[i] == DATA_SAME && views[i].broken_links < meant->broken_links &&
            views[i].linked.count > meant->linked.count)
            meant = &views[i];
    for (size_t i = 0; i < count; i++) {
        if (out[i] != DATA_SAME)
            continue;
        if (views[i].broken_links > meant->broken_links &&
            views[i].linked.count < meant->linked.count)
            out[i] = DATA_LINKS_BROKEN;
        else if (!has_same_files(meant, &views[i], true, settled_before))
            out[i] = DATA_OTHER;
    }
}

void data_match(const struct data_view *ours, const struct data_view *views, size_t count,
                int64_t settled_before, enum data_match *out)
{
    const struct data_view *meant = choose_meant(ours, views, count);
    for (size_t i = 0; i < count; i++) {
        if (views[i].error || !meant)
            out[i] = DATA_MISSING;
        else if (has_same_files(meant, &views[i], false, settled_before))
            out[i] = DATA_SAME;
        else
            out[i] = is_empty(&views[i]) ? DATA_EMPTY : DATA_OTHER;
    }
    if (!meant)
        return;
    match_links(meant, views, count, settled_before, out);
    bool is_in_doubt = false;
    for (size_t i = 0; i < count; i++)
        is_in_doubt |= meant != ours && out[i] == DATA_OTHER;
    for (size_t i = 0; is_in_doubt && i < count; i++)
        if (out[i] == DATA_SAME || out[i] == DATA_OTHER)
            out[i] = DATA_IN_DOUBT;
}
