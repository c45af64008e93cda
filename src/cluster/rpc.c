#include "cluster/rpc.h"

#include "util/json.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* Bounds on the agents that are starting, and on those that wait for their turn. More of the latter
 * would only hold nodes idle. */
enum { MOST_STARTING = 32, MOST_WAITING = 3 };

/* The time that an agent has to send its greeting, and to exit once its input has ended. */
enum { START_TIMEOUT = 40 * SECOND, EXIT_TIMEOUT = 8 * SECOND };

enum phase { UNSTARTED, STARTING, WAITING, WORKING, EXITING, CLOSED };

struct connection {
    struct cluster_node *node;
    enum phase phase;
    struct coprocess agent;
    size_t next;              /* the request that it serves, or is to serve next */
    usec_t deadline;          /* of the phase, unless that is WAITING */
    const char *unsent;       /* the rest of the request that it is being sent, or NULL */
    bool one_cpu;             /* the scheduler has refused it more */
    char machine[SHORT_NAME]; /* the kernel's boot id, which containers on one host share */
};

struct client {
    const struct rpc_batch *batch;
    struct connection *all;   /* `count` of them; the first `started` have been opened */
    struct connection **open; /* `open_count` of them */
    struct pollfd *events;    /* two for each that is open */
    size_t count, started, open_count;
    bool needs_all; /* some request is RPC_TOGETHER */
    bool is_light;  /* all are RPC_AT_ONCE */
    usec_t start_timeout;
    struct string_list lines; /* the requests as text */
    struct args agent_command;
};

static size_t count_in(const struct client *client, enum phase phase)
{
    size_t count = 0;
    for (size_t i = 0; i < client->open_count; i++)
        count += client->open[i]->phase == phase;
    return count;
}

static size_t index_of(const struct rpc_batch *batch, const struct connection *connection)
{
    return (size_t)(connection->node - batch->cluster->nodes);
}

static void start_agent(const struct client *client, struct connection *connection)
{
    const struct cluster *cluster = client->batch->cluster;
    struct resources resources = client->batch->resources;
    resources.one_cpu |= connection->one_cpu;
    int code = cluster->scheduler->start(cluster, connection->node, &resources,
                                         &client->agent_command, &connection->agent);
    connection->phase = code ? CLOSED : STARTING;
    connection->deadline = time_now() + client->start_timeout;
    if (code)
        node_set_state(connection->node, NODE_UNREACHABLE,
                       code == -ENOENT ? "ssh or srun is not installed here" : strerror(-code));
}

static void stop_agent(struct connection *connection)
{
    coprocess_close_input(&connection->agent);
    if (connection->phase == STARTING && connection->agent.pid)
        kill(connection->agent.pid, SIGTERM);
    connection->phase = EXITING;
    connection->unsent = NULL;
    connection->deadline = time_now() + EXIT_TIMEOUT;
}

/* An agent with a light request has nothing to clean up, so its exit is not waited for. */
static void abandon(const struct client *client, struct connection *connection)
{
    stop_agent(connection);
    if (client->is_light)
        connection->deadline = time_now();
}

static void give_up(const struct client *client, struct connection *connection, const char *reason)
{
    node_set_state(connection->node, NODE_UNREACHABLE, reason);
    abandon(client, connection);
}

/* If the scheduler refused to start the agent, this tries once more with one CPU. */
static void close_connection(const struct client *client, struct connection *connection)
{
    const struct cluster *cluster = client->batch->cluster;
    bool retries = connection->phase != EXITING &&
                   cluster->scheduler->diagnose(cluster, connection->node, &connection->agent) &&
                   connection->phase == STARTING && !connection->one_cpu;
    coprocess_close(&connection->agent);
    connection->phase = CLOSED;
    if (retries) {
        connection->node->state = NODE_READY;
        connection->one_cpu = true;
        start_agent(client, connection);
    }
}

static void take_line(const struct rpc_batch *batch, struct connection *connection,
                      const char *line)
{
    json_auto_t *message = agent_parse_line(line);
    if (!message || connection->phase >= EXITING)
        return;
    if (connection->phase == STARTING)
        json_get_text(message, "machine", connection->machine, sizeof connection->machine);
    else if (connection->phase == WORKING)
        batch->answered(batch->context, index_of(batch, connection), connection->next++, message);
    connection->phase = WAITING;
}

