/* This host's NVIDIA GPUs, as nvidia-smi lists them. A set of them has a bit for each index. */
#pragma once

#include "util/error.h"
#include "util/strings.h"

#include <stdint.h>

struct gpus {
    uint64_t usable; /* those that the login may use */
    uint64_t busy;   /* those with more on them than a desktop */
};

/* A host without nvidia-smi has none. Returns 0, or a negative errno if that fails or hangs. */
int gpus_read(struct gpus *out, struct error *error);

/* The same from its lines, and from the value of CUDA_VISIBLE_DEVICES, which may be NULL. */
struct gpus gpus_parse(const struct string_list *lines, const char *visible);

/* The first `count` of a set. */
uint64_t gpus_first(uint64_t set, uint64_t count);

/* A set as CUDA_VISIBLE_DEVICES has it: "0,2". */
struct gpu_list {
    char text[3 * 64];
};
struct gpu_list gpus_list(uint64_t set);
