#include "cluster/dispatch.h"

#include "cache/manifest.h"
#include "cluster/agent.h"
#include "cluster/host_notes.h"
#include "cluster/placement.h"
#include "cluster/replacements.h"
#include "cluster/ssh.h"
#include "cluster/tether.h"
#include "job/job.h"
#include "sys/numbers.h"
#include "util/files.h"
#include "util/text.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    WATCH_TIME = MINUTE, /* for which the hosts watch for room before they are asked again */
    LEAST_OUTAGE_PAUSE = 2 * SECOND, /* it grows with the outage */
    MOST_OUTAGE_PAUSE = 20 * SECOND,
    DATA_LIFETIME = MINUTE,        /* a job is not started on older answers about its data */
    ASK_ALL_INTERVAL = 5 * MINUTE, /* hosts that were down may be back; the wait is shown again */
    OUTAGE_TIMEOUT = 15 * MINUTE,  /* a job that has been waiting outlasts a reboot of its host */
    MOST_LOST_CONNECTIONS = 6,
    MOST_REFUSALS = 3, /* after which a job that has not asked for CPUs takes a host as it is */
    MOST_NAMED = 5,
};

struct dispatcher {
    const struct submission *job;
    struct inquiry inquiry;
    usec_t began;                 /* when the hosts had first answered; these are on time_now */
    usec_t asked_data, asked_all; /* when they last did so about the data, and all of them */
    usec_t hoped;                 /* when some host last could have taken the job, but for room */
    int shown_wait;               /* the action that the user was last told of, or -1 */
    unsigned refusals, lost_connections;
    struct string_list named; /* the hosts whose failure has been reported */
    bool is_done;
    int status; /* then: to exit with, or a negative errno */
};

static void dispatcher_free(struct dispatcher *self)
{
    inquiry_close(&self->inquiry);
    string_list_clear(&self->named);
}

static int cannot_submit(int code, struct error *error)
{
    return error_set(error, code, "cannot submit: %s", strerror(-code));
}

static int cannot_ask(int code, struct error *error)
{
    return code ? error_set(error, code, "cannot ask the hosts: %s", strerror(-code)) : 0;
}

static int ask(struct dispatcher *self, bool also_failed, struct error *error)
{
    int code = inquiry_ask(&self->inquiry, also_failed);
    self->asked_data = time_now();
    if (also_failed)
        self->asked_all = time_now();
    return cannot_ask(code, error);
}

static struct host_choice choose(const struct dispatcher *self)
{
    const struct submission *job = self->job;
    const struct inquiry *inquiry = &self->inquiry;
    const struct host_request request = {job->needs,
                                         placement_fetch_seconds(inquiry->bytes, inquiry->files),
                                         job->has_wait, job->wait, time_now() - self->began};
    return host_choose(inquiry->hosts, inquiry->cluster.count, &request);
}

/* Each gets one line, however often it is asked. */
static void name_failed_hosts(struct dispatcher *self)
{
    const struct cluster *cluster = &self->inquiry.cluster;
    for (const struct cluster_node *node = cluster->nodes;
         node < cluster->nodes + cluster->count && self->named.count < MOST_NAMED; node++)
        if (node->state != NODE_READY && !string_list_has(&self->named, node->name) &&
            string_list_add(&self->named, node->name))
            self->job->reporter.say("leaving out %s%s: %s", show(node->name).text,
                                    self->named.count == MOST_NAMED ? ", and maybe others" : "",
                                    show(node->reason).text);
}

static int explain_no_host(const struct dispatcher *self)
{
    const struct reporter *reporter = &self->job->reporter;
    reporter->say(self->inquiry.is_in_doubt
                      ? "the hosts have different files at one path; give --hosts only those with "
                        "the files that you mean:"
                      : "no host can take the job:");
    note_each_host(&self->inquiry, reporter->say);
    return EXIT_HITHER_FAILED;
}

static void add_log(struct args *args, const struct submission *job, const char *host)
{
    char stamp[32];
    struct tm now;
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &now));
    if (job->log)
        args_add(args, job->log, NULL);
    else
        args_addf(args, "hither-%s-%s-%d.log", host, stamp, getpid());
}

/* A job that has not asked for CPUs was sent here for those that were free, so the host is to
 * refuse it if another job has come first. That is what spreads a burst of such jobs. */
static struct admission admission_to(const struct dispatcher *self, const struct host *host)
{
    int64_t counted_on = host->room.free_cpus < 1 ? host->room.free_cpus : 1;
    bool insists = counted_on < 1 && self->refusals >= MOST_REFUSALS;
    return (struct admission){self->job->needs, insists ? INT32_MIN : counted_on,
                              host->room.other_cpus};
}