/* Takes in what an agent has sent, and moves the connection on to its next phase. */
static void advance(const struct client *client, struct connection *connection)
{
    const struct rpc_batch *batch = client->batch;
    bool has_exited = coprocess_read(&connection->agent);
    for (const char *line; (line = coprocess_line(&connection->agent));)
        take_line(batch, connection, line);
    while (connection->phase == WAITING && connection->next < batch->request_count &&
           batch->skips &&
           batch->skips(batch->context, index_of(batch, connection), connection->next))
        connection->next++;
    bool is_late = connection->phase != WAITING && !time_until(connection->deadline);
    if (connection->phase == WAITING && connection->next == batch->request_count)
        stop_agent(connection);
    if (has_exited || (is_late && connection->phase == EXITING))
        close_connection(client, connection);
    else if (is_late)
        give_up(client, connection,
                connection->phase == STARTING ? "it did not answer in time"
                                              : "it stopped answering");
}

/* A long request does not fit in the socket at once. If the agent has gone, `advance` sees that. */
static void send_more(struct connection *connection)
{
    ssize_t sent = send(connection->agent.channel, connection->unsent, strlen(connection->unsent),
                        MSG_DONTWAIT | MSG_NOSIGNAL);
    connection->unsent += sent > 0 ? sent : 0;
    if (!*connection->unsent || (sent < 0 && errno != EAGAIN && errno != EINTR))
        connection->unsent = NULL;
}

static void send_request(const struct client *client, struct connection *connection)
{
    connection->phase = WORKING;
    connection->deadline = time_now() + client->batch->requests[connection->next].timeout;
    connection->unsent = client->lines.items[connection->next];
    send_more(connection);
}

/* Nodes that share a kernel share its CPUs, so they would measure each other. */
static bool must_wait(const struct client *client, const struct connection *connection)
{
    const struct rpc_request *requests = client->batch->requests;
    bool is_alone = requests[connection->next].mode == RPC_ALONE;
    for (size_t i = 0; i < client->open_count; i++) {
        const struct connection *other = client->open[i];
        if (other->phase == WORKING &&
            ((is_alone && requests[other->next].mode == RPC_ALONE) ||
             (*connection->machine && strcmp(connection->machine, other->machine) == 0)))
            return true;
    }
    return false;
}

/* Does nothing until every node that is still there waits for request `next` or a later one. */
static void send_together(const struct client *client, size_t next)
{
    const struct rpc_request *request = &client->batch->requests[next];
    if (client->started < client->count || count_in(client, STARTING) || count_in(client, WORKING))
        return;
    for (size_t i = 0; i < client->open_count; i++)
        if (client->open[i]->phase == WAITING && client->open[i]->next < next)
            return;
    for (size_t i = 0, sent = 0; i < client->open_count; i++) {
        struct connection *connection = client->open[i];
        if (connection->phase != WAITING || connection->next != next)
            continue;
        if (!request->most_nodes || sent++ < request->most_nodes)
            send_request(client, connection);
        else
            connection->next++;
    }
}

static void send_requests(const struct client *client)
{
    size_t tried_together = SIZE_MAX;
    for (size_t i = 0; i < client->open_count; i++) {
        struct connection *connection = client->open[i];
        if (connection->phase != WAITING || connection->next == client->batch->request_count ||
            connection->next == tried_together)
            continue;
        const struct rpc_request *request = &client->batch->requests[connection->next];
        if (request->mode == RPC_TOGETHER)
            send_together(client, tried_together = connection->next);
        else if (request->mode == RPC_AT_ONCE || !must_wait(client, connection))
            send_request(client, connection);
    }
}

/* An agent that has been starting for under a second will probably wait soon, and counts as
 * waiting. One that takes longer may be on a dead host, and must not hold up the others. */
static void open_more(struct client *client)
{
    size_t starting = count_in(client, STARTING);
    size_t waiting = count_in(client, WAITING);
    for (size_t i = 0; i < client->open_count; i++)
        waiting += client->open[i]->phase == STARTING &&
                   time_until(client->open[i]->deadline) > client->start_timeout - SECOND;
    for (; client->started < client->count && starting < MOST_STARTING &&
           (client->needs_all || client->is_light || waiting < MOST_WAITING);
         starting++, waiting++) {
        client->open[client->open_count++] = &client->all[client->started];
        start_agent(client, &client->all[client->started++]);
    }
}

