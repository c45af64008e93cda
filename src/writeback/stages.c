#include "writeback/stages.h"

#include "util/pool.h"

#include <errno.h>
#include <stdlib.h>

struct step {
    struct parcel *parcel;
    unsigned stage; /* the highest goes first */
    int error;
};

struct stage {
    struct upload *upload;
    int (*work)(struct upload *, struct parcel *);
    struct step *steps;
};

static int by_stage(const void *left, const void *right)
{
    unsigned a = ((const struct step *)left)->stage;
    unsigned b = ((const struct step *)right)->stage;
    return (a < b) - (a > b);
}

static void take_step(void *context, size_t index)
{
    const struct stage *stage = context;
    struct step *step = &stage->steps[index];
    struct turn turn = pace_enter(&stage->upload->pace, 0);
    step->error = upload_is_stopped(stage->upload) ? UPLOAD_STOPPED
                                                   : stage->work(stage->upload, step->parcel);
    pace_leave(&stage->upload->pace, turn);
}

int for_parcels(struct upload *upload, bool (*wanted)(const struct upload *, const struct parcel *),
                int (*work)(struct upload *, struct parcel *))
{
    const struct inventory *inventory = &upload->inventory;
    const char *destination = upload->spool->order.destination;
    struct step *steps = calloc(inventory->count, sizeof *steps);
    size_t count = 0;
    if (!steps)
        return upload_fail(upload, -ENOMEM, destination, "");
    for (size_t i = 0; i < inventory->count; i++) {
        struct parcel *parcel = inventory->parcels[i];
        bool is_dir = parcel->children || S_ISDIR(parcel->sent.mode);
        if (wanted(upload, parcel))
            steps[count++] = (struct step){parcel, is_dir ? parcel->depth : UINT_MAX, 0};
    }
    qsort(steps, count, sizeof *steps, by_stage);
    int error = count ? upload_reach(upload) : 0;
    for (size_t first = 0, end = 0; !error && first < count; first = end) {
        while (end < count && steps[end].stage == steps[first].stage)
            end++;
        pool_run(end - first, UPLOAD_THREADS, take_step,
                 &(struct stage){upload, work, steps + first});
        for (size_t i = first; i < end && !error; i++)
            if (steps[i].error)
                error = upload_fail(upload, steps[i].error, destination, steps[i].parcel->path);
    }
    free(steps);
    return error;
}
