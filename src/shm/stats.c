#include "shm/stats.h"

#include "sys/numbers.h"

#include <string.h>

enum { WAIT_BITS = 44, DIR_PROBES = 4 };

#define ADD(word, amount) atomic_fetch_add_explicit(&(word), amount, memory_order_relaxed)

/* Returns a lower bound on the file's waits so far. Files that share a cell wear each other's time
 * down, so that one which costs more than the others together is the one that stays. */
static usec_t add_file_wait(struct stats *stats, uint64_t key, usec_t waited)
{
    const uint64_t time_mask = (UINT64_C(1) << WAIT_BITS) - 1;
    _Atomic uint64_t *cell = &stats->file_waits[key % STATS_FILES];
    uint64_t tag = key & ~time_mask;
    uint64_t old = *cell;
    uint64_t new;
    do {
        usec_t held = old & time_mask;
        if ((old & ~time_mask) == tag)
            new = tag | min_u64(held + waited, time_mask);
        else
            new = held > waited ? old - waited : tag | min_u64(waited - held, time_mask);
    } while (!atomic_compare_exchange_weak(cell, &old, new));
    return (new & ~time_mask) == tag ? max_u64(new &time_mask, waited) : waited;
}

bool stats_charge(struct stats *stats, enum reason reason, uint64_t file_key, usec_t waited)
{
    struct reason_cost *cost = &stats->reasons[reason];
    bool is_first = ADD(cost->calls, 1) == 0;
    if (!waited)
        return is_first;
    ADD(cost->waited, waited);
    usec_t of_file = add_file_wait(stats, hash_mix(file_key, reason), waited);
    if (of_file <= cost->file_waited)
        return false;
    atomic_raise(&cost->file_waited, of_file);
    return is_first || cost->file_key != file_key;
}

void stats_name_file(struct stats *stats, enum reason reason, uint64_t file_key, const char *path)
{
    struct reason_cost *cost = &stats->reasons[reason];
    uint32_t version = cost->version;
    if (version % 2 || !atomic_compare_exchange_strong(&cost->version, &version, version + 1))
        return;
    size_t size = strlen(path) + 1;
    size_t cut = size - min_u64(size, STATS_TEXT);
    for (size_t i = 0; i < size - cut; i++)
        atomic_store_explicit(&cost->path[i], (char)(cut && i < 3 ? '.' : path[cut + i]),
                              memory_order_release);
    cost->file_key = file_key;
    cost->version = version + 2;
}

static void read_path(const struct reason_cost *cost, char out[static STATS_TEXT])
{
    uint32_t version = cost->version;
    for (size_t i = 0; i < STATS_TEXT; i++)
        out[i] = cost->path[i];
    out[version % 2 || cost->version != version ? 0 : STATS_TEXT - 1] = '\0';
}

/* The root is known by its length of 0. No hash is 0, which marks a free cell. */
static uint64_t hash_dir(const char *path, size_t length)
{
    return hash_mix(0, hash_text(path, length > 1 ? length : 0)) | UINT64_C(1) << 63;
}

void stats_note_remote_dir(struct stats *stats, const char *path, size_t length)
{
    uint64_t hash = hash_dir(path, length);
    for (uint64_t probe = 0; probe < DIR_PROBES; probe++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&stats->remote_dirs[(hash + probe) % STATS_REMOTE_DIRS],
                                           &found, hash) ||
            found == hash)
            return;
    }
}

bool stats_is_remote_path(const struct stats *stats, const char *path)
{
    for (const char *end = path;; end = strchrnul(end + 1, '/')) {
        uint64_t hash = hash_dir(path, (size_t)(end - path));
        for (uint64_t probe = 0; probe < DIR_PROBES; probe++)
            if (stats->remote_dirs[(hash + probe) % STATS_REMOTE_DIRS] == hash)
                return true;
        if (!*end)
            return false;
    }
}

static void insert_by_cost(struct totals *totals, const struct reason_total *total)
{
    size_t place = totals->reason_count++;
    for (; place > 0 && totals->reasons[place - 1].waited < total->waited; place--)
        totals->reasons[place] = totals->reasons[place - 1];
    totals->reasons[place] = *total;
}

void stats_total(const struct stats *stats, struct totals *out)
{
    memset(out, 0, sizeof *out);
    for (const struct counters *shard = stats->shards; shard < stats->shards + STATS_SHARDS;
         shard++) {
        out->cached_bytes += shard->cached_bytes;
        out->remote_bytes += shard->remote_bytes;
        out->cached_maps += shard->cached_maps;
        out->remote_maps += shard->remote_maps;
        out->cached_lookups += shard->cached_lookups;
        out->remote_lookups += shard->remote_lookups;
        out->opens += shard->opens;
        out->scouts += shard->scouts;
        out->waited += shard->waited;
    }
    for (enum reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        const struct reason_cost *cost = &stats->reasons[reason];
        struct reason_total total = {reason, cost->calls, cost->waited, ""};
        if (total.calls) {
            read_path(cost, total.path);
            insert_by_cost(out, &total);
        }
    }
}

void totals_add(struct totals *sum, const struct totals *part)
{
    sum->cached_bytes += part->cached_bytes;
    sum->remote_bytes += part->remote_bytes;
    sum->cached_maps += part->cached_maps;
    sum->remote_maps += part->remote_maps;
    sum->cached_lookups += part->cached_lookups;
    sum->remote_lookups += part->remote_lookups;
    sum->opens += part->opens;
    sum->scouts += part->scouts;
    sum->waited += part->waited;
    for (size_t i = 0; i < part->reason_count; i++) {
        struct reason_total total = part->reasons[i];
        struct reason_total *old = sum->reasons, *end = old + sum->reason_count;
        while (old < end && old->reason != total.reason)
            old++;
        if (old < end) {
            if (old->waited >= total.waited)
                memcpy(total.path, old->path, sizeof total.path);
            total.calls += old->calls;
            total.waited += old->waited;
            memmove(old, old + 1, (size_t)(end - old - 1) * sizeof *old);
            sum->reason_count--;
        }
        insert_by_cost(sum, &total);
    }
}
