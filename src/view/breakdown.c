#include "view/breakdown.h"

#include <math.h>

static void add_bar(struct bars *bars, const char *name, const struct record *record)
{
    struct breakdown *bar = &bars->each[bars->count++];
    *bar = (struct breakdown){.name = name, .record = record};
    for (enum part part = 0; part < PART_COUNT; part++) {
        bar->seconds[part] = part_seconds(record->seconds, part);
        bar->total += bar->seconds[part];
    }
    bar->total = fmax(bar->total, record->elapsed);
    bars->scale = fmax(bars->scale, bar->total);
}

struct bars bars_of(const struct report *report)
{
    struct bars bars = {0};
    if (report->baseline) {
        add_bar(&bars, report->run_count ? "median" : "first", report->baseline);
        add_bar(&bars, report->run_count ? "slowest" : "second", report->record);
    } else {
        add_bar(&bars, "", report->record);
    }
    return bars;
}

bool part_matters(const struct bars *bars, enum part part)
{
    for (size_t i = 0; i < bars->count; i++)
        if (share_of(bars->each[i].seconds[part], bars->scale) >= 0.01)
            return true;
    return false;
}

double share_of(double part, double whole)
{
    return part > 0 && whole > 0 ? fmin(part / whole, 1) : 0;
}

size_t costliest_dirs(const struct record *record, const struct dir *out[static COSTLIEST_DIRS])
{
    size_t count = 0;
    for (size_t i = 0; i < record->dir_count; i++) {
        double cost = storage_seconds(record->dirs[i].seconds);
        size_t rank = count;
        while (rank > 0 && storage_seconds(out[rank - 1]->seconds) < cost)
            rank--;
        if (cost <= 0 || rank == COSTLIEST_DIRS)
            continue;
        count += count < COSTLIEST_DIRS;
        for (size_t later = count - 1; later > rank; later--)
            out[later] = out[later - 1];
        out[rank] = &record->dirs[i];
    }
    return count;
}
