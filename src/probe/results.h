/* What a probe found. The JSON is that of `probe --json`, of the agent, and of saved results. */
#pragma once

#include "node/chain.h"
#include "probe/figures.h"

#include <jansson.h>

enum { RESULT_NAME = 128, RESULT_TEXT = 400, RESULT_NOTES = 4 };

enum path_status { PATH_OK, PATH_HUNG, PATH_FAILED };

struct path_result {
    char path[PATH_MAX];
    enum path_status status;
    char problem[RESULT_TEXT]; /* unless it is PATH_OK */
    struct chain chain;
    bool writable, is_empty; /* no file was found under it */
    dev_t device;
    size_t same_as; /* 1 plus the place of an earlier path whose figures these are, or 0 */
    double seconds;
    double figures[FIG_COUNT];
    size_t note_count;
    char notes[RESULT_NOTES][RESULT_TEXT]; /* what the figures are not */
};

struct node_result {
    char host[RESULT_NAME], model[RESULT_NAME], kernel[RESULT_NAME];
    double figures[FIG_COUNT];
};

void path_result_start(struct path_result *result, const char *path);

void path_result_note(struct path_result *result, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

json_t *path_result_json(const struct path_result *result);
json_t *node_result_json(const struct node_result *result);

/* These take any JSON. What is missing or absurd counts as not measured. */
void path_result_parse(const json_t *json, struct path_result *out);
void node_result_parse(const json_t *json, struct node_result *out);
double figure_parse(const json_t *object, enum figure figure);
