#include "writeback/reconcile.h"

#include "writeback/stages.h"

#include <errno.h>
#include <fcntl.h>

/* A file that was copied in, and that another has removed, is not the job's to bring back. */
static bool should_be_there(const struct upload *upload, const struct parcel *parcel)
{
    (void)upload;
    return parcel->parent && parcel->local.mode && (parcel->sent.mode || parcel->tried) &&
           (S_ISDIR(parcel->sent.mode) || !parcel_was_copied_in(parcel));
}

static int reconcile(struct upload *upload, struct parcel *parcel)
{
    struct attrs there;
    int flags = STATX_FORCE | (S_ISDIR(parcel->local.mode) ? 0 : AT_SYMLINK_NOFOLLOW);
    int error = attrs_get(upload->to, parcel->path, flags, &there);
    if (error == -ENOENT || error == -ENOTDIR)
        parcel_forget(parcel);
    parcel->is_ours |= parcel->tried == DIR_TRACE;
    return error == -ENOENT || error_concerns_name(error) ? 0 : error;
}

int reconcile_destination(struct upload *upload)
{
    return upload->spool->order.is_zip ? 0 : for_parcels(upload, should_be_there, reconcile);
}
