#include "view/charts.h"

#include "util/units.h"
#include "view/breakdown.h"

#include <math.h>

enum { LEFT = 52, RIGHT = 12, TOP = 8, BOTTOM = 22, TIMELINE_WIDTH = 880, HISTOGRAM_WIDTH = 412 };

/* The area within the axes. Positions in it are shares of its size, from the bottom left. */
struct plot {
    FILE *out;
    int width, height;
};

static double x_at(const struct plot *plot, double share)
{
    return LEFT + share * plot->width;
}

static double y_at(const struct plot *plot, double share)
{
    return TOP + (1 - share) * plot->height;
}

static struct plot begin_plot(FILE *out, const char *label, int width, int height)
{
    fprintf(out, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n", width, height,
            label);
    return (struct plot){out, width - LEFT - RIGHT, height - TOP - BOTTOM};
}

static void draw_level(const struct plot *plot, const char *class, double share)
{
    double y = y_at(plot, share);
    fprintf(plot->out, "<line class=\"%s\" x1=\"%d\" x2=\"%d\" y1=\"%.1f\" y2=\"%.1f\"/>\n", class,
            LEFT, LEFT + plot->width, y, y);
}

static void draw_y_tick(const struct plot *plot, double share, const char *label)
{
    draw_level(plot, "grid", share);
    fprintf(plot->out, "<text class=\"end\" x=\"%d\" y=\"%.1f\">%s</text>\n", LEFT - 8,
            y_at(plot, share) + 4, label);
}

static void draw_x_tick(const struct plot *plot, double share, const char *label)
{
    double x = x_at(plot, share);
    int base = TOP + plot->height;
    fprintf(plot->out,
            "<line class=\"grid\" x1=\"%.1f\" x2=\"%.1f\" y1=\"%d\" y2=\"%d\"/>"
            "<text class=\"middle\" x=\"%.1f\" y=\"%d\">%s</text>\n",
            x, x, TOP, base + 4, x, base + 18, label);
}

/* The least of 1, 2, 5, 10, 20... or their tenths that reaches `value`, which is above 0. */
static double round_up(double value)
{
    double power = pow(10, floor(log10(value)));
    if (value <= 2 * power)
        return value <= power ? power : 2 * power;
    return value <= 5 * power ? 5 * power : 10 * power;
}

/* Draws a y axis for a count of up to `most`. Returns the number at the top. */
static double draw_count_axis(const struct plot *plot, double most)
{
    double step = round_up(fmax(most / 4, 1));
    int steps = (int)fmax(ceil(most / step), 1);
    for (int i = 0; i <= steps; i++) {
        char label[32];
        if (step >= 1e4 && step < 1e6 && i)
            snprintf(label, sizeof label, "%gk", i * step / 1e3);
        else if (step >= 1e6 && step < 1e9 && i)
            snprintf(label, sizeof label, "%gM", i * step / 1e6);
        else
            snprintf(label, sizeof label, "%g", i * step);
        draw_y_tick(plot, (double)i / steps, label);
    }
    return steps * step;
}

bool has_timeline(const struct record *record)
{
    return record->moment_count > 0 && record->moment_length > 0;
}

/* The run usually ends within the last moment. */
static double timeline_length(const struct record *record)
{
    double whole = (double)record->moment_count * record->moment_length;
    return record->elapsed > whole - record->moment_length ? fmin(record->elapsed, whole) : whole;
}

static double moment_end(const struct record *record, size_t index)
{
    return fmin((double)(index + 1) * record->moment_length, timeline_length(record));
}

static double parts_up_to(const struct moment *moment, enum part last)
{
    double sum = 0;
    for (enum part part = 0; part <= last; part++)
        sum += moment->seconds[part];
    return sum;
}

/* A late sample puts more into a moment than its length. */
static double moment_seconds(const struct record *record, size_t index)
{
    double length = moment_end(record, index) - (double)index * record->moment_length;
    return fmax(length, parts_up_to(&record->moments[index], PART_COUNT - 1));
}

static double cpus_in_use(const struct record *record, size_t index)
{
    double seconds = moment_seconds(record, index);
    return seconds > 0 ? record->moments[index].cpu_seconds / seconds : 0;
}

static void draw_time_axis(const struct plot *plot, const struct record *record)
{
    double length = timeline_length(record);
    double unit = length > 4 * 3600 ? 3600 : length > 4 * 60 ? 60 : 1;
    double step = unit * round_up(fmax(length / unit / 8, 0.001));
    draw_x_tick(plot, 0, "0");
    for (int i = 1; i * step <= length; i++)
        draw_x_tick(plot, i * step / length, format_seconds(i * step).text);
}

/* Fills the area under one height for each moment. */
static void draw_steps(const struct plot *plot, const struct record *record, enum part part,
                       const double *heights)
{
    fprintf(plot->out, "<path class=\"c%u\" d=\"M%d %.1f", part, LEFT, y_at(plot, 0));
    for (size_t i = 0; i < record->moment_count; i++)
        fprintf(plot->out, "V%.1fH%.1f", y_at(plot, heights[i]),
                x_at(plot, share_of(moment_end(record, i), timeline_length(record))));
    fprintf(plot->out, "V%.1fZ\"><title>%s</title></path>\n", y_at(plot, 0), part_label(part));
}

