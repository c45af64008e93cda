#include "cluster/rpc.h"

#include "cluster/ssh.h"
#include "util/clock.h"
#include "util/json.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* Nodes that are being reached, and that wait for their turn. More would only hold them idle. */
enum { MOST_STARTING = 32, MOST_WAITING = 3 };

/* Seconds for an agent to greet, and to end. */
static const double start_patience = 40, end_patience = 8;

enum stage { UNSTARTED, STARTING, WAITING, WORKING, ENDING, OVER };

struct rpc {
    struct fleet_node *node;
    enum stage stage;
    struct link link;
    size_t next; /* request */
    double deadline;
    bool modest;
    char machine[FLEET_WORD]; /* the kernel's boot id, which containers on one host share */
};

struct room {
    const struct rpcs *rpcs;
    struct rpc *all;
    struct rpc **open; /* those that have a link */
    struct pollfd *events;
    size_t count, open_count, started, over;
    bool together;
    struct string_list agent;
};

static size_t count_at(const struct room *room, enum stage stage)
{
    size_t count = 0;
    for (size_t i = 0; i < room->open_count; i++)
        count += room->open[i]->stage == stage;
    return count;
}

static void give_up(struct rpc *rpc, const char *reason)
{
    rpc->node->state = NODE_UNREACHABLE;
    snprintf(rpc->node->reason, sizeof rpc->node->reason, "%s", reason);
}

static void begin(struct room *room, struct rpc *rpc)
{
    const struct fleet *fleet = room->rpcs->fleet;
    struct fleet_needs needs = room->rpcs->needs;
    needs.modest |= rpc->modest;
    int error = fleet->scheduler->start(fleet, rpc->node, &needs, room->agent.items, &rpc->link);
    rpc->stage = error ? OVER : STARTING;
    rpc->deadline = clock_now() + start_patience;
    if (error)
        give_up(rpc, error == -ENOENT ? "ssh or srun is not installed here" : strerror(-error));
}

static void end(struct rpc *rpc)
{
    link_hang_up(&rpc->link);
    if (rpc->stage == STARTING)
        kill(rpc->link.pid, SIGTERM);
    rpc->stage = ENDING;
    rpc->deadline = clock_now() + end_patience;
}

static void note_external_input(const struct room *room, struct rpc *rpc, const char *line)
{
    const struct rpcs *rpcs = room->rpcs;
    const char *mark = strstr(line, AGENT_MARK);
    json_t *json = mark ? json_loads(mark + strlen(AGENT_MARK), 0, NULL) : NULL;
    if (json && rpc->stage == STARTING)
        json_get_text(json, "machine", rpc->machine, sizeof rpc->machine);
    else if (json && rpc->stage == WORKING)
        rpcs->answered(rpcs->context, (size_t)(rpc->node - rpcs->fleet->nodes), rpc->next++, json);
    if (json && rpc->stage < ENDING)
        rpc->stage = WAITING;
    json_decref(json);
}

static void part(struct room *room, struct rpc *rpc)
{
    const struct fleet *fleet = room->rpcs->fleet;
    bool again = rpc->stage != ENDING && fleet->scheduler->explain(fleet, rpc->node, &rpc->link) &&
                 rpc->stage == STARTING && !rpc->modest;
    link_close(&rpc->link);
    rpc->stage = OVER;
    if (again) {
        rpc->node->state = NODE_READY;
        rpc->modest = true;
        begin(room, rpc);
    }
}

static void attend(struct room *room, struct rpc *rpc)
{
    const struct rpcs *rpcs = room->rpcs;
    link_listen(&rpc->link);
    bool over = link_is_over(&rpc->link);
    for (const char *line; (line = link_line(&rpc->link));)
        note_external_input(room, rpc, line);
    while (rpc->stage == WAITING && rpc->next < rpcs->request_count &&
           !rpcs->concerns(rpcs->context, (size_t)(rpc->node - rpcs->fleet->nodes), rpc->next))
        rpc->next++;
    bool late = rpc->stage != WAITING && clock_now() > rpc->deadline;
    if (rpc->stage == WAITING && rpc->next == room->rpcs->request_count)
        end(rpc);
    if (over || (late && rpc->stage == ENDING)) {
        part(room, rpc);
    } else if (late) {
        give_up(rpc, rpc->stage == STARTING ? "it did not answer in time" : "it stopped answering");
        end(rpc);
    }
}

static void ask(struct rpc *rpc, const struct request *request)
{
    char *line = json_dumps(request->json, JSON_COMPACT);
    rpc->stage = WORKING;
    rpc->deadline = clock_now() + request->seconds;
    if (!line || !link_send(&rpc->link, line)) {
        give_up(rpc, "the request could not be sent");
        end(rpc);
    }
    free(line);
}

