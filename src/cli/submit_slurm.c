/* A preference is the exclusion of all other nodes, which a second, tiny job lifts after the wait.
 * So there is only ever one real job, and nothing stays on the login node. The job is held until
 * both are in place. */
#include "cli/interrupt.h"
#include "cli/locate.h"
#include "cli/submit.h"
#include "cluster/batch.h"
#include "cluster/placement.h"
#include "util/quote.h"
#include "util/units.h"
#include "view/message.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { JOB_ID = 32, PATIENCE = 120 };

struct filing {
    const struct submission *submission;
    struct batch batch;
    struct preference preference;
    const char *barred; /* the user's own exclusions */
    char script[64], id[JOB_ID], problem[LINK_COMPLAINT];
};

static bool add_all(struct string_list *list, char *const *words)
{
    bool fine = true;
    for (; fine && words && *words; words++)
        fine = string_list_add(list, *words);
    return fine;
}

static bool sbatch_words(const struct filing *filing, bool preferring, struct string_list *words)
{
    const struct batch *batch = &filing->batch;
    const char *slash = strrchr(*batch->words, '/');
    bool fine = string_list_add(words, "sbatch") && add_all(words, batch->options.items) &&
                (batch_option(batch, "job-name", 'J', "SBATCH_JOB_NAME") ||
                 string_list_addf(words, "--job-name=%s", slash ? slash + 1 : *batch->words));
    char *others = preferring ? hostlist_compress(&filing->preference.others) : NULL;
    if (preferring)
        fine = fine && others && string_list_add(words, "--parsable") &&
               string_list_add(words, "--hold") &&
               string_list_addf(words, "--exclude=%s%s%s", others, *filing->barred ? "," : "",
                                filing->barred);
    free(others);
    return fine && string_list_add(words, filing->script) && add_all(words, batch_arguments(batch));
}

/* Runs and clears `words`. The first line of the answer goes to `out`, which may be NULL. */
static bool ask(struct filing *filing, struct string_list *words, const char *const *hidden,
                char *out)
{
    struct string_list lines = {0};
    bool fine = words->count && link_ask(words->items, hidden, PATIENCE, &lines, filing->problem);
    if (out)
        snprintf(out, JOB_ID, "%s", lines.count ? lines.items[lines.count - 1] : "");
    string_list_clear(words);
    string_list_clear(&lines);
    return fine;
}

static bool ask_about_job(struct filing *filing, const char *program, const char *verb)
{
    struct string_list words = {0};
    return string_list_add(&words, program) && string_list_add(&words, verb) &&
           string_list_add(&words, filing->id) &&
           ask(filing, &words, (const char *[]){"SCANCEL_", NULL}, NULL);
}

static bool update_words(const struct filing *filing, const char *list, struct string_list *words)
{
    return string_list_add(words, "scontrol") && string_list_add(words, "update") &&
           string_list_addf(words, "JobId=%s", filing->id) &&
           string_list_addf(words, "ExcNodeList=%s", list);
}

/* Sets the exclusion that the job has anyway. */
static bool may_update(struct filing *filing)
{
    struct string_list words = {0};
    struct string_list lists = {0};
    char *others = hostlist_compress(&filing->preference.others);
    bool may =
        others &&
        string_list_addf(&lists, "%s%s%s", others, *filing->barred ? "," : "", filing->barred) &&
        update_words(filing, lists.items[0], &words) && ask(filing, &words, NULL, NULL);
    string_list_clear(&lists);
    free(others);
    return may;
}

/* It is charged as the job is. Slurm refuses the update for a job that has started, which is fine.
 */
