#include "view/summary_ranks.h"

#include "cluster/hostlist.h"
#include "sys/numbers.h"
#include "util/text.h"
#include "util/units.h"
#include "view/message.h"

#include <stdio.h>

static uint64_t seal_of(const struct node_summary *node)
{
    return hash_mix(
        hash_text(HITHER_VERSION, strlen(HITHER_VERSION)),
        hash_text((const char *)node + sizeof node->seal, sizeof *node - sizeof node->seal));
}

void node_summary_seal(struct node_summary *node)
{
    node->seal = seal_of(node);
}

bool node_summary_load(const char *bytes, size_t size, struct node_summary *out)
{
    return size == sizeof *out && memcpy(out, bytes, size) && out->seal == seal_of(out);
}

/* Takes the next line, without the prefix that `say` gave it. False if there is none. */
static bool next_message(const char **messages, char *out, size_t size)
{
    const char *line = *messages + (starts_with(*messages, SAY_PREFIX) ? strlen(SAY_PREFIX) : 0);
    size_t length = strcspn(line, "\n");
    snprintf(out, size, "%.*s", (int)length, line);
    *messages = line + length + (line[length] != '\0');
    return length;
}

static void add_message(struct ranks_summary *sum, const char *node, const char *text)
{
    struct node_message *at = sum->messages;
    while (at < sum->messages + RANKS_MESSAGES && at->count && strcmp(at->text, text) != 0)
        at++;
    if (at == sum->messages + RANKS_MESSAGES) {
        sum->further_messages++;
        return;
    }
    if (!at->count++ || hostlist_order(node, at->node) < 0)
        snprintf(at->node, sizeof at->node, "%s", node);
    snprintf(at->text, sizeof at->text, "%s", text);
}

void ranks_summary_add(struct ranks_summary *sum, const char *name, const struct node_summary *node)
{
    char text[RECORD_PATH];
    summary_add(&sum->sum, &node->summary);
    sum->written.files += node->written.files;
    sum->written.bytes += node->written.bytes;
    if (node->summary.totals.waited > sum->longest_wait) {
        sum->longest_wait = node->summary.totals.waited;
        snprintf(sum->slowest_node, sizeof sum->slowest_node, "%s", name);
    }
    for (const char *rest = node->messages; next_message(&rest, text, sizeof text);)
        add_message(sum, name, text);
}

/* A node is named if its ranks waited this long, and half as long again as the average node's. */
enum { WORTH_NAMING = 100 * MILLISECOND };

static void say_nodes(const struct ranks_summary *ranks)
{
    const struct attendance *seen = &ranks->attendance;
    if (ranks->longest_wait >= WORTH_NAMING &&
        2 * ranks->longest_wait * seen->nodes > 3 * ranks->sum.totals.waited)
        say("the ranks on %s waited the longest for storage, %s.", show(ranks->slowest_node).text,
            format_duration(ranks->longest_wait).text);
    for (const struct node_message *at = ranks->messages;
         at < ranks->messages + RANKS_MESSAGES && at->count; at++)
        say("on %s%s: %s", show(at->node).text, at->count > 1 ? " and elsewhere" : "",
            show(at->text).text);
    if (ranks->further_messages)
        say("the nodes had %s more such lines.", format_count(ranks->further_messages).text);
}

void ranks_summary_print(const struct ranks_summary *ranks, struct summary *head)
{
    const struct attendance *seen = &ranks->attendance;
    if (seen->heard) {
        say("followed %s rank%s on %s node%s.", format_count(seen->heard).text,
            seen->heard == 1 ? "" : "s", format_count(seen->nodes).text,
            seen->nodes == 1 ? "" : "s");
        summary_add(head, &ranks->sum);
    }
    head->is_partial |= seen->incomplete > 0;
    summary_print(head);
    say_nodes(ranks);
    if (seen->incomplete)
        say("heard nothing from %s.%s", show(seen->missing).text,
            ranks->has_failed ? "" : " " UNHEARD_CAUSES);
}

void say_for_node(const char *node, const char *messages)
{
    char text[PIPE_BUF];
    while (next_message(&messages, text, sizeof text))
        say("on %s: %s", show(node).text, text);
}

void say_unfollowed(const struct launcher *launcher)
{
    if (launcher->kind == LAUNCHER_BATCH)
        say("this does not reach the batch job; use %s'hither run' in the script.",
            strcmp(launcher->name, "sbatch") == 0 ? "'hither submit', or " : "");
    else
        say("this speeds up nothing on other nodes; put hither inside: '%s ... hither run -- "
            "PROGRAM'.",
            launcher->name);
}
