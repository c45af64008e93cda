#include "client/resident.h"

#include "client/report.h"
#include "shm/names.h"
#include "sys/residence.h"

enum { HEADER = LONG_STREAK / 2 }; /* no more than this is no reason to fetch a file */

void resident_note_open(struct slot *slot, const struct attrs *attrs)
{
    if (may_be_resident(attrs) &&
        (slot->writing == WRITING_NEVER || slot->writing == WRITING_UNPROVEN) &&
        device_kind_of(attrs) == DEVICE_REMOTE)
        slot->residence = RESIDENCE_UNKNOWN;
}

/* What hither reads ahead would pass the first sample, and the next would cost a request at each
 * open. So a file is tried only until it has failed once. */
__attribute__((noinline)) static bool probe(const struct slot *slot, uint64_t offset)
{
    int fd = (int)(slot - fd_table);
    struct attrs attrs;
    const struct file *file =
        file_load(session.shm, name_binding(session.shm, slot->name).file, &(struct file){0});
    if (slot->kind != SLOT_ORIGINAL || run_lacks_room(session.run) ||
        (file && (file_state(file) == COPY_WHOLE || file_flags(file) & FILE_NOT_RESIDENT)) ||
        attrs_of_fd(fd, &attrs) < 0 || !same_inode(attrs.id, slot_inode(slot)) ||
        !may_be_resident(&attrs) || offset >= attrs.size)
        return false;
    usec_t began = now();
    if (pages_are_resident(fd, attrs.size, offset))
        return true;
    if (file)
        (void)file_set_flags(file, FILE_NOT_RESIDENT);
    report("read", ACTION_ORIGIN, REASON_FIRST_READ, about_fd(fd), storage_wait(began, 0));
    return false;
}

bool is_resident(struct slot *slot, uint64_t offset, size_t size)
{
    if (slot->residence == RESIDENCE_UNKNOWN && offset + size > HEADER) {
        slot->residence = probe(slot, offset) ? RESIDENCE_SEEN : RESIDENCE_NONE;
        if (slot->residence == RESIDENCE_SEEN && slot->stream) /* the helper is to stop watching */
            (void)post_event(&(struct event){.kind = EVENT_READ, .name = slot->name}, true);
    }
    return slot->residence == RESIDENCE_SEEN;
}

void resident_note_read(struct slot *slot, usec_t waited)
{
    if (slot->stream) /* nothing says where most of its reads are */
        (void)is_resident(slot, slot->bytes_read, 0);
    if (!waited || slot->residence != RESIDENCE_SEEN || probe(slot, 0))
        return;
    slot->residence = RESIDENCE_NONE;
    if (slot->stream)
        announce_stream((int)(slot - fd_table));
}
