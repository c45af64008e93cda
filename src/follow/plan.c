#include "follow/plan.h"

#include "cluster/coprocess.h"
#include "util/json.h"

json_t *plan_read(void)
{
    const char *text = getenv(PLAN_VARIABLE);
    json_auto_t *plan = text ? json_loads(text, 0, NULL) : NULL;
    return json_is_object(plan) ? json_incref(plan) : json_object();
}

int plan_write(const json_t *plan, enum follow_stage stage)
{
    AUTO_FREE char *text = json_dumps(plan, JSON_COMPACT | JSON_ENSURE_ASCII);
    AUTO_ARGS struct args words = {0};
    args_add_self(&words);
    if (!words.failed)
        args_addf(&words, "%c%s", stage, words.words.items[0]);
    if (!text || words.failed)
        return -ENOMEM;
    return setenv(PLAN_VARIABLE, text, 1) < 0 ||
                   setenv(FOLLOW_VARIABLE, words.words.items[1], 1) < 0
               ? -errno
               : 0;
}

enum follow_stage plan_stage(void)
{
    const char *value = getenv(FOLLOW_VARIABLE);
    return value ? (enum follow_stage)value[0] : 0;
}

void plan_drop(void)
{
    unsetenv(FOLLOW_VARIABLE);
    unsetenv(PLAN_VARIABLE);
}

void plan_set(json_t *plan, const char *key, const char *text)
{
    if (text)
        json_put(plan, key, json_bytes(text, strlen(text)));
    else
        (void)json_object_del(plan, key);
}

char *plan_get(const json_t *plan, const char *key)
{
    return json_bytes_value(json_object_get(plan, key));
}
