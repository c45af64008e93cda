#include "ship/stages.h"

#include "base/pool.h"

#include <errno.h>
#include <stdlib.h>

struct step {
    struct parcel *parcel;
    unsigned stage; /* the highest goes first */
    int error;
};

struct stage {
    struct shipment *shipment;
    int (*work)(struct shipment *, struct parcel *);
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
    struct turn turn = pace_enter(&stage->shipment->pace, 0);
    step->error = shipment_is_stopped(stage->shipment) ? SHIP_STOPPED
                                                       : stage->work(stage->shipment, step->parcel);
    pace_leave(&stage->shipment->pace, turn);
}

int for_parcels(struct shipment *shipment,
                bool (*wanted)(const struct shipment *, const struct parcel *),
                int (*work)(struct shipment *, struct parcel *))
{
    const struct inventory *inventory = &shipment->inventory;
    const char *destination = shipment->outbox->order.destination;
    struct step *steps = calloc(inventory->count, sizeof *steps);
    size_t count = 0;
    if (!steps)
        return shipment_fail(shipment, -ENOMEM, destination, "");
    for (size_t i = 0; i < inventory->count; i++) {
        struct parcel *parcel = inventory->parcels[i];
        bool is_folder = parcel->children || S_ISDIR(parcel->sent.mode);
        if (wanted(shipment, parcel))
            steps[count++] = (struct step){parcel, is_folder ? parcel->depth : UINT_MAX, 0};
    }
    qsort(steps, count, sizeof *steps, by_stage);
    int error = count ? shipment_reach(shipment) : 0;
    for (size_t first = 0, end = 0; !error && first < count; first = end) {
        while (end < count && steps[end].stage == steps[first].stage)
            end++;
        pool_run(end - first, SHIP_THREADS, take_step,
                 &(struct stage){shipment, work, steps + first});
        for (size_t i = first; i < end && !error; i++)
            if (steps[i].error)
                error = shipment_fail(shipment, steps[i].error, destination, steps[i].parcel->path);
    }
    free(steps);
    return error;
}