static double usable_cpus(const struct record_cpu *cpu)
{
    double allowed = (double)cpu->allowed;
    return cpu->quota > 0 && (cpu->quota < allowed || !cpu->allowed) ? cpu->quota : allowed;
}

void chart_cpus(FILE *out, const struct record *record)
{
    double most = 0, limit = usable_cpus(&record->cpu), heights[RECORD_MOMENTS] = {0};
    for (size_t i = 0; i < record->moment_count; i++)
        most = fmax(most, cpus_in_use(record, i));
    /* A limit far above the job would flatten it, and a sampling error should not add a step. */
    bool shows_limit = limit > 0 && limit <= 8 * fmax(most, 1);
    struct plot plot = begin_plot(out, "CPUs in use over time", TIMELINE_WIDTH, 130);
    double top = draw_count_axis(&plot, fmax(0.97 * most, shows_limit ? limit : 0));
    draw_time_axis(&plot, record);
    for (size_t i = 0; i < record->moment_count; i++)
        heights[i] = share_of(cpus_in_use(record, i), top);
    draw_steps(&plot, record, PART_COMPUTING, heights);
    if (shows_limit) {
        draw_level(&plot, "limit", share_of(limit, top));
        fprintf(out, "<text class=\"end\" x=\"%.1f\" y=\"%.1f\">the job may use %.4g</text>\n",
                x_at(&plot, 1), y_at(&plot, share_of(limit, top)) - 5, limit);
    }
    fputs("</svg>\n", out);
}

/* Each part is drawn up from the x axis, and those below it are then drawn over it, which leaves no
 * gaps between them. */
static void draw_layer(const struct plot *plot, const struct record *record, enum part part)
{
    double heights[RECORD_MOMENTS] = {0};
    bool present = false;
    for (size_t i = 0; i < record->moment_count; i++) {
        heights[i] = share_of(parts_up_to(&record->moments[i], part), moment_seconds(record, i));
        present |= record->moments[i].seconds[part] > 0;
    }
    if (present)
        draw_steps(plot, record, part, heights);
}

void chart_parts(FILE *out, const struct record *record)
{
    struct plot plot = begin_plot(out, "Where the time went, over time", TIMELINE_WIDTH, 170);
    draw_y_tick(&plot, 0, "0");
    draw_y_tick(&plot, 0.5, "50%");
    draw_y_tick(&plot, 1, "100%");
    draw_time_axis(&plot, record);
    for (enum part part = PART_COUNT; part > 0; part--)
        draw_layer(&plot, record, part - 1);
    fputs("</svg>\n", out);
}

static double bucket_seconds(unsigned bucket)
{
    return (double)latency_bucket_start(bucket) / 1e6;
}

/* The power of ten, in seconds, that all slow calls stayed under. */
static int latency_ceiling(const struct record *record)
{
    double most = 0.01;
    for (enum activity activity = 0; activity < ACT_CALLS; activity++)
        for (unsigned bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
            if (record->calls[activity].buckets[bucket])
                most = fmax(most, bucket_seconds(bucket + 1));
    return (int)ceil(log10(most));
}

static double latency_share(double seconds, int ceiling)
{
    double least = log10(bucket_seconds(0));
    return share_of(log10(seconds) - least, ceiling - least);
}

static void draw_bucket(const struct plot *plot, unsigned bucket, int ceiling, uint64_t count,
                        double top)
{
    double from = bucket_seconds(bucket), to = bucket_seconds(bucket + 1);
    double x = x_at(plot, latency_share(from, ceiling));
    double width = x_at(plot, latency_share(to, ceiling)) - x;
    /* One call in a million can be the one that matters, so it stays visible. */
    double height = fmax(share_of((double)count, top) * plot->height, 2);
    fprintf(plot->out,
            "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\">"
            "<title>%s from %s to %s</title></rect>\n",
            x, y_at(plot, 0) - height, width - 0.7, height, format_count(count).text,
            format_latency(from).text, format_latency(to).text);
}

void chart_latency(FILE *out, const struct record *record, enum activity activity)
{
    static const char *const decades[] = {"0.1 ms", "1 ms", "10 ms", "0.1 s",
                                          "1 s",    "10 s", "100 s"};
    const uint64_t *buckets = record->calls[activity].buckets;
    int ceiling = latency_ceiling(record);
    double most = 0;
    for (unsigned bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
        most = fmax(most, (double)buckets[bucket]);

    struct plot plot = begin_plot(out, "Slow calls by latency", HISTOGRAM_WIDTH, 130);
    double top = draw_count_axis(&plot, most);
    for (int i = 0; i < (int)(sizeof decades / sizeof *decades) && i - 4 <= ceiling; i++)
        draw_x_tick(&plot, latency_share(pow(10, i - 4), ceiling), decades[i]);
    fprintf(out, "<g class=\"c%u\">\n", part_of(activity));
    for (unsigned bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
        if (buckets[bucket])
            draw_bucket(&plot, bucket, ceiling, buckets[bucket], top);
    fputs("</g>\n</svg>\n", out);
}