static void poll_agents(struct client *client)
{
    for (size_t i = 0; i < client->open_count; i++) {
        coprocess_watch(&client->open[i]->agent, &client->events[2 * i]);
        client->events[2 * i].events |= client->open[i]->unsent ? POLLOUT : 0;
    }
    (void)poll(client->events, 2 * client->open_count, count_in(client, EXITING) ? 10 : 100);
    size_t kept = 0;
    for (size_t i = 0; i < client->open_count; i++) {
        if (client->open[i]->unsent)
            send_more(client->open[i]);
        if (client->open[i]->phase != CLOSED)
            advance(client, client->open[i]);
        if (client->open[i]->phase != CLOSED)
            client->open[kept++] = client->open[i];
    }
    client->open_count = kept;
}

static int run_loop(struct client *client)
{
    const struct rpc_batch *batch = client->batch;
    bool goes_on = true;
    for (size_t done = 0; goes_on && done < client->count;) {
        open_more(client);
        send_requests(client);
        poll_agents(client);
        done = client->started - client->open_count;
        goes_on =
            batch->progress.report(batch->progress.context, batch->doing, done, client->count);
    }
    for (size_t i = 0; i < client->open_count; i++)
        if (client->open[i]->phase < EXITING)
            abandon(client, client->open[i]);
    while (client->open_count)
        poll_agents(client);
    if (client->count && batch->cluster->scheduler->clean_up)
        batch->cluster->scheduler->clean_up(batch->cluster);
    return goes_on ? 0 : -EINTR;
}

static void client_free(struct client *client)
{
    args_free(&client->agent_command);
    string_list_clear(&client->lines);
    free(client->all);
    free((void *)client->open);
    free(client->events);
}

int rpc_run(const struct rpc_batch *batch)
{
    struct cluster *cluster = batch->cluster;
    AUTO(client_free)
    struct client client = {
        .batch = batch,
        .all = calloc(cluster->count + 1, sizeof *client.all),
        .open = (struct connection **)calloc(cluster->count + 1, sizeof(struct connection *)),
        .events = calloc(2 * cluster->count + 1, sizeof *client.events),
        .is_light = true,
        .start_timeout = batch->start_timeout ? batch->start_timeout : START_TIMEOUT,
    };
    agent_add_command(&client.agent_command);
    if (!client.all || !client.open || !client.events || client.agent_command.failed)
        return -ENOMEM;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < 2 * cluster->count + 64)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    for (size_t i = 0; i < batch->request_count; i++) {
        AUTO_FREE char *line = json_dumps(batch->requests[i].json, JSON_COMPACT);
        if (!line || !string_list_addf(&client.lines, "%s\n", line))
            return -ENOMEM;
        client.needs_all |= batch->requests[i].mode == RPC_TOGETHER;
        client.is_light &= batch->requests[i].mode == RPC_AT_ONCE;
    }
    for (size_t i = 0; i < cluster->count; i++)
        if (cluster->nodes[i].state == NODE_READY && (!batch->wanted || batch->wanted[i]))
            client.all[client.count++].node = &cluster->nodes[i];
    return run_loop(&client);
}

/* A node keeps the name that we reach it by, whatever its answer says. */
static void keep_answer(void *answers, size_t node, size_t request, const json_t *answer)
{
    json_auto_t *copy = json_deep_copy(answer);
    (void)request;
    json_object_del(copy, "name");
    json_object_update(json_array_get(answers, node), copy);
}

json_t *rpc_run_hither(struct cluster *cluster, char *const *words, char *const *variables,
                       usec_t timeout, struct rpc_progress progress)
{
    json_t *answers = json_array();
    for (size_t i = 0; i < cluster->count; i++)
        json_array_append_new(answers,
                              json_pack("{so sb sn sn}", "name", json_text(cluster->nodes[i].name),
                                        "ok", false, "error", "result"));
    json_auto_t *request = agent_request_hither(words, variables);
    bool is_brief = timeout < FOREVER;
    int code = rpc_run(&(struct rpc_batch){
        .cluster = cluster,
        .requests = &(struct rpc_request){request, is_brief ? RPC_AT_ONCE : RPC_ANY_TIME,
                                          .timeout = timeout},
        .request_count = 1,
        .resources = {is_brief ? timeout + MINUTE : 0, .little_memory = is_brief, .one_cpu = true},
        .doing = "nodes that are done",
        .progress = progress,
        .answered = keep_answer,
        .context = answers,
    });
    for (size_t i = 0; i < cluster->count; i++) {
        const struct cluster_node *node = &cluster->nodes[i];
        char reason[2 * NODE_REASON];
        snprintf(reason, sizeof reason, "%s (%s)", node_state_name(node->state), node->reason);
        if (code || node->state != NODE_READY)
            json_put(json_array_get(answers, i), "error",
                     json_text(code ? strerror(-code) : reason));
    }
    return answers;
}
