#include "cluster/eligibility.h"

#include "cluster/agent.h"
#include "cluster/data_match.h"
#include "cluster/replacements.h"
#include "sys/numbers.h"
#include "util/json.h"
#include "util/units.h"

/* The views of one path. First come all hosts' at the path itself, and then all hosts' at the path
 * of its export. */
struct comparison {
    struct inquiry *inquiry;
    const json_t *answers;
    int64_t settled_before;
    struct job_words words;
    size_t hosts;
    struct data_view *views;
    enum data_match *matches; /* one for each view */

    size_t path;
    struct data_view *ours;
};

static const json_t *answer_of(const struct comparison *self, size_t host, const char *key)
{
    return json_object_get(agent_answer_on_path(self->answers, host, self->path), key);
}

static const char *failure_of(const struct data_view *view)
{
    return view->error == -ETIMEDOUT ? "the storage does not answer" : strerror(-view->error);
}

/* Another host may have a copy at the export's path, but what a job writes would be lost there.
 * Returns the place of the server's files, or 0. */
static uint64_t read_views(const struct comparison *self)
{
    const struct inquiry *inquiry = self->inquiry;
    uint64_t disk = 0;
    for (size_t i = 0; i < self->hosts; i++) {
        struct data_view *exported = &self->views[self->hosts + i];
        bool is_server =
            json_is_true(answer_of(self, i, "is_server")) ||
            export_names_match(inquiry->exports[self->path].server, inquiry->hosts[i].name);
        data_view_parse(answer_of(self, i, "view"), &self->views[i]);
        data_view_parse(is_server ? answer_of(self, i, "exported_view") : NULL, exported);
        disk = exported->direct.is_own ? exported->direct.place : disk;
    }
    return disk;
}

/* Tells each view that is through a mount which disk that is of: the export's, or our own. If our
 * own mount is broken, its server is all that says which files are meant, so other views are
 * dropped. One that only hangs and names no server leaves that to the hosts. */
static void trace_mounts(const struct comparison *self, uint64_t disk)
{
    const struct export *export = &self->inquiry->exports[self->path];
    struct data_view *ours = self->ours;
    bool needs_server = data_view_is_broken(ours) && (*export->server || ours->error != -ETIMEDOUT);
    if (*export->server && !ours->direct.is_own)
        ours->direct.disk = disk;
    for (size_t i = 0; i < self->hosts; i++) {
        struct data_view *view = &self->views[i];
        struct export source;
        bool is_mount = export_parse(answer_of(self, i, "source"), &source);
        bool is_of_export = is_mount && export_names_match(export->server, source.server) &&
                            strcmp(export->path, source.path) == 0;
        if (is_of_export)
            view->direct.disk = disk;
        else if (is_mount && ours->direct.is_own && strcmp(source.path, ours->real) == 0 &&
                 export_is_ours(&source))
            view->direct.disk = ours->direct.place;
        if (needs_server && !is_of_export && !(disk && view->direct.place == disk))
            view->error = view->error ? view->error : -EREMOTE;
    }
}

static void explain_mismatch(const struct comparison *self, size_t index)
{
    struct host *host = &self->inquiry->hosts[index];
    const char *path = self->inquiry->paths.items[self->path];
    const struct data_view *view = &self->views[index];
    const enum data_match match = self->matches[index];
    bool is_glob = self->ours->error && strpbrk(self->inquiry->job->data->items[self->path], "*?[");
    if (view->error == -EREMOTE)
        inquiry_rule_out(host, "its files may not be those meant, since %s cannot be read here: %s",
                         path, failure_of(self->ours));
    else if (view->error == -ENOENT)
        inquiry_rule_out(host, "it lacks %s%s", path,
                         is_glob ? " (--data takes no patterns; name the folder)" : "");
    else if (match == DATA_MISSING)
        inquiry_rule_out(host, "it cannot reach %s: %s", path, failure_of(view));
    else if (match == DATA_EMPTY)
        inquiry_rule_out(host, "it has no files in %s", path);
    else if (match == DATA_LINKS_BROKEN)
        inquiry_rule_out(host, "it lacks what links in %s lead to", path);
    else if (match == DATA_UNREADABLE)
        inquiry_rule_out(host, "it may not read some files in %s", path);
    else if (match == DATA_OTHER && view->direct.untimed == self->ours->direct.untimed &&
             view->direct.all != self->ours->direct.all)
        inquiry_rule_out(host, "its files at %s have other modification times", path);
    else
        inquiry_rule_out(host, "it has %s at %s (%s in %s %s)",
                         match == DATA_OTHER ? "other files" : "files", path,
                         format_size(view->bytes).text, format_count(view->files).text,
                         view->files == 1 ? "file" : "files");
}

