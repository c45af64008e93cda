#include "fetch/samples.h"

#include "util/cleanup.h"

#include <pthread.h>
#include <unistd.h>

/* It is over all samples, and over the next two. It is not held while the storage is read. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned next_model, next_way;

static struct sample sample_of(uint64_t key, const struct attrs *attrs, ssize_t length,
                               bool is_whole)
{
    return (struct sample){key, attrs->size, attrs->blksize, (uint32_t)length, is_whole};
}

/* The key is 0 meanwhile, so that a scout is unlikely to find a mixture. */
static void store(struct sample *to, char *to_bytes, struct sample sample, const char *bytes)
{
    to->key = 0;
    memcpy(to_bytes, bytes, sample.length);
    *to = sample;
}

static struct model *model_for(struct scouts *scouts, uint64_t key)
{
    struct model *model = model_find(scouts, key);
    return model ? model : &scouts->models[next_model++ % MODELS];
}

static bool has_head(struct scouts *scouts, uint64_t key, uint64_t size)
{
    LOCK_SCOPE(&lock);
    const struct head *head = head_find(scouts, key);
    return head && head->sample.size == size;
}

void sample_head(struct scouts *scouts, const char *path, const struct attrs *attrs, int fd)
{
    char bytes[HEAD_MAX];
    uint64_t key = head_key(path);
    ssize_t got = has_head(scouts, key, attrs->size) ? 0 : pread(fd, bytes, sizeof bytes, 0);
    if (got <= 0)
        return;

    LOCK_SCOPE(&lock);
    struct head *head = head_find(scouts, key), *set = head_set(scouts, key);
    for (size_t way = 0; !head && way < HEAD_WAYS; way++)
        head = set[way].sample.key ? NULL : &set[way];
    head = head ? head : &set[next_way++ % HEAD_WAYS];
    store(&head->sample, head->bytes, sample_of(key, attrs, got, false), bytes);

    struct model *model = model_for(scouts, key = model_key(path));
    if (model->sample.key != key || model->sample.is_whole || model->sample.size < attrs->size)
        store(&model->sample, model->bytes, sample_of(key, attrs, got, false), bytes);
}

void sample_whole(struct scouts *scouts, const char *path, const struct attrs *attrs, int fd)
{
    AUTO_FREE char *bytes = malloc(attrs->size);
    if (!bytes || pread(fd, bytes, attrs->size, 0) != (ssize_t)attrs->size)
        return;
    LOCK_SCOPE(&lock);
    uint64_t key = model_key(path);
    struct model *model = model_for(scouts, key);
    store(&model->sample, model->bytes, sample_of(key, attrs, (ssize_t)attrs->size, true), bytes);
}
