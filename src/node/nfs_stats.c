#include "node/nfs_stats.h"

#include "node/mounts.h"
#include "util/text.h"

#include <ctype.h>

void nfs_times_add(struct nfs_times *sum, const struct nfs_times *more)
{
    sum->requests += more->requests;
    sum->resent += more->resent;
    sum->queue += more->queue;
    sum->server += more->server;
}

/* "device SOURCE mounted on POINT with fstype TYPE" */
static bool is_mount_at(char *line, const char *point)
{
    static const char before[] = " mounted on ";
    char *start = strstr(line, before);
    char *end = start ? strstr(start, " with fstype nfs") : NULL;
    if (!end)
        return false;
    *end = '\0';
    return strcmp(mount_unescape(start + strlen(before)), point) == 0;
}

/* "NAME: REQUESTS TRANSMISSIONS TIMEOUTS SENT RECEIVED QUEUE RTT ALL", the times in milliseconds */
static void add_operation(char *line, struct nfs_stats *stats)
{
    enum { REQUESTS, TRANSMISSIONS, QUEUE = 5, ROUND_TRIP, COLUMNS };
    const char *name = line + strspn(line, " \t");
    char *at = strchr(line, ':');
    if (!at || !isupper((unsigned char)*name))
        return;
    uint64_t numbers[COLUMNS];
    at++;
    for (size_t i = 0; i < COLUMNS; i++)
        numbers[i] = strtoull(at, &at, 10);
    struct nfs_times times = {
        numbers[REQUESTS],
        numbers[TRANSMISSIONS] > numbers[REQUESTS] ? numbers[TRANSMISSIONS] - numbers[REQUESTS] : 0,
        (double)numbers[QUEUE] / 1e3,
        (double)numbers[ROUND_TRIP] / 1e3,
    };
    bool moves_data = starts_with(name, "READ:") || starts_with(name, "READ_PLUS:") ||
                      starts_with(name, "WRITE:") || starts_with(name, "COMMIT:") ||
                      starts_with(name, "COPY:");
    nfs_times_add(moves_data ? &stats->data : &stats->small, &times);
}

bool nfs_stats_parse(FILE *file, const char *point, struct nfs_stats *out)
{
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    bool found = false;
    enum { ELSEWHERE, IN_MOUNT, IN_OPERATIONS } place = ELSEWHERE;
    while (getline(&line, &size, file) > 0) {
        if (starts_with(line, "device ") || starts_with(line, "no device ")) {
            place = is_mount_at(line, point) ? IN_MOUNT : ELSEWHERE;
        } else if (place == IN_MOUNT && strstr(line, "per-op statistics")) {
            place = IN_OPERATIONS;
            found = true;
            *out = (struct nfs_stats){0};
        } else if (place == IN_OPERATIONS) {
            add_operation(line, out);
        }
    }
    return found;
}
