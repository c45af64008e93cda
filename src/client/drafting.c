/* The kernel's own network file systems drop a file's old pages when it is opened. A FUSE client
 * may keep them under new attributes, so there they are dropped first, and the job must then have
 * had to wait. That would slow down a job whose files are all in the page cache, so it is done only
 * after a read that had to wait anyway. */
#include "client/drafting.h"

#include "shm/blocks.h"
#include "shm/drafts.h"
#include "sys/check.h"
#include "sys/pages.h"

#include <fcntl.h>

static atomic_bool has_waited; /* some read of this process's has; any thread sets it */

static bool may_keep_old_pages(uint64_t device)
{
    return run_device_traits(session.run, device) & FS_FUSE;
}

bool may_draft(const struct attrs *attrs)
{
    return attrs->size <= SMALL_FILE && attrs_at_rest(attrs) && !run_lacks_room(session.run) &&
           run_device_traits(session.run, attrs->id.dev) & FS_TRUE_CTIME &&
           (has_waited || !may_keep_old_pages(attrs->id.dev));
}

static uint32_t version_of(const struct attrs *attrs)
{
    return (uint32_t)hash_mix(hash_mix((uint64_t)attrs->ctime.sec, attrs->ctime.nsec), attrs->size);
}

void drafting_begin(struct slot *slot, int fd, const struct attrs *attrs)
{
    slot->draft_must_wait = may_keep_old_pages(attrs->id.dev);
    if (slot->draft_must_wait) {
        (void)SYS(SYS_fadvise64, fd, 0, 0, POSIX_FADV_DONTNEED);
        await_fuse_writes(fd);
    }
    slot->draft_version = version_of(attrs);
    slot->draft_size = (uint32_t)attrs->size;
}

__attribute__((noinline)) static void post_draft(const struct slot *slot, int fd, uint32_t bytes)
{
    size_t size = draft_size_for(bytes);
    struct draft *draft = pages_resize(NULL, 0, size);
    if (!draft)
        return;
    if (SYS(SYS_pread64, fd, draft + 1, bytes, 0) == (long)bytes &&
        attrs_of_fd(fd, &draft->attrs) == 0 && same_inode(draft->attrs.id, slot_inode(slot)) &&
        version_of(&draft->attrs) == slot->draft_version)
        (void)post_event(&(struct event){.kind = EVENT_DRAFT,
                                         .name = slot->name,
                                         .offset = draft_put(session.shm, draft, size),
                                         .length = (uint32_t)size},
                         true);
    pages_free(draft, size);
}

void drafting_note_read(struct slot *slot, int fd, usec_t waited)
{
    if (waited && !has_waited)
        has_waited = true;
    if (!slot->draft_size)
        return;
    if (waited)
        slot->draft_must_wait = false;
    uint32_t bytes = slot->bytes_read >= slot->draft_size && !slot->draft_must_wait
                         ? atomic_exchange(&slot->draft_size, 0)
                         : 0;
    if (bytes)
        post_draft(slot, fd, bytes);
}

void drafting_give_up(struct slot *slot)
{
    if (atomic_exchange(&slot->draft_size, 0))
        (void)post_event(&(struct event){.kind = EVENT_NO_DRAFT, .name = slot->name}, true);
}
