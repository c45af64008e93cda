/* The cost of a request, and the count of those served. */
#pragma once

#include <stddef.h>

enum request { LOOKUP, OPEN, READ, LIST, WRITE, CHANGE, LOCK, CLOSE, REQUEST_KINDS };

struct network_model {
    unsigned rtt_us;     /* what every request costs */
    unsigned stream_mbs; /* the speed of one request's data */
    unsigned link_mbs;   /* the speed of all of them together */
    unsigned slots;      /* how many requests the server works on at once */
};

void network_start(const struct network_model *model);

/* Counts a request that moves `bytes`, and sleeps for as long as it takes. */
void network_round_trip(enum request kind, size_t bytes);

/* "lookup", "open", "read" and so on. */
const char *network_request_name(enum request kind);

/* Writes the counters as "lookup=3 open=1 ...". */
void network_describe(char *text, size_t size);
