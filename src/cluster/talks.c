#include "cluster/talks.h"

#include "base/clock.h"
#include "base/json.h"
#include "cluster/ssh.h"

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

struct talk {
    struct fleet_node *node;
    enum stage stage;
    struct link link;
    size_t next; /* request */
    double deadline;
    bool modest;
    char machine[FLEET_WORD]; /* the kernel's boot id, which containers on one host share */
};

struct room {
    const struct talks *talks;
    struct talk *all;
    struct talk **open; /* those that have a link */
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

static void give_up(struct talk *talk, const char *reason)
{
    talk->node->state = NODE_UNREACHABLE;
    snprintf(talk->node->reason, sizeof talk->node->reason, "%s", reason);
}

static void begin(struct room *room, struct talk *talk)
{
    const struct fleet *fleet = room->talks->fleet;
    struct fleet_needs needs = room->talks->needs;
    needs.modest |= talk->modest;
    int error = fleet->scheduler->start(fleet, talk->node, &needs, room->agent.items, &talk->link);
    talk->stage = error ? OVER : STARTING;
    talk->deadline = clock_now() + start_patience;
    if (error)
        give_up(talk, error == -ENOENT ? "ssh or srun is not installed here" : strerror(-error));
}

static void end(struct talk *talk)
{
    link_hang_up(&talk->link);
    if (talk->stage == STARTING)
        kill(talk->link.pid, SIGTERM);
    talk->stage = ENDING;
    talk->deadline = clock_now() + end_patience;
}

static void hear(const struct room *room, struct talk *talk, const char *line)
{
    const struct talks *talks = room->talks;
    const char *mark = strstr(line, AGENT_MARK);
    json_t *json = mark ? json_loads(mark + strlen(AGENT_MARK), 0, NULL) : NULL;
    if (json && talk->stage == STARTING)
        json_get_text(json, "machine", talk->machine, sizeof talk->machine);
    else if (json && talk->stage == WORKING)
        talks->answered(talks->context, (size_t)(talk->node - talks->fleet->nodes), talk->next++,
                        json);
    if (json && talk->stage < ENDING)
        talk->stage = WAITING;
    json_decref(json);
}

static void part(struct room *room, struct talk *talk)
{
    const struct fleet *fleet = room->talks->fleet;
    bool again = talk->stage != ENDING &&
                 fleet->scheduler->explain(fleet, talk->node, &talk->link) &&
                 talk->stage == STARTING && !talk->modest;
    link_close(&talk->link);
    talk->stage = OVER;
    if (again) {
        talk->node->state = NODE_READY;
        talk->modest = true;
        begin(room, talk);
    }
}

static void attend(struct room *room, struct talk *talk)
{
    const struct talks *talks = room->talks;
    link_listen(&talk->link);
    bool over = link_is_over(&talk->link);
    for (const char *line; (line = link_line(&talk->link));)
        hear(room, talk, line);
    while (talk->stage == WAITING && talk->next < talks->request_count &&
           !talks->concerns(talks->context, (size_t)(talk->node - talks->fleet->nodes), talk->next))
        talk->next++;
    bool late = talk->stage != WAITING && clock_now() > talk->deadline;
    if (talk->stage == WAITING && talk->next == room->talks->request_count)
        end(talk);
    if (over || (late && talk->stage == ENDING)) {
        part(room, talk);
    } else if (late) {
        give_up(talk,
                talk->stage == STARTING ? "it did not answer in time" : "it stopped answering");
        end(talk);
    }
}

static void ask(struct talk *talk, const struct request *request)
{
    char *line = json_dumps(request->json, JSON_COMPACT);
    talk->stage = WORKING;
    talk->deadline = clock_now() + request->seconds;
    if (!line || !link_send(&talk->link, line)) {
        give_up(talk, "the request could not be sent");
        end(talk);
    }
    free(line);
}

/* Nodes that share a kernel share its CPUs, so they would measure each other. */
static bool must_wait(const struct room *room, const struct talk *talk)
{
    const struct request *requests = room->talks->requests;
    for (size_t i = 0; i < room->open_count; i++) {
        const struct talk *other = room->open[i];
        if (other->stage == WORKING &&
            ((requests[talk->next].pace == PACE_ALONE &&
              requests[other->next].pace == PACE_ALONE) ||
             (*talk->machine && strcmp(talk->machine, other->machine) == 0)))
            return true;
    }
    return false;
}

static void ask_together(struct room *room, size_t next)
{
    const struct request *request = &room->talks->requests[next];
    if (room->started < room->count || count_at(room, STARTING) || count_at(room, WORKING))
        return;
    for (size_t i = 0; i < room->open_count; i++)
        if (room->open[i]->stage == WAITING && room->open[i]->next < next)
            return;
    for (size_t i = 0, asked = 0; i < room->open_count; i++) {
        struct talk *talk = room->open[i];
        if (talk->stage != WAITING || talk->next != next)
            continue;
        if (!request->limit || asked++ < request->limit)
            ask(talk, request);
        else
            talk->next++;
    }
}

static void give_turns(struct room *room)
{
    size_t tried = SIZE_MAX;
    for (size_t i = 0; i < room->open_count; i++) {
        struct talk *talk = room->open[i];
        if (talk->stage != WAITING || talk->next == room->talks->request_count ||
            talk->next == tried)
            continue;
        const struct request *request = &room->talks->requests[talk->next];
        if (request->pace == PACE_TOGETHER)
            ask_together(room, tried = talk->next);
        else if (!must_wait(room, talk))
            ask(talk, request);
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
    const struct talks *talks = room->talks;
    bool stopped = false;
    while (room->over < room->count && !stopped) {
        call_more(room);
        give_turns(room);
        take_a_turn(room);
        stopped = !talks->progress(talks->context, room->over, room->count);
    }
    for (size_t i = 0; i < room->open_count; i++)
        if (room->open[i]->stage < ENDING)
            end(room->open[i]);
    while (room->open_count)
        take_a_turn(room);
    if (room->count)
        talks->fleet->scheduler->sweep(talks->fleet);
    return stopped ? -EINTR : 0;
}

int talks_hold(const struct talks *talks)
{
    struct fleet *fleet = talks->fleet;
    struct room room = {talks, calloc(fleet->count, sizeof *room.all),
                        (struct talk **)calloc(fleet->count, sizeof(struct talk *)),
                        calloc(2 * fleet->count, sizeof *room.events), .count = 0};
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < 2 * fleet->count + 64)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    for (size_t i = 0; i < talks->request_count; i++)
        room.together |= talks->requests[i].pace == PACE_TOGETHER;
    for (size_t i = 0; room.all && i < fleet->count; i++)
        if (fleet->nodes[i].state == NODE_READY && (!talks->wanted || talks->wanted[i]))
            room.all[room.count++].node = &fleet->nodes[i];
    int error = room.all && room.open && room.events && agent_words(&room.agent) ? converse(&room)
                                                                                 : -ENOMEM;
    string_list_clear(&room.agent);
    free(room.all);
    free((void *)room.open);
    free(room.events);
    return error;
}
