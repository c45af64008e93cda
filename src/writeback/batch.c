/* Puts the pending entries in order, chooses a batch from them, and takes in its results. */
#include "writeback/batch.h"

#include "sys/numbers.h"
#include "writeback/conflicts.h"
#include "writeback/destination.h"
#include "writeback/send.h"

#include <ctype.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    TINY = 64, /* bytes: room for "ok" or a date */
    MAX_FILES = 4096,
    MAX_ITEMS = 4 * MAX_FILES, /* more than the deepest path needs */
    MAX_BYTES = 1024 * MIB,
    MAX_SECONDS = 5, /* that a batch may take under --bwlimit */
    MAX_LARGE = 8,
    COOLDOWN_FACTOR = 10, /* a file that is rewritten all the time takes a tenth of the link */
    MAX_DOUBLINGS = 5,    /* of the pause after a failure */
    CTIME_TICK = 20 * MILLISECOND, /* after this, a change moves a ctime that has fractions */
};

static bool is_empty(const struct spool_entry *entry)
{
    return S_ISREG(entry->local.mode) && !entry->size;
}

static int by_change(const void *left, const void *right)
{
    const struct spool_entry *a = *(struct spool_entry *const *)left;
    const struct spool_entry *b = *(struct spool_entry *const *)right;
    if (a->changed != b->changed)
        return a->changed < b->changed ? -1 : 1;
    if (is_empty(a) != is_empty(b))
        return is_empty(a) ? 1 : -1;
    if (a->closed != b->closed)
        return a->closed < b->closed ? -1 : 1;
    if (a->depth != b->depth)
        return a->depth > b->depth ? -1 : 1;
    return a->ino != b->ino ? (a->ino < b->ino ? -1 : 1) : strcmp(a->path, b->path);
}

/* Sets `earliest[i]` to the first birth time among the closed, non-empty files from `i` on. Only
 * files that were begun before some empty file ahead of them matter, so only those are opened. */
static void find_earliest(const struct batch *batch, struct spool_entry **list, size_t count,
                          int64_t *earliest)
{
    int64_t last_marker = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        const struct spool_entry *entry = list[i];
        last_marker = is_empty(entry) ? entry->changed : last_marker;
        earliest[i] = entry->size && entry->born <= last_marker &&
                              file_has_writer(batch->upload->local, entry->path) <= 0
                          ? entry->born
                          : INT64_MAX;
    }
    earliest[count] = INT64_MAX;
    for (size_t i = count; i-- > 0;)
        earliest[i] = earliest[i + 1] < earliest[i] ? earliest[i + 1] : earliest[i];
}

/* Moves each empty file to just after the last file that was begun before it. */
static int postpone_markers(const struct batch *batch, struct spool_entry **list, size_t count)
{
    AUTO_FREE int64_t *earliest = calloc(count + 1, sizeof *earliest);
    AUTO_FREE struct spool_entry **markers = calloc(count + 1, sizeof(struct spool_entry *));
    if (!earliest || !markers)
        return -ENOMEM;
    find_earliest(batch, list, count, earliest);
    for (size_t i = 0, placed = 0, first = 0, end = 0; i < count; i++) {
        if (is_empty(list[i]))
            markers[end++] = list[i];
        else
            list[placed++] = list[i];
        while (first < end && markers[first]->changed < earliest[i + 1])
            list[placed++] = markers[first++];
    }
    return 0;
}

/* Files have the same pattern if their names differ only in numbers, and they are all empty, all
 * tiny or all larger. */
static uint32_t pattern_of(const struct spool_entry *entry)
{
    uint64_t hash = hash_mix(entry->local.mode & S_IFMT, entry->size > TINY ? 2 : entry->size > 0);
    for (const unsigned char *at = (const unsigned char *)basename(entry->path); *at; at++)
        if (!isdigit(at[0]) || !isdigit(at[1]))
            hash = hash_mix(hash, isdigit(*at) ? '0' : *at);
    return (uint32_t)hash;
}

static bool has_pattern(const struct patterns *patterns, uint32_t pattern)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (patterns->hashes[i] == pattern)
            return true;
    return false;
}

static void note_pattern(const struct spool_entry *entry)
{
    struct patterns *patterns = &entry->parent->patterns;
    uint32_t pattern = pattern_of(entry);
    if (patterns->count <= MAX_PATTERNS && !has_pattern(patterns, pattern) &&
        patterns->count++ < MAX_PATTERNS)
        patterns->hashes[patterns->count - 1] = pattern;
}

