/* A roll has an object for each launch. In that, the ranks and the nodes that were heard from are
 * the keys of two more. */
#include "follow/roll.h"

#include "cache/manifest.h"
#include "cluster/hostlist.h"
#include "sys/numbers.h"
#include "util/cleanup.h"
#include "util/json.h"

#include <inttypes.h>

json_t *roll_entry_of_launch(const char *launch, const char *launcher)
{
    return json_pack("{ss ss}", "launch", launch, "launcher", launcher);
}

json_t *roll_entry_of_ranks(const char *launch, const struct rank *any, json_t *numbers)
{
    char node[NODE_NAME_SIZE];
    node_own_name(node);
    return json_pack("{ss so so sI so}", "launch", launch, "node", json_text(node), "ranks",
                     numbers, "count", (json_int_t)any->count, "nodelist",
                     json_text_or_null(any->nodes));
}

const char *roll_entry_launch(const json_t *entry)
{
    return json_string_value(json_object_get(entry, "launch"));
}

const char *roll_entry_node(const json_t *entry)
{
    return json_string_value(json_object_get(entry, "node"));
}

uint64_t roll_entry_rank(const json_t *entry)
{
    return (uint64_t)json_integer_value(json_array_get(json_object_get(entry, "ranks"), 0));
}

static json_t *object_at(json_t *parent, const char *key)
{
    if (!json_object_get(parent, key))
        json_put(parent, key, json_object());
    return json_object_get(parent, key);
}

struct rank_key {
    char text[24];
};

static struct rank_key key_of(json_int_t rank)
{
    struct rank_key key;
    snprintf(key.text, sizeof key.text, "%" JSON_INTEGER_FORMAT, rank);
    return key;
}

void roll_add(json_t *roll, const json_t *entry)
{
    static const char *const kept[] = {"launcher", "count", "nodelist"};
    json_t *launch = object_at(roll, roll_entry_launch(entry));
    const json_t *ranks = json_object_get(entry, "ranks");
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++)
        if (json_object_get(entry, kept[i]))
            json_object_set(launch, kept[i], json_object_get(entry, kept[i]));
    for (size_t i = 0; i < json_array_size(ranks); i++)
        json_put(object_at(launch, "ranks"),
                 key_of(json_integer_value(json_array_get(ranks, i))).text, json_true());
    if (roll_entry_node(entry))
        json_put(object_at(launch, "nodes"), roll_entry_node(entry), json_true());
}

/* The nodes of a launch that were not heard from, which the caller frees; or NULL. */
static char *silent_nodes(const json_t *launch)
{
    AUTO(string_list_clear) struct string_list all = {0};
    AUTO(string_list_clear) struct string_list silent = {0};
    const char *list = json_string_value(json_object_get(launch, "nodelist"));
    if (list)
        (void)hostlist_expand(list, &all, &(struct error){0});
    for (size_t i = 0; i < all.count; i++)
        if (!json_object_get(json_object_get(launch, "nodes"), all.items[i]))
            (void)string_list_add(&silent, all.items[i]);
    hostlist_sort(&silent);
    return silent.count ? hostlist_compress(&silent) : NULL;
}

static void describe_missing(const json_t *launch, uint64_t count, struct attendance *out)
{
    const json_t *ranks = json_object_get(launch, "ranks");
    const char *name = json_string_value(json_object_get(launch, "launcher"));
    name = name ? name : "a launcher";
    if (!json_object_size(ranks)) {
        snprintf(out->missing, sizeof out->missing, "any rank of %s", name);
        return;
    }
    json_int_t first = 0;
    while (json_object_get(ranks, key_of(first).text))
        first++;
    char more[48] = "";
    if (count - json_object_size(ranks) > 1)
        snprintf(more, sizeof more, " and %" PRIu64 " more", count - json_object_size(ranks) - 1);
    AUTO_FREE char *nodes = silent_nodes(launch);
    snprintf(out->missing, sizeof out->missing, "rank %s%s of %s's %" PRIu64 "%s%s",
             key_of(first).text, more, name, count, nodes ? ", on " : "", nodes ? nodes : "");
}

void roll_call(json_t *roll, struct attendance *out)
{
    json_auto_t *nodes = json_object();
    *out = (struct attendance){.launches = json_object_size(roll)};
    for (void *at = json_object_iter(roll); at; at = json_object_iter_next(roll, at)) {
        json_t *launch = json_object_iter_value(at);
        uint64_t heard = json_object_size(json_object_get(launch, "ranks"));
        uint64_t count = (uint64_t)json_integer_value(json_object_get(launch, "count"));
        out->heard += heard;
        json_object_update(nodes, json_object_get(launch, "nodes"));
        if (heard < max_u64(count, 1) && !out->incomplete++)
            describe_missing(launch, count, out);
    }
    out->nodes = json_object_size(nodes);
}