static int add_launch(const struct dispatcher *self, const struct host *host, struct args *ssh,
                      struct error *error)
{
    const struct submission *job = self->job;
    const struct admission admission = admission_to(self, host);
    AUTO_ARGS struct args words = {0};
    AUTO_ARGS struct args supervisor = {0};
    args_add(&words, "tether", host->dir, NULL);
    if (job->detach)
        add_log(&words, job, host->name);
    else
        args_add(&words, "", NULL);
    tether_add_admission(&words, &admission);
    args_append(&words, job->variables);
    args_add(&words, "--", NULL);
    args_append(&words, job->run + 1);
    args_append(&words, job->command);
    agent_add_command(&supervisor);
    const struct string_list *pairs = &self->inquiry.replacements[host - self->inquiry.hosts];
    supervisor.failed |= words.failed;
    for (size_t i = 0; i < words.words.count; i++)
        supervisor.failed |=
            !string_list_take(&supervisor.words, replacements_apply(pairs, words.words.items[i]));
    ssh_add_command(ssh, host->name, &supervisor);
    if (ssh->failed)
        return cannot_submit(-ENOMEM, error);
    return ssh_command_fits(ssh)
               ? 0
               : error_set(error, -E2BIG,
                           "the command is too long for ssh, which takes 128 KiB; "
                           "put it in a script, or have a shell on the host expand its patterns");
}

static void warn_of_other_dir(const struct reporter *reporter, const struct host *host)
{
    if (host->has_other_dir)
        reporter->say(
            "%s on %s is another folder than the one here; the job reads and writes there.",
            show(host->dir).text, show(host->name).text);
}

static int show_plan(const struct dispatcher *self, const struct host_choice *choice,
                     struct error *error)
{
    const struct reporter *reporter = &self->job->reporter;
    const struct note note = choice->action == CHOICE_RUN
                                 ? note_running(&self->inquiry, choice->host, "")
                                 : note_waiting(&self->inquiry, choice);
    fprintf(reporter->out, "# %s.\n", show(note.text).text);
    if (!choice->host) {
        fflush(reporter->out);
        note_each_host(&self->inquiry, reporter->say);
        return EXIT_SUCCESS;
    }
    AUTO_ARGS struct args ssh = {0};
    int code = add_launch(self, choice->host, &ssh, error);
    if (code)
        return code;
    warn_of_other_dir(reporter, choice->host);
    AUTO_FREE char *text = args_quote(&ssh);
    if (!text)
        return cannot_submit(-ENOMEM, error);
    fprintf(reporter->out, "%s\n", text);
    return EXIT_SUCCESS;
}

/* Returns the status to exit with, or a negative errno. */
static int follow(const struct submission *job, const struct host *host, struct tether *tether,
                  struct error *error)
{
    int status = tether_follow(tether, error);
    if (status < 0)
        return status;
    if (tether->is_lost && tether->supervisor)
        job->reporter.say("lost %s; the job may still run there as process %d.",
                          show(host->name).text, tether->supervisor);
    else if (tether->is_lost)
        job->reporter.say("lost %s; the job may have started there.", show(host->name).text);
    else if (job->background)
        job->reporter.say("the job has ended with status %d.", job_shell_status(status));
    return job_exit_code(status);
}

/* Runs the job on a host, or else records why the host has not taken it. Returns 0 or a negative
 * errno. */
static int launch(struct dispatcher *self, size_t index, struct error *error)
{
    const struct reporter *reporter = &self->job->reporter;
    struct host *host = &self->inquiry.hosts[index];
    AUTO_ARGS struct args ssh = {0};
    int code = add_launch(self, host, &ssh, error);
    if (code)
        return code;
    AUTO(tether_close) struct tether tether;
    code = tether_open(ssh.words.items, reporter, &tether, &host->room, error);
    if (!code && !reporter->quiet)
        reporter->say("%s.", show(note_running(&self->inquiry, host, tether.gpus.text).text).text);
    if (!code) {
        warn_of_other_dir(reporter, host);
        self->status = follow(self->job, host, &tether, error);
        self->is_done = true;
    } else if (code == -EBUSY) {
        self->refusals++;
        self->lost_connections = 0;
    } else if (code == -ECONNRESET && ++self->lost_connections < MOST_LOST_CONNECTIONS) {
        reporter->say("the job has not started on %s; trying again.", show(host->name).text);
        inquiry_pause((usec_t)SECOND * self->lost_connections);
        return ask(self, false, error);
    } else {
        node_set_state(&self->inquiry.cluster.nodes[index], NODE_UNREACHABLE, error->text);
        snprintf(host->problem, sizeof host->problem, "%.*s", NODE_REASON - 1, error->text);
    }
    return 0;
}

