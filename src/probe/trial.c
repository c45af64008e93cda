#include "probe/trial.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum { LEAST_SAMPLES = 3, MOST_SAMPLES = 20000 };

static int by_size(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double trial_time(struct trial *trial, enum figure figure, double seconds,
                  double (*request)(void *context), void *context)
{
    double *samples = calloc(MOST_SAMPLES, sizeof *samples);
    double deadline = clock_now() + seconds;
    double sum = 0;
    size_t count = 0;
    while (samples && count < MOST_SAMPLES && (samples[count] = request(context)) >= 0) {
        sum += samples[count++];
        if (!trial_goes_on(trial, count < LEAST_SAMPLES ? HUGE_VAL : deadline))
            break;
    }
    if (count >= LEAST_SAMPLES) {
        qsort(samples, count, sizeof *samples, by_size);
        trial->result.figures[figure] = samples[count / 2] * 1000;
        trial->result.figures[figure + 1] = samples[count * 99 / 100] * 1000;
    }
    free(samples);
    return count >= LEAST_SAMPLES && sum > 0 ? (double)count / sum : (double)NAN;
}

/* SplitMix64. */
uint64_t trial_random(uint64_t *state)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

uint64_t trial_seed(void)
{
    uint64_t state = (uint64_t)(clock_now() * 1e9) ^ (uint64_t)getpid() << 40;
    return trial_random(&state);
}