static bool submit_release(struct filing *filing)
{
    static const char *const shared[][3] = {{"partition", "p", "SBATCH_PARTITION"},
                                            {"account", "A", "SBATCH_ACCOUNT"},
                                            {"qos", "q", "SBATCH_QOS"}};
    struct string_list words = {0};
    char *update = update_words(filing, filing->barred, &words) ? quote_words(words.items) : NULL;
    string_list_clear(&words);
    bool fine = update && string_list_add(&words, "sbatch") &&
                string_list_add(&words, "--time=1") && string_list_add(&words, "--mem=32M") &&
                string_list_add(&words, "--output=/dev/null") &&
                string_list_addf(&words, "--job-name=" RELEASE_NAME "%s", filing->id) &&
                string_list_addf(&words, "--begin=now+%.0f", filing->preference.wait) &&
                string_list_addf(&words, "--wrap=%s || true", update) &&
                (!*filing->barred || string_list_addf(&words, "--exclude=%s", filing->barred));
    for (size_t i = 0; fine && i < sizeof shared / sizeof *shared; i++) {
        const char *value = batch_option(&filing->batch, shared[i][0], *shared[i][1], shared[i][2]);
        fine = !value || string_list_addf(&words, "--%s=%s", shared[i][0], value);
    }
    free(update);
    fine = fine && ask(filing, &words, (const char *[]){"SBATCH_", NULL}, NULL);
    string_list_clear(&words);
    return fine;
}

/* Its output and its exit status are sbatch's own. */
static int submit_plainly(const struct filing *filing)
{
    struct string_list words = {0};
    int status = 0;
    (void)signal(SIGCHLD, SIG_DFL);
    pid_t pid = sbatch_words(filing, false, &words) ? fork() : -1;
    if (pid == 0) {
        execvp(words.items[0], words.items);
        _exit(EXIT_FAILURE);
    }
    string_list_clear(&words);
    return pid > 0 && waitpid(pid, &status, 0) == pid && WIFEXITED(status) ? WEXITSTATUS(status)
                                                                           : EXIT_FAILURE;
}