static int wait_a_while(struct dispatcher *self, const struct host_choice *choice,
                        struct error *error)
{
    const struct reporter *reporter = &self->job->reporter;
    bool has_no_host = choice->action == CHOICE_NONE;
    if (self->shown_wait != (int)choice->action && !reporter->quiet) {
        reporter->say("%s%s", show(note_waiting(&self->inquiry, choice).text).text,
                      choice->host ? "." : ":");
        if (!choice->host)
            note_each_host(&self->inquiry, reporter->say);
    }
    self->shown_wait = (int)choice->action;
    if (has_no_host) {
        inquiry_pause(
            min_u64(LEAST_OUTAGE_PAUSE + (time_now() - self->hoped) / 2, MOST_OUTAGE_PAUSE));
        return ask(self, true, error);
    }
    usec_t time = choice->host ? min_u64(choice->patience, WATCH_TIME) : WATCH_TIME;
    int code = cannot_ask(inquiry_await_room(&self->inquiry, time), error);
    self->hoped = time_now();
    if (code || time_until(self->asked_all + ASK_ALL_INTERVAL))
        return code;
    self->shown_wait = -1;
    return ask(self, true, error);
}

static int place(struct dispatcher *self, struct error *error)
{
    int code = 0;
    while (!code && !self->is_done) {
        struct host_choice choice = choose(self);
        bool may_come_back = self->hoped && time_until(self->hoped + OUTAGE_TIMEOUT);
        if (choice.action == CHOICE_NONE && !may_come_back)
            return explain_no_host(self);
        name_failed_hosts(self);
        if (self->job->dry_run)
            return show_plan(self, &choice, error);
        if (choice.action != CHOICE_RUN)
            code = wait_a_while(self, &choice, error);
        else if (!time_until(self->asked_data + DATA_LIFETIME))
            code = ask(self, false, error);
        else
            code = launch(self, (size_t)(choice.host - self->inquiry.hosts), error);
    }
    return code ? code : self->status;
}

/* Leaves the rest to a child, whose output goes to the log. Returns its pid in the parent, 0 in the
 * child, or a negative errno. Only the pid is printed if the log was named, since programs that
 * submit jobs look for a number in all the output. */
static pid_t go_to_background(const struct submission *job, struct error *error)
{
    char host[NODE_NAME_SIZE];
    AUTO_ARGS struct args log = {0};
    node_own_name(host);
    add_log(&log, job, host);
    if (log.failed)
        return cannot_submit(-ENOMEM, error);
    const char *path = log.words.items[0];
    AUTO_CLOSE int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file < 0)
        return error_set(error, -errno, "cannot write %.800s: %s", path, strerror(errno));
    int ready[2]; /* it is closed once the child has its session, by which it may be looked for */
    if (pipe2(ready, O_CLOEXEC) < 0)
        return cannot_submit(-errno, error);
    pid_t pid = fork();
    if (pid < 0)
        return cannot_submit(-errno, error);
    if (pid == 0) {
        (void)setsid();
        dup2(null, STDIN_FILENO);
        dup2(file, STDOUT_FILENO);
        dup2(file, STDERR_FILENO);
        close_from(STDERR_FILENO + 1, (const int[]){null, file}, 2);
        return 0;
    }
    close(ready[1]);
    (void)!read(ready[0], &(char){0}, 1);
    close(ready[0]);
    if (!job->log && !job->reporter.quiet)
        job->reporter.say("its output goes to %s", show(path).text);
    fprintf(job->reporter.out, "%d\n", pid);
    return pid;
}

int dispatch(const struct submission *job, struct error *error)
{
    AUTO(dispatcher_free) struct dispatcher self = {.job = job, .shown_wait = -1};
    int code = inquiry_open(job, &self.inquiry, error);
    if (code || (code = ask(&self, true, error)))
        return code;
    /* An old file may have been changed or removed between two listings. */
    if (self.inquiry.is_unsettled && choose(&self).action == CHOICE_NONE &&
        (code = ask(&self, false, error)))
        return code;
    self.began = time_now();
    if (job->background && !job->dry_run && choose(&self).action != CHOICE_NONE) {
        AUTO_ARGS struct args ssh = {0};
        code = add_launch(&self, self.inquiry.hosts, &ssh, error); /* it may be too long */
        pid_t child = code ? code : go_to_background(job, error);
        if (child)
            return child < 0 ? child : EXIT_SUCCESS;
    }
    return place(&self, error);
}
