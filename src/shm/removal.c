#include "shm/removal.h"

#include "shm/events.h"
#include "shm/fd_store.h"
#include "shm/marks.h"
#include "shm/runs.h"
#include "sys/raw.h"

enum { RELEASE_TIMEOUT = 5 * SECOND };

void helpers_release(struct shm *shm, struct run *run, struct inode_id id)
{
    mark_set(shm, run->id, &(struct attrs){.id = id}, MARK_REMOVED);
    usec_t deadline = shm_now(shm) + RELEASE_TIMEOUT;
    while (runs_hold_open(shm, id) && shm_now(shm) < deadline) {
        struct timespec moment = usec_to_timespec(MILLISECOND / 10);
        event_wake(run);
        (void)SYS(SYS_nanosleep, &moment, NULL);
    }
    for (uint32_t slot = 0; slot < shm->slots_used; slot++)
        if (shm->runs[slot].id)
            fd_store_drop(shm, &shm->runs[slot], &id);
}