/* Returns the exit code, or -1 if nothing is queued and the job is to go in plainly. */
static int submit_preferring(struct filing *filing, const struct holders *holders)
{
    const struct settings *settings = filing->submission->settings;
    struct string_list words = {0};
    if (!sbatch_words(filing, true, &words) || !ask(filing, &words, NULL, filing->id)) {
        bool was_refused =
            !strstr(filing->problem, "timed out") && !strstr(filing->problem, "does not answer");
        if (!was_refused)
            say("%s; see squeue for a held job before you try again.", show(filing->problem).text);
        else if (!settings->quiet)
            say("taking any node, as Slurm refuses the job on those with the data.");
        return was_refused ? -1 : EXIT_FAILURE;
    }
    filing->id[strspn(filing->id, "0123456789")] = '\0';
    if (!*filing->id) {
        say("sbatch gave no id; see squeue for a held job, and release it.");
        return EXIT_FAILURE;
    }
    if (!may_update(filing) || !submit_release(filing)) {
        say("taking any node, as this site forbids letting go of a preference: %s",
            show(filing->problem).text);
        if (ask_about_job(filing, "scancel", "--quiet"))
            return -1;
        say("job %s is held, and could not be cancelled: %s", filing->id,
            show(filing->problem).text);
        return EXIT_FAILURE;
    }
    bool stays_held = batch_option(&filing->batch, "hold", 'H', NULL);
    bool is_queued = stays_held || ask_about_job(filing, "scontrol", "release");
    if (!is_queued)
        say("job %s is still held; try 'scontrol release %s': %s", filing->id, filing->id,
            show(filing->problem).text);
    else if (!settings->quiet)
        say("%s.", show(filing->preference.reason).text);
    preference_claim(&filing->preference, holders, settings->state);
    printf("%s%s\n",
           batch_option(&filing->batch, "parsable", 0, NULL) ? "" : "Submitted batch job ",
           filing->id);
    return is_queued ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int show_plan(const struct filing *filing)
{
    struct string_list words = {0};
    bool preferring = filing->preference.nodes.count;
    char *command = sbatch_words(filing, preferring, &words) ? quote_words(words.items) : NULL;
    printf("# %s.\n%s\n", show(filing->preference.reason).text, command ? command : "");
    if (preferring)
        printf("# A job of one second lifts that exclusion in %s, and the hold ends at once.\n",
               format_seconds(filing->preference.wait).text);
    printf("# %s:\n", filing->script);
    batch_write(&filing->batch, filing->submission->run.items, stdout);
    free(command);
    string_list_clear(&words);
    return EXIT_SUCCESS;
}

/* With these, the user has chosen the nodes, or sbatch has more to do than to queue the job. */
static const char *bar_to_preference(const struct batch *batch)
{
    static const char *const options[][3] = {
        {"nodelist", "w", NULL},      {"nodefile", "F", NULL}, {"clusters", "M", "SBATCH_CLUSTERS"},
        {"wait", "W", "SBATCH_WAIT"}, {"test-only", "", NULL}, {"quiet", "Q", NULL}};
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        if (batch_option(batch, options[i][0], *options[i][1], options[i][2]))
            return options[i][0];
    const char *barred = batch_option(batch, "exclude", 'x', NULL);
    return barred && strchr(barred, '/') ? "exclude with a file" : NULL;
}

/* Whatever goes wrong here, the job still runs. */
static void prefer(struct filing *filing, const struct holders *holders)
{
    const struct batch *batch = &filing->batch;
    const char *partition = batch_option(batch, "partition", 'p', "SBATCH_PARTITION");
    const char *bar = bar_to_preference(batch);
    struct string_list barred = {0};
    struct fleet fleet;
    struct fleet_choice choice = {.partition = partition,
                                  .is_for_new_job = true,
                                  .reservation =
                                      batch_option(batch, "reservation", 0, "SBATCH_RESERVATION")};
    if (bar) {
        snprintf(filing->preference.reason, PLACEMENT_REASON,
                 "leaving the choice to Slurm, because of --%s", bar);
    } else if (!fleet_open(&choice, &fleet, filing->problem)) {
        snprintf(filing->preference.reason, PLACEMENT_REASON, "taking any node: %s",
                 filing->problem);
    } else {
        (void)hostlist_expand(filing->barred, &barred);
        if (!preference_find(&fleet, holders, &barred, filing->submission->settings->state,
                             filing->submission->wait, &filing->preference))
            preference_free(&filing->preference);
        fleet_close(&fleet);
    }
    string_list_clear(&barred);
}

/* The script is a file with no name, which sbatch reads through /proc. */
static int file_job(struct filing *filing, const struct holders *holders)
{
    FILE *script = tmpfile();
    if (script)
        batch_write(&filing->batch, filing->submission->run.items, script);
    if (!script || fflush(script) != 0) {
        say("cannot write the job's script: %s", strerror(errno));
        if (script)
            (void)fclose(script);
        return EXIT_FAILURE;
    }
    snprintf(filing->script, sizeof filing->script, "/dev/fd/%d", fileno(script));
    if (!filing->preference.nodes.count && !filing->submission->settings->quiet)
        say("%s.", show(filing->preference.reason).text);
    interrupt_catch(); /* a job must not be left held */
    int code = filing->preference.nodes.count ? submit_preferring(filing, holders) : -1;
    (void)fflush(stdout);
    interrupt_release();
    interrupt_obey();
    if (code < 0)
        code = submit_plainly(filing);
    (void)fclose(script);
    return code;
}

int submit_to_slurm(const struct submission *submission)
{
    struct filing filing = {submission, .script = "SCRIPT"};
    struct holders holders = {0};
    const char *problem = add_all(&filing.batch.options, submission->sbatch_options->items)
                              ? batch_read(submission->words, &filing.batch)
                              : strerror(ENOMEM);
    int code = EXIT_FAILURE;
    if (problem) {
        say("cannot submit: %s", problem);
    } else if (locate(submission->settings, submission->data, NULL, &holders)) {
        const char *barred = batch_option(&filing.batch, "exclude", 'x', NULL);
        filing.barred = barred ? barred : "";
        prefer(&filing, &holders);
        code = submission->dry_run ? show_plan(&filing) : file_job(&filing, &holders);
    }
    holders_free(&holders);
    preference_free(&filing.preference);
    batch_free(&filing.batch);
    return code;
}