/* A close changes no attribute that a scan would see, so the notes are read anew each time. */
static int read_closes(const struct spool *spool, struct spool_entry **list, size_t count)
{
    enum { PER_PAGE = 256, PAGES = CLOSE_NOTES / PER_PAGE };
    bool was_read[PAGES] = {0};
    AUTO_FREE struct close_note *notes = calloc(CLOSE_NOTES, sizeof *notes);
    if (!notes)
        return -ENOMEM;
    AUTO_CLOSE int fd = openat(spool->fd, CLOSES_FILE, O_RDONLY | O_CLOEXEC);
    for (size_t i = 0; fd >= 0 && i < count; i++) {
        size_t slot = list[i]->ino % CLOSE_NOTES, page = slot / PER_PAGE;
        if (!was_read[page])
            (void)!pread(fd, notes + page * PER_PAGE, PER_PAGE * sizeof *notes,
                         (off_t)(page * PER_PAGE * sizeof *notes));
        was_read[page] = true;
        if (notes[slot].ino == list[i]->ino)
            list[i]->closed = notes[slot].time;
    }
    return 0;
}

/* Fills `list` with the pending files, links and empty directories, in the order of batch.h. */
static int sort_pending(const struct batch *batch, struct spool_entry **list, size_t *count)
{
    const struct entries *entries = &batch->upload->entries;
    for (size_t i = 0; i < entries->count; i++) {
        struct spool_entry *entry = entries->list[i];
        entry->patterns.count = 0;
        if (entry_is_pending(entry) && (!entry->is_last || batch->takes_last) &&
            !(S_ISDIR(entry->local.mode) && entry->children)) {
            list[(*count)++] = entry;
            note_pattern(entry);
        }
    }
    int error = *count > 1 ? read_closes(batch->upload->spool, list, *count) : 0;
    if (error)
        return error;
    qsort(list, *count, sizeof(struct spool_entry *), by_change);
    return postpone_markers(batch, list, *count);
}

/* The group that is being filled; see batch.h. */
struct group {
    bool is_unordered; /* even within a directory, so it may hold only one pattern */
    uint32_t pattern;  /* of its latest file */
    uint32_t number;
    const struct spool_entry *widest; /* its directory with the most patterns */
};

/* Whether `dir` lies at the depth of `other`, and has all of its patterns. */
static bool includes(const struct spool_entry *dir, const struct spool_entry *other)
{
    if (dir->depth != other->depth || dir->patterns.count > MAX_PATTERNS ||
        other->patterns.count > MAX_PATTERNS)
        return dir == other;
    for (size_t i = 0; i < other->patterns.count; i++)
        if (!has_pattern(&dir->patterns, other->patterns.hashes[i]))
            return false;
    return true;
}

/* Takes the next entry of the order into the group, or else starts a new group with it. */
static void group_add(struct group *group, const struct spool_entry *entry)
{
    uint32_t pattern = pattern_of(entry);
    bool may_join = group->widest && (!group->is_unordered || pattern == group->pattern);
    group->pattern = pattern;
    if (may_join && includes(group->widest, entry->parent))
        return;
    group->number += !may_join || !includes(entry->parent, group->widest);
    group->widest = entry->parent;
}

struct choice {
    struct batch *batch;
    usec_t now;
    uint64_t files, bytes, large, max_bytes;
    uint32_t position; /* the last that has been given out */
    struct group group;
    bool is_ahead; /* something earlier will not appear in this batch, so nothing further may */
};

/* Adds an entry to the batch, after those of its parents that the destination lacks.
 * NOLINTNEXTLINE(misc-no-recursion): as deep as a path is long */
static struct item *add_item(struct batch *batch, struct spool_entry *entry)
{
    if (entry->item)
        return entry->item;
    if (entry_is_pending(entry->parent))
        (void)add_item(batch, entry->parent);
    entry->item = &batch->items[batch->count++];
    *entry->item = (struct item){entry, .fd = -1, .rank = entry->parent->items_added++};
    return entry->item;
}

static void assign_slot(struct choice *choice, struct spool_entry *entry)
{
    group_add(&choice->group, entry);
    struct slot slot = {++choice->position, choice->group.number};
    for (struct item *item = add_item(choice->batch, entry); item;
         item = item->entry->parent->item) {
        if (!item->slots++)
            item->first = slot;
        item->last = slot;
    }
}

