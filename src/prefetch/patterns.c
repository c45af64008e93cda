#include "prefetch/patterns.h"

enum { FIRST_SURPRISES = 48, MOST_FAILURES = 3 };

static bool observe_stride(void *state, const struct access *access, bool was_predicted)
{
    struct strides *strides = state;
    int64_t step = access->name == strides->last.name && access->length && strides->last.length
                       ? (int64_t)(access->offset - strides->last.offset)
                       : 0;
    bool repeats = step && step == strides->step;
    bool was_predicting = strides->predicted.name;
    strides->last = *access;
    strides->step = was_predicted && was_predicting ? strides->step : step;
    if (was_predicted)
        return false;
    strides->predicted = repeats ? *access : (struct access){0};
    return repeats || was_predicting;
}

static bool predict_stride(void *state, struct access *out)
{
    struct strides *strides = state;
    if (!strides->predicted.name || (int64_t)strides->predicted.offset + strides->step < 0)
        return false;
    strides->predicted.offset += (uint64_t)strides->step;
    *out = strides->predicted;
    return true;
}

struct predictor strides_predictor(struct strides *strides)
{
    return (struct predictor){strides, observe_stride, predict_stride};
}

static bool is_same_shape(const struct shape *a, const struct shape *b)
{
    if (a->count != b->count || a->parts[0].name == b->parts[0].name)
        return false;
    for (uint32_t i = 0; i < a->count; i++) {
        const struct access *x = &a->parts[i], *y = &b->parts[i];
        if (x->is_whole != y->is_whole ||
            (!x->is_whole &&
             (x->head != y->head || x->offset != y->offset || x->length != y->length)))
            return false;
    }
    return a->count > 0;
}

static bool observe_shape(void *state, const struct access *access, bool was_predicted)
{
    struct shapes *shapes = state;
    struct shape *current = &shapes->current;
    if (access->opens) {
        /* While hints come true, a file that the cache has served leaves the shape as it is. */
        if (!was_predicted || !shapes->repeats) {
            shapes->repeats = is_same_shape(current, &shapes->last);
            shapes->last = *current;
        }
        *current = (struct shape){{*access}, 1};
    } else if (current->count && current->count < SHAPE_PARTS &&
               current->parts[0].name == access->name && !current->parts[0].is_whole) {
        current->parts[current->count++] = *access;
    }

    /* Files are offered some way ahead of the job, so after each failure it gets longer to come. */
    shapes->surprises = was_predicted ? 0 : shapes->surprises + access->opens;
    shapes->failures = was_predicted ? 0 : shapes->failures;
    if (shapes->surprises < (uint32_t)FIRST_SURPRISES << shapes->failures)
        return false;
    shapes->failures += shapes->failures < MOST_FAILURES;
    shapes->first = shapes->end;
    shapes->part = shapes->surprises = 0;
    return true;
}

static bool predict_shape(void *state, struct access *out)
{
    struct shapes *shapes = state;
    if (shapes->first == shapes->end || !shapes->last.count)
        return false;
    *out = shapes->last.parts[shapes->part++ % shapes->last.count];
    out->name = shapes->names[shapes->first % SHAPE_NAMES];
    if (shapes->part >= shapes->last.count) {
        shapes->part = 0;
        shapes->first++;
    }
    return true;
}

struct predictor shapes_predictor(struct shapes *shapes)
{
    return (struct predictor){shapes, observe_shape, predict_shape};
}

bool shapes_offer(struct shapes *shapes, handle_t name)
{
    if (!shapes->repeats || shapes->end - shapes->first == SHAPE_NAMES)
        return false;
    shapes->names[shapes->end++ % SHAPE_NAMES] = name;
    return true;
}