/* Nodes that share a kernel share its CPUs, so they would measure each other. */
static bool must_wait(const struct room *room, const struct rpc *rpc)
{
    const struct request *requests = room->rpcs->requests;
    for (size_t i = 0; i < room->open_count; i++) {
        const struct rpc *other = room->open[i];
        if (other->stage == WORKING &&
            ((requests[rpc->next].pace == PACE_ALONE && requests[other->next].pace == PACE_ALONE) ||
             (*rpc->machine && strcmp(rpc->machine, other->machine) == 0)))
            return true;
    }
    return false;
}

static void ask_together(struct room *room, size_t next)
{
    const struct request *request = &room->rpcs->requests[next];
    if (room->started < room->count || count_at(room, STARTING) || count_at(room, WORKING))
        return;
    for (size_t i = 0; i < room->open_count; i++)
        if (room->open[i]->stage == WAITING && room->open[i]->next < next)
            return;
    for (size_t i = 0, asked = 0; i < room->open_count; i++) {
        struct rpc *rpc = room->open[i];
        if (rpc->stage != WAITING || rpc->next != next)
            continue;
        if (!request->limit || asked++ < request->limit)
            ask(rpc, request);
        else
            rpc->next++;
    }
}

static void give_turns(struct room *room)
{
    size_t tried = SIZE_MAX;
    for (size_t i = 0; i < room->open_count; i++) {
        struct rpc *rpc = room->open[i];
        if (rpc->stage != WAITING || rpc->next == room->rpcs->request_count || rpc->next == tried)
            continue;
        const struct request *request = &room->rpcs->requests[rpc->next];
        if (request->pace == PACE_TOGETHER)
            ask_together(room, tried = rpc->next);
        else if (!must_wait(room, rpc))
            ask(rpc, request);
    }
}

/* One more is called only if those before it are slow to answer, as dead hosts are. */
static void call_more(struct room *room)
{
    size_t starting = count_at(room, STARTING);
    size_t waiting = count_at(room, WAITING);
    size_t fresh = 0;
    for (size_t i = 0; i < room->open_count; i++)
        fresh += room->open[i]->stage == STARTING &&
                 clock_now() < room->open[i]->deadline - start_patience + 1;
    for (; room->started < room->count && starting < MOST_STARTING &&
           (room->together || waiting + fresh < MOST_WAITING);
         starting++, fresh++) {
        room->open[room->open_count++] = &room->all[room->started];
        begin(room, &room->all[room->started++]);
    }
}

static void take_a_turn(struct room *room)
{
    for (size_t i = 0; i < room->open_count; i++)
        link_watch(&room->open[i]->link, &room->events[2 * i]);
    (void)poll(room->events, 2 * room->open_count, count_at(room, ENDING) ? 10 : 100);
    size_t kept = 0;
    for (size_t i = 0; i < room->open_count; i++) {
        if (room->open[i]->stage != OVER)
            attend(room, room->open[i]);
        if (room->open[i]->stage == OVER)
            room->over++;
        else
            room->open[kept++] = room->open[i];
    }
    room->open_count = kept;
}

static int converse(struct room *room)
{
    const struct rpcs *rpcs = room->rpcs;
    bool stopped = false;
    while (room->over < room->count && !stopped) {
        call_more(room);
        give_turns(room);
        take_a_turn(room);
        stopped = !rpcs->progress(rpcs->context, room->over, room->count);
    }
    for (size_t i = 0; i < room->open_count; i++)
        if (room->open[i]->stage < ENDING)
            end(room->open[i]);
    while (room->open_count)
        take_a_turn(room);
    if (room->count)
        rpcs->fleet->scheduler->sweep(rpcs->fleet);
    return stopped ? -EINTR : 0;
}

int rpc_run(const struct rpcs *rpcs)
{
    struct fleet *fleet = rpcs->fleet;
    struct room room = {rpcs, calloc(fleet->count, sizeof *room.all),
                        (struct rpc **)calloc(fleet->count, sizeof(struct rpc *)),
                        calloc(2 * fleet->count, sizeof *room.events), .count = 0};
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < 2 * fleet->count + 64)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    for (size_t i = 0; i < rpcs->request_count; i++)
        room.together |= rpcs->requests[i].pace == PACE_TOGETHER;
    for (size_t i = 0; room.all && i < fleet->count; i++)
        if (fleet->nodes[i].state == NODE_READY && (!rpcs->wanted || rpcs->wanted[i]))
            room.all[room.count++].node = &fleet->nodes[i];
    int error = room.all && room.open && room.events && agent_words(&room.agent) ? converse(&room)
                                                                                 : -ENOMEM;
    string_list_clear(&room.agent);
    free(room.all);
    free((void *)room.open);
    free(room.events);
    return error;
}