/* Gives a host's job the paths of the export. Returns as replacements_add does. */
static int redirect(const struct comparison *self, size_t host, const struct export *export,
                    struct error *error)
{
    struct inquiry *inquiry = self->inquiry;
    bool is_mount_read_only = export->is_read_only || self->views[host].is_read_only;
    if (is_mount_read_only && !self->views[self->hosts + host].is_read_only)
        return error_set(error, -EINVAL, "the mount is read-only and that path is not");
    return replacements_add(&inquiry->replacements[host], &self->words,
                            inquiry->paths.items[self->path], export, error);
}

/* The view through which a host's job would read the path, or NULL once the host is ruled out. */
static const struct data_view *choose_view(const struct comparison *self, size_t index)
{
    struct inquiry *inquiry = self->inquiry;
    struct host *host = &inquiry->hosts[index];
    const struct data_view *named = &self->views[index];
    const enum data_match match = self->matches[index];
    struct export export;
    struct error why = {"memory has run out"};
    bool is_server = self->matches[self->hosts + index] == DATA_SAME &&
                     export_parse(answer_of(self, index, "export"), &export);
    bool reads_its_disk = match == DATA_SAME && named->direct.is_own;
    if (is_server && !reads_its_disk && redirect(self, index, &export, &why) == 0)
        return &self->views[self->hosts + index];
    if (match == DATA_SAME)
        return named;
    if (is_server)
        inquiry_rule_out(host, "it has the data at %s, but %s; name the data by that path",
                         export.path, why.text);
    inquiry->is_in_doubt |= match == DATA_IN_DOUBT;
    inquiry->is_unsettled |= (match == DATA_OTHER || match == DATA_IN_DOUBT) &&
                             named->direct.changed >= self->settled_before;
    explain_mismatch(self, index);
    if (named->error == -ETIMEDOUT)
        node_set_state(&inquiry->cluster.nodes[index], NODE_UNREACHABLE, host->problem);
    return NULL;
}

/* A listing may have been cut short, so the longest gives the size, and each its own shares. */
static void add_shares(const struct comparison *self)
{
    uint64_t bytes = 0, files = 0;
    for (size_t i = 0; i < 2 * self->hosts; i++) {
        if (self->matches[i] == DATA_SAME) {
            bytes = max_u64(bytes, self->views[i].bytes);
            files = max_u64(files, self->views[i].files);
        }
    }
    self->inquiry->bytes += bytes;
    self->inquiry->files += files;
    for (size_t i = 0; i < self->hosts; i++) {
        struct host *host = &self->inquiry->hosts[i];
        const struct data_view *view = choose_view(self, i);
        if (!view)
            continue;
        double scale = view->bytes ? (double)bytes / (double)view->bytes : 0;
        host->owned += scale * (double)view->owned;
        host->held += scale * (double)(view->owned + view->cached);
        host->originals += data_is_one_place(&self->ours->direct, &view->direct);
    }
}

static void judge_dir(struct inquiry *inquiry, size_t index, const json_t *answer)
{
    struct host *host = &inquiry->hosts[index];
    const struct string_list *names = &inquiry->dirs;
    size_t chosen = (size_t)json_get_integer(answer, "dir");
    host->dir = names->items[0];
    if (replacements_cover(&inquiry->replacements[index], host->dir))
        return;
    if (chosen < names->count)
        host->dir = names->items[chosen];
    else
        inquiry_rule_out(host, "it lacks the working folder, %s", names->items[names->count - 1]);
    host->has_other_dir = !json_is_true(json_object_get(answer, "is_same_dir"));
}

int eligibility_judge(struct inquiry *inquiry, const json_t *answers, struct data_view *ours,
                      int64_t settled_before)
{
    const struct submission *job = inquiry->job;
    size_t count = inquiry->cluster.count;
    AUTO_FREE struct data_view *views = calloc(2 * count, sizeof *views);
    AUTO_FREE enum data_match *matches = calloc(2 * count, sizeof *matches);
    AUTO_ARGS struct args others = {0};
    args_append(&others, job->run + 1);
    args_append(&others, job->variables);
    args_add(&others, job->detach ? job->log : NULL, NULL);
    if (!views || !matches || others.failed)
        return -ENOMEM;
    const struct job_words words = {inquiry->dirs.items[0], job->command, others.words.items};
    for (size_t path = 0; path < inquiry->paths.count; path++) {
        const struct comparison comparison = {inquiry, answers, settled_before, words,      count,
                                              views,   matches, path,           &ours[path]};
        trace_mounts(&comparison, read_views(&comparison));
        data_match(&ours[path], views, 2 * count, settled_before, matches);
        add_shares(&comparison);
    }
    for (size_t i = 0; i < count; i++) {
        inquiry->hosts[i].held /= (double)max_u64(1, inquiry->bytes);
        inquiry->hosts[i].owned /= (double)max_u64(1, inquiry->bytes);
        judge_dir(inquiry, i, json_array_get(answers, i));
    }
    return 0;
}
