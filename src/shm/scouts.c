#include "shm/scouts.h"

_Static_assert(sizeof(struct scout_channel) == SCOUT_PAGE, "a scout maps its own channel alone");

uint64_t head_key(const char *path)
{
    return hash_text(path, strlen(path)) | 1;
}

uint64_t model_key(const char *path)
{
    const char *slash = strrchr(path, '/');
    return head_key(extension_of(slash ? slash + 1 : path));
}

struct head *head_set(struct scouts *scouts, uint64_t key)
{
    return &scouts->heads[key / 2 % scouts->head_sets * HEAD_WAYS];
}

struct head *head_find(struct scouts *scouts, uint64_t key)
{
    struct head *set = head_set(scouts, key);
    for (size_t way = 0; way < HEAD_WAYS; way++)
        if (set[way].sample.key == key)
            return &set[way];
    return NULL;
}

struct model *model_find(struct scouts *scouts, uint64_t key)
{
    for (size_t i = 0; i < MODELS; i++)
        if (scouts->models[i].sample.key == key)
            return &scouts->models[i];
    return NULL;
}