/* An entry is blocked if it has just failed, is in conflict, or still has another type at the
 * destination, or if that is so of a directory above it. */
static bool is_unblocked(const struct choice *choice, const struct spool_entry *entry)
{
    for (const struct spool_entry *above = entry; above->parent; above = above->parent)
        if (!above->local.mode || entry_has_changed_type(above) || above->retry_at > choice->now ||
            conflict_holds(choice->batch->upload, above))
            return false;
    return true;
}

/* A scan takes time, so it may see an entry and miss an earlier change elsewhere. An entry is
 * therefore due only after one more scan. */
static bool is_due(const struct choice *choice, const struct spool_entry *entry)
{
    const struct entries *entries = &choice->batch->upload->entries;
    bool is_cooling =
        choice->now < entry->sent_at + entry->cooldown && entries->vanished_at < entry->sent_at;
    return choice->batch->is_final ||
           (!is_cooling && entry->settled_at <= choice->now && entry->changed_in < entries->scans);
}

/* A file that comes before a due one goes with it even if it has not settled, provided that its
 * name has been checked for conflicts and its next change is sure to move its ctime. */
static bool may_go_along(const struct choice *choice, const struct spool_entry *entry)
{
    int64_t age = (int64_t)clock_read(CLOCK_REALTIME) - entry->changed / 1000;
    return choice->batch->is_final || entry->settled_at <= choice->now ||
           (entry->changed % 1000000000 && age > CTIME_TICK &&
            entry->appeared_in < choice->batch->upload->entries.scans);
}

/* This and the next return whether the batch has room for more. */
static bool take_small(struct choice *choice, struct spool_entry *entry)
{
    if (choice->files >= MAX_FILES || choice->bytes >= choice->max_bytes)
        return false;
    assign_slot(choice, entry);
    choice->files++;
    choice->bytes += entry->size;
    return true;
}

/* Large files are sent side by side, each as soon as there is room, and then wait for their turn. A
 * new parent is made first, since a file that takes several batches cannot lie in a temporary
 * directory. */
static bool take_large(struct choice *choice, struct spool_entry *entry)
{
    bool is_done = entry->sender && entry->sender->is_done;
    if (entry_is_pending(entry->parent))
        (void)add_item(choice->batch, entry->parent);
    else if (!choice->is_ahead)
        assign_slot(choice, entry);
    else if (!is_done)
        (void)add_item(choice->batch, entry);
    choice->is_ahead |= !is_done || !entry->item;
    return ++choice->large < MAX_LARGE;
}

/* Returns whether to go on to the next entry. A file that is open for writing was not closed before
 * any other, so it is skipped. If that is not known, all waits for the end of the job. */
static bool consider(struct choice *choice, struct spool_entry *entry)
{
    struct batch *batch = choice->batch;
    bool is_large = is_large_file(batch->upload, entry);
    if (choice->is_ahead && !is_large)
        return true;
    int writers = S_ISREG(entry->local.mode) && !batch->takes_open_files
                      ? file_has_writer(batch->upload->local, entry->path)
                      : 0;
    if (writers > 0)
        return true;
    if ((writers < 0 && !batch->is_final) || !is_unblocked(choice, entry) ||
        !may_go_along(choice, entry)) {
        batch->is_held_up = true;
        return false;
    }
    return batch->count + entry->depth < MAX_ITEMS &&
           (is_large ? take_large : take_small)(choice, entry);
}

/* Adds the pending directories that no file brings along, because theirs are open or go last. */
static void take_dirs(const struct choice *choice)
{
    struct batch *batch = choice->batch;
    const struct entries *entries = &batch->upload->entries;
    for (size_t i = 1; i < entries->count; i++) {
        struct spool_entry *entry = entries->list[i];
        if (S_ISDIR(entry->local.mode) && entry_is_pending(entry) && entry->children &&
            (!entry->is_last || batch->takes_last) && is_due(choice, entry) &&
            is_unblocked(choice, entry) && batch->count + entry->depth < MAX_ITEMS)
            (void)add_item(batch, entry);
    }
}

static void abandon(struct upload *upload, struct spool_entry *entry)
{
    if (destination_open(upload) < 0)
        upload->has_leftover_temps = true;
    (void)sender_end(upload, entry->sender, upload->dest >= 0);
    entry->sender = NULL;
}

void batch_abandon(struct upload *upload)
{
    for (size_t i = 0; i < upload->entries.count; i++)
        if (upload->entries.list[i]->sender)
            abandon(upload, upload->entries.list[i]);
}

