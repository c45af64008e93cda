#include "faults.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NO_FAULT = 0, HANG = -1, POLL_US = 10000 };

static const char *rules_path;
static atomic_uint met;

void faults_use_rules(const char *path)
{
    rules_path = path;
}

/* What one line says about this request: NO_FAULT, HANG or an errno. */
static int verdict_of_rule(char *line, enum request kind, const char *path)
{
    char *rest = NULL;
    const char *request = strtok_r(line, " ", &rest);
    const char *action = strtok_r(NULL, " ", &rest);
    const char *glob = strtok_r(NULL, "\n", &rest);

    if (!glob || strcmp(request, network_request_name(kind)) != 0 || fnmatch(glob, path, 0) != 0)
        return NO_FAULT;
    return strcmp(action, "hang") == 0 ? HANG : (int)strtol(action, NULL, 10);
}

static int verdict_of_rules(enum request kind, const char *path)
{
    FILE *rules = rules_path ? fopen(rules_path, "re") : NULL;
    if (!rules)
        return NO_FAULT;

    char line[PATH_MAX];
    int verdict = NO_FAULT;
    while (verdict == NO_FAULT && fgets(line, sizeof line, rules))
        verdict = verdict_of_rule(line, kind, path);
    fclose(rules);
    return verdict;
}

int faults_apply(enum request kind, const char *path)
{
    if (strcmp(path, "/") == 0) /* the counters are read through the root */
        return 0;

    int verdict = verdict_of_rules(kind, path);
    if (verdict != NO_FAULT)
        met++;
    while (verdict == HANG) {
        usleep(POLL_US);
        verdict = verdict_of_rules(kind, path);
    }
    return -verdict;
}

unsigned faults_count(void)
{
    return met;
}
