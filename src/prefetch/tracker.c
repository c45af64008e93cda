#include "prefetch/tracker.h"

#include "cache/quota.h"
#include "shm/blocks.h"

#include <stdlib.h>

/* A name's details are in one of the WAYS entries of the set that its slot chooses. */
enum { WAYS = 4, SETS = TRACKED_DETAILS / WAYS, SLOTS = 1 << HANDLE_SLOT_BITS };

/* Each list is a ring, in its own part of `names` and `marks`. */
static const struct {
    uint32_t start, length;
} rings[NAME_LISTS] = {{0, TRACKED_USES}, {TRACKED_USES, TRACKED_GUESSES}};

/* Only the pages that are in use take memory. */
struct tracker {
    struct index_view index;
    struct use_totals totals; /* of the files that are marked as counted */
    uint32_t clock, counts[NAME_LISTS];
    size_t sets_used; /* all later sets of details are empty */
    /* The place that was last given to a name of each slot. It is that of a handle only if one of
     * the lists has the same handle there. */
    uint32_t places[SLOTS];
    handle_t names[TRACKED_USES + TRACKED_GUESSES];
    struct marks marks[TRACKED_USES + TRACKED_GUESSES]; /* out of date while a name has details */
    struct tracked_file details[SETS][WAYS];
};

_Static_assert(sizeof(struct tracker) <= 20 * MIB, "the header states this bound");

struct tracker *tracker_new(struct index_view index)
{
    struct tracker *tracker = calloc(1, sizeof *tracker);
    if (tracker)
        tracker->index = index;
    return tracker;
}

static uint32_t cell_of(enum name_list list, uint32_t place)
{
    return rings[list].start + place % rings[list].length;
}

uint32_t tracker_count(const struct tracker *tracker, enum name_list list)
{
    return tracker->counts[list];
}

handle_t tracker_name_at(const struct tracker *tracker, enum name_list list, uint32_t place)
{
    uint32_t count = tracker->counts[list];
    bool is_kept = place && place <= count && count - place < rings[list].length;
    return is_kept ? tracker->names[cell_of(list, place)] : 0;
}

uint32_t tracker_oldest_use(const struct tracker *tracker)
{
    return (uint32_t)max_u64(tracker->counts[LIST_OF_USES], TRACKED_USES) - TRACKED_USES + 1;
}

void tracker_append(struct tracker *tracker, enum name_list list, struct tracked_file *file)
{
    uint32_t place = ++tracker->counts[list];
    file->places[list] = tracker->places[handle_slot(file->name)] = place;
    tracker->names[cell_of(list, place)] = file->name;
}

/* The way that holds a name's details, or WAYS. */
static size_t way_of(const struct tracked_file set[static WAYS], handle_t name)
{
    size_t way = 0;
    while (way < WAYS && set[way].name != name)
        way++;
    return way;
}

/* A name's details, or else what the lists have of it. */
static struct tracked_file look_up(const struct tracker *tracker, handle_t name)
{
    const struct tracked_file *set = tracker->details[handle_slot(name) % SETS];
    size_t way = way_of(set, name);
    if (way < WAYS)
        return set[way];
    struct tracked_file file = {.name = name};
    uint32_t place = tracker->places[handle_slot(name)];
    for (enum name_list list = 0; list < NAME_LISTS; list++) {
        if (tracker_name_at(tracker, list, place) == name) {
            file.places[list] = place;
            file.marks = tracker->marks[cell_of(list, place)];
            file.opens = (uint16_t)(file.marks.opened + file.marks.reopened);
            break;
        }
    }
    return file;
}

static enum extent extent_of(const struct tracked_file *file, struct file_info info)
{
    const struct marks *marks = &file->marks;
    if (!marks->opened)
        return marks->listed ? EXTENT_LISTING : EXTENT_ATTRS;
    if (marks->wanted_whole || info.state == STATE_WHOLE ||
        (file->size ? file->size : info.size) <= SMALL_FILE)
        return EXTENT_WHOLE;
    return marks->read_deep || marks->reopened || marks->looked_again ? EXTENT_HEAD : EXTENT_PEEK;
}

static void add_to_totals(const struct tracker *tracker, const struct tracked_file *file,
                          struct use_totals *totals)
{
    if (!file->marks.opened || file->marks.counted)
        return;
    struct file_info info = tracker->index.info_of(tracker->index.context, file->name);
    if (info.was_ignored)
        return;
    uint64_t bytes = extent_of(file, info) == EXTENT_WHOLE
                         ? file->size
                         : min_u64(file->size, file->bytes_read + BLOCK_SIZE);
    totals->files++;
    totals->bytes += copy_footprint(bytes) + COPY_OVERHEAD;
}

/* The file is counted now, while its size is known. */
static void drop_details(struct tracker *tracker, struct tracked_file *file)
{
    add_to_totals(tracker, file, &tracker->totals);
    file->marks.counted = file->marks.opened;
    for (enum name_list list = 0; list < NAME_LISTS; list++)
        if (tracker_name_at(tracker, list, file->places[list]))
            tracker->marks[cell_of(list, file->places[list])] = file->marks;
}

/* Files that are being checked rank highest, then large ones, and then those used most lately. */
static uint64_t worth_of(const struct tracker *tracker, const struct tracked_file *file)
{
    uint64_t rank = file->checking ? 3 : file->size > SMALL_FILE ? 2 : 1;
    uint32_t age = tracker->clock - file->touched;
    return file->name ? (rank << 32) - age : 0;
}

struct tracked_file *tracker_get(struct tracker *tracker, handle_t name)
{
    struct tracked_file *set = tracker->details[handle_slot(name) % SETS];
    size_t way = way_of(set, name);
    if (way == WAYS) {
        tracker->sets_used = max_u64(tracker->sets_used, handle_slot(name) % SETS + 1);
        way = 0;
        for (size_t other = 1; other < WAYS; other++)
            if (worth_of(tracker, &set[other]) < worth_of(tracker, &set[way]))
                way = other;
        drop_details(tracker, &set[way]);
        set[way] = look_up(tracker, name);
    }
    set[way].touched = ++tracker->clock;
    return &set[way];
}

bool tracker_was_opened(const struct tracker *tracker, handle_t name)
{
    return look_up(tracker, name).marks.opened;
}

bool tracker_is_reused(const struct tracker *tracker, handle_t name)
{
    struct marks marks = look_up(tracker, name).marks;
    return marks.reopened || marks.looked_again;
}

enum extent tracker_extent(const struct tracker *tracker, handle_t name, struct file_info info)
{
    struct tracked_file file = look_up(tracker, name);
    return extent_of(&file, info);
}

struct use_totals tracker_totals(const struct tracker *tracker)
{
    struct use_totals totals = tracker->totals;
    for (size_t set = 0; set < tracker->sets_used; set++)
        for (size_t way = 0; way < WAYS; way++)
            add_to_totals(tracker, &tracker->details[set][way], &totals);
    return totals;
}
