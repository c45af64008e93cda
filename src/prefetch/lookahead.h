/* Keeps ahead of a job that goes through a list of names once more, in about the same order. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts as all zeros. Places count from 1. */
struct lookahead {
    uint32_t position; /* where the job last waited */
    uint32_t window, taken;
};

void lookahead_waited(struct lookahead *lookahead, uint32_t place);

/* The next place to see to, in a list of `count`; or 0. */
uint32_t lookahead_take(struct lookahead *lookahead, uint32_t count);
