/* Sizes and times, as people type and read them. */
#pragma once

#include "sys/clock.h"

#include <stdint.h>

/* A short formatted quantity, returned by value so that it can go straight into printf. */
struct quantity {
    char text[32];
};

/* Reads "4096", "500G", "1.5 TB" or "200GiB", in any letter case. G and GiB are binary, as in Slurm
 * and du, and GB is decimal. Returns 0, -EINVAL or -ERANGE. */
int parse_size(const char *text, uint64_t *bytes);

/* The same, and "/s" may follow. */
int parse_rate(const char *text, uint64_t *bytes);

/* Reads "0", "2.5", "250ms", "90s", "10m", "1h30m", "1:30:00" or, with days, "2-12:00:00". Returns
 * 0, -EINVAL or -ERANGE. */
int parse_duration(const char *text, usec_t *duration);

/* "812 B", "3.4 MB", "629 MB": decimal units, at most three digits. */
struct quantity format_size(uint64_t bytes);

/* "4 ms", "0.35 s", "12 s", "3 min 20 s", "2 h 5 min". */
struct quantity format_duration(usec_t duration);

/* The same for a measured number of seconds. */
struct quantity format_seconds(double seconds);

/* With finer steps, for the measured time of one request: "80 us", "2.1 ms", "0.35 s". */
struct quantity format_latency(double seconds);

/* How far an instant on CLOCK_REALTIME is from now, in one unit: "90 s", "3 d". "-" for 0. */
struct quantity format_time_from_now(usec_t instant);

/* "812", "12,345". */
struct quantity format_count(uint64_t count);