static int choose(struct batch *batch)
{
    struct upload *upload = batch->upload;
    const struct entries *entries = &upload->entries;
    uint64_t rate = min_u64(upload->spool->config.rate, MAX_BYTES);
    struct choice choice = {batch, time_now(),
                            .group.is_unordered = upload->spool->config.lacks_rename,
                            .max_bytes = rate ? min_u64(rate * MAX_SECONDS, MAX_BYTES) : MAX_BYTES};
    for (size_t i = 1; i < entries->count; i++) {
        struct spool_entry *entry = entries->list[i];
        if (entry->sender && (entry->sender->version.fingerprint != entry->local.fingerprint ||
                              !is_large_file(upload, entry)))
            abandon(upload, entry);
    }
    AUTO_FREE struct spool_entry **sequence = calloc(entries->count, sizeof(struct spool_entry *));
    size_t count = 0;
    int error = sequence ? sort_pending(batch, sequence, &count) : -ENOMEM;
    if (error)
        return error;
    while (count && !is_due(&choice, sequence[count - 1]))
        count--;
    for (size_t i = 0; i < count && consider(&choice, sequence[i]);)
        i++;
    if (!batch->count && !batch->is_held_up)
        take_dirs(&choice);
    return 0;
}

static void take_arrival(struct batch *batch, const struct item *item)
{
    struct spool_entry *entry = item->entry;
    entry->sent = entry->local;
    entry->digest = item->was_there ? 0 : item->digest;
    entry->signature = item->was_there              ? 0
                       : S_ISDIR(entry->local.mode) ? DIR_SIGNATURE
                                                    : item->signature;
    entry->attempted = 0;
    entry->arrival = item->arrival;
    entry->is_ours = entry->is_exclusive = !item->was_there;
    entry->parent->is_exclusive &= !item->was_there;
    entry->occupant = OCCUPANT_UNCHECKED;
    entry->failures = 0;
    entry->sent_at = time_now();
    entry->cooldown = COOLDOWN_FACTOR * item->took;
    journal_sent(batch->upload->journal, entry);
    batch->arrivals++;
}

static void take_failure(struct batch *batch, const struct item *item)
{
    struct spool_entry *entry = item->entry;
    const struct spool *spool = batch->upload->spool;
    if (item->error == UPLOAD_CONFLICT) {
        entry->parent->is_exclusive = false;
        batch->has_conflict = true;
        return;
    }
    entry->occupant = OCCUPANT_UNCHECKED;
    if (item->error < 0 && !batch->error)
        batch->error = upload_fail(batch->upload, item->error,
                                   item->fault_is_local ? spool->local : spool->config.destination,
                                   entry->path);
    bool needs_change = item->error == UPLOAD_NAMES_LOCAL;
    entry->retry_at = batch->is_final || needs_change
                          ? FOREVER
                          : time_now() + ((usec_t)SECOND << entry->failures);
    if (needs_change)
        entry->failures = 0;
    else if (item->error < 0 && entry->failures < MAX_DOUBLINGS)
        entry->failures++;
    /* Another job may have removed a directory that we took to be there. */
    for (struct spool_entry *above = entry->parent;
         item->error == -ENOENT && above->parent && !above->item; above = above->parent)
        above->sent = (struct version){0};
}

bool batch_run(struct batch *batch)
{
    batch->count = 0;
    batch->is_held_up = batch->has_conflict;
    if (batch->has_conflict)
        return false;
    AUTO_FREE struct item *items = batch->items = calloc(MAX_ITEMS, sizeof *items);
    if (!items || choose(batch) < 0)
        batch->error = upload_fail(batch->upload, -ENOMEM, batch->upload->spool->local, "");
    int error = batch->count ? destination_open(batch->upload) : 0;
    if (batch->count && !error)
        transfer(batch);
    for (struct item *item = items; item < items + batch->count; item++) {
        if (item->error)
            take_failure(batch, item);
        else if (item->state == ITEM_ARRIVED)
            take_arrival(batch, item);
    }
    for (struct item *item = items; item < items + batch->count; item++) {
        item->entry->item = NULL;
        item->entry->parent->items_added = 0;
    }
    batch->items = NULL;
    if (batch->has_conflict)
        error = conflicts_report(batch->upload);
    if (error && !batch->error)
        batch->error = error;
    return batch->count && !error;
}
