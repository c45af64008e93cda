/* mincore would be simpler, but it answers truly only for files that the user may write. So some
 * pages are read, until one makes the thread wait. */
#include "client/residence.h"

#include "client/report.h"
#include "shm/names.h"
#include "sys/check.h"

enum {
    LEAST_SIZE = 16 * MIB, /* a smaller file is fetched in about the time of its open */
    SAMPLES = 64,
    MOST_SLOW = 3, /* samples that take as long as a request, on a kernel that counts no sleeps */
};

/* A file that takes few blocks may be on tape. */
void residence_note_open(struct slot *slot, const struct attrs *attrs)
{
    if (attrs->size >= LEAST_SIZE && attrs->blocks >= attrs->size / KIB &&
        slot->writing == WRITING_NEVER && device_kind_of(attrs) == DEVICE_REMOTE)
        slot->residence = RESIDENCE_UNKNOWN;
}

static bool samples_are_resident(int fd, uint64_t size, uint64_t first)
{
    long sleeps = times_asleep();
    for (uint64_t sample = 0, slow = 0; sample < SAMPLES; sample++) {
        usec_t began = now();
        long got = SYS(SYS_pread64, fd, &(char){0}, 1, (first + sample * (size / SAMPLES)) % size);
        slow += now() - began >= ROUND_TRIP_MIN;
        if (got != 1 || slow > MOST_SLOW || times_asleep() != sleeps)
            return false;
    }
    return true;
}

/* What hither reads ahead would pass some samples, and the next would cost a request at each open.
 * So a file is tried only until it has failed once. */
__attribute__((noinline)) static bool probe(const struct slot *slot, int fd, uint64_t offset)
{
    struct attrs attrs;
    const struct file *file =
        file_load(session.shm, name_binding(session.shm, slot->name).file, &(struct file){0});
    if (run_lacks_room(session.run) ||
        (file && (file_state(file) == COPY_WHOLE || file_flags(file) & FILE_NOT_RESIDENT)) ||
        attrs_of_fd(fd, &attrs) < 0 || !same_inode(attrs.id, slot_inode(slot)) ||
        offset >= attrs.size)
        return false;
    usec_t began = now();
    if (samples_are_resident(fd, attrs.size, offset))
        return true;
    if (file)
        (void)file_set_flags(file, FILE_NOT_RESIDENT);
    report("read", ACTION_ORIGIN, REASON_FIRST_READ, about_fd(fd), storage_wait(began, 0));
    return false;
}

bool is_resident(struct slot *slot, int fd, uint64_t offset)
{
    if (slot->residence == RESIDENCE_UNKNOWN)
        slot->residence = slot->kind == SLOT_ORIGINAL && probe(slot, fd, offset) ? RESIDENCE_SEEN
                                                                                 : RESIDENCE_NONE;
    return slot->residence == RESIDENCE_SEEN;
}

void residence_note_wait(struct slot *slot, int fd)
{
    if (slot->residence != RESIDENCE_SEEN)
        return;
    slot->residence = RESIDENCE_UNKNOWN;
    if (!is_resident(slot, fd, now() % LEAST_SIZE) && slot->stream)
        announce_stream(fd);
}
