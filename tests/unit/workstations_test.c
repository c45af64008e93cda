/* Placing a job on workstations: the choice of a host, and what that choice is made from. */
#include "cluster/data_match.h"
#include "cluster/exports.h"
#include "cluster/gpus.h"
#include "cluster/host_choice.h"
#include "cluster/replacements.h"
#include "cluster/work_dir.h"

#include "sandbox.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#define GIB (UINT64_C(1) << 30)
#define NONE NEED_UNSTATED

static struct host host_with(int64_t free_cpus, double held)
{
    return (struct host){
        .room = {.cpus = 8, .free_cpus = free_cpus, .memory = 64 * GIB, .free_memory = 32 * GIB},
        .held = held};
}

static void assert_choice(const struct host hosts[static 3], struct host_request request,
                          int action, int host)
{
    struct host_choice choice = host_choose(hosts, 3, &request);
    assert_int_equal(choice.action, action);
    assert_ptr_equal(choice.host, host < 0 ? NULL : &hosts[host]);
}

static void data_comes_first_and_then_free_cpus(void **state)
{
    (void)state;
    struct host hosts[] = {host_with(4, 0), host_with(8, 0), host_with(2, 1)};
    const struct host_request request = {{2, NONE, NONE}, .fetch_seconds = 100};
    assert_choice(hosts, request, CHOICE_RUN, 2);
    hosts[0].held = hosts[0].owned = 1;
    hosts[0].room.free_cpus = 2;
    hosts[2].room.free_cpus = 8;
    assert_choice(hosts, request, CHOICE_RUN, 0);
    strcpy(hosts[0].problem, "it is down");
    hosts[2] = host_with(7, 0);
    assert_choice(hosts, request, CHOICE_RUN, 1);
}

static void the_same_dir_comes_first_and_the_original_wins_a_tie(void **state)
{
    (void)state;
    struct host hosts[] = {host_with(8, 1), host_with(2, 1), host_with(2, 0)};
    const struct host_request request = {{2, NONE, NONE}, .fetch_seconds = 100};
    hosts[1].originals = 1;
    assert_choice(hosts, request, CHOICE_RUN, 1);
    hosts[0].has_other_dir = hosts[1].has_other_dir = true;
    hosts[1].room.free_cpus = 0;
    assert_choice(hosts, request, CHOICE_RUN, 2);
    hosts[2].room.free_cpus = 0;
    assert_choice(hosts, request, CHOICE_RUN, 0);
}

static void a_dir_is_the_same_on_its_disk_and_through_a_mount(void **state)
{
    (void)state;
    const struct dir_identity disk = {1, true, 100, "n2"};
    assert_false(work_dir_is_same(&disk, &(struct dir_identity){2, true, 100, "n1"}));
    assert_true(work_dir_is_same(&disk, &(struct dir_identity){3, false, 90, "n2.lab"}));
    assert_true(work_dir_is_same(&disk, &(struct dir_identity){0, false, 100, ""}));
    assert_false(work_dir_is_same(&disk, &(struct dir_identity){4, false, 90, "filer"}));
}

static void a_busy_holder_is_awaited_while_that_saves_time(void **state)
{
    (void)state;
    struct host hosts[] = {host_with(8, 0), host_with(1, 1), host_with(8, 0.5)};
    struct host_request request = {{2, NONE, NONE}, .fetch_seconds = 100};
    assert_choice(hosts, request, CHOICE_AWAIT_DATA, 1);
    request.waited = 51 * SECOND;
    assert_choice(hosts, request, CHOICE_RUN, 2);
    request.waited = 0;
    hosts[1].room.youngest_job = 51 * SECOND;
    assert_choice(hosts, request, CHOICE_RUN, 2);
    request.has_wait = true;
    assert_choice(hosts, request, CHOICE_RUN, 2);
    request.wait = 10 * MINUTE;
    request.waited = 9 * MINUTE;
    assert_choice(hosts, request, CHOICE_AWAIT_DATA, 1);
    hosts[1].room.cpus = 1;
    assert_choice(hosts, request, CHOICE_RUN, 2);
}

static void a_job_waits_only_for_what_it_asked_for_and_can_get(void **state)
{
    (void)state;
    struct host hosts[] = {host_with(-8, 0), host_with(0, 0), host_with(-1, 0)};
    hosts[2].room.gpus = 2;
    assert_choice(hosts, (struct host_request){.needs = {NONE, NONE, NONE}}, CHOICE_RUN, 1);
    assert_choice(hosts, (struct host_request){.needs = {NONE, 32 * GIB, 0}}, CHOICE_RUN, 1);
    static const struct needs later[] = {{8, NONE, NONE}, {NONE, 33 * GIB, NONE}, {NONE, NONE, 2}};
    static const struct needs never[] = {{9, NONE, NONE}, {NONE, 65 * GIB, NONE}, {NONE, NONE, 3}};
    for (size_t i = 0; i < 3; i++) {
        assert_choice(hosts, (struct host_request){.needs = later[i]}, CHOICE_AWAIT_ROOM, -1);
        assert_choice(hosts, (struct host_request){.needs = never[i]}, CHOICE_NONE, -1);
    }
}

static void a_desktop_takes_no_cpu(void **state)
{
    (void)state;
    assert_int_equal(room_cpus_taken(0.4, 4), 0);
    assert_int_equal(room_cpus_taken(0.9, 4), 1);
    assert_int_equal(room_cpus_taken(3.1, 4), 3);
    assert_int_equal(room_cpus_taken(3.1, 64), 0);
}

static void not_all_memory_can_ever_be_free(void **state)
{
    (void)state;
    assert_int_equal(room_most_memory(1000, 300, 660), 960);
    assert_int_equal(room_most_memory(1000, 100, 100), 900);
    assert_int_equal(room_most_memory(1000, 900, 5000), 990);
}

/* The CPUs that a second's work takes, if it is that of children of an old process with this name:
 * one that has ended, after five seconds of earlier work, and one that has just begun. */
static double load_below(const char *name)
{
    struct scanned parent = {10, {.parent = 1, .reaped = 7}, .age = MINUTE};
    snprintf(parent.stat.name, sizeof parent.stat.name, "%s", name);
    struct scanned before[] = {parent, {11, {"cc", .parent = 10, .user = 5}, .age = MINUTE}};
    struct scanned after[] = {parent, {12, {"cc", .parent = 10, .user = 0.25}, .age = SECOND / 4}};
    after[0].stat.reaped += 5.75;
    return load_between(&(struct process_scan){before, 2, 2}, &(struct process_scan){after, 2, 2},
                        1)
        .unreserved;
}

static void short_processes_are_load_unless_they_are_logins(void **state)
{
    (void)state;
    assert_int_equal((int)(100 * load_below("make")), 100);
    assert_int_equal((int)(100 * load_below("sshd")), 0);
    assert_int_equal((int)(100 * load_below("hither")), 0);
}

static void a_title_reserves_memory_that_is_not_yet_used(void **state)
{
    (void)state;
    struct reservation_title title = reservation_title((struct reservation){3, GIB << 19, 0x5});
    struct reservation parsed;
    struct room room;
    struct load load = {0};
    struct error error;
    assert_false(reservation_parse("hither-job cpus=-1 mem=0 gpus=0 gpu-mask=0", &parsed));
    assert_non_null(strstr(title.text, " gpus=2 "));
    assert_int_equal(symlink("/bin/sleep", RESERVATION_NAME), 0);
    pid_t child = fork();
    if (child == 0)
        _exit(execl("./" RESERVATION_NAME, title.text, "600", NULL));
    while (load.reserved.memory < GIB << 19 && waitpid(child, NULL, WNOHANG) == 0)
        assert_int_equal(load_read(&load), 0);
    int code = room_measure(false, &room, &error);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_int_equal(code, 0);
    assert_true(load.untouched > GIB << 18);
    assert_int_equal(load.reserved.gpus & 0x5, 0x5);
    assert_int_equal(room.free_memory, 0);
    assert_true(room.free_cpus <= room.cpus - 3);
}

static void gpus_are_those_that_the_login_may_use(void **state)
{
    (void)state;
    struct string_list lines = {0};
    string_list_add(&lines, "WARNING: infoROM is corrupted");
    string_list_add(&lines, "0, GPU-aa11, 900, 24564, 4");
    string_list_add(&lines, "1, GPU-bb22, 9000, 24564, 0");
    string_list_add(&lines, "2, GPU-cc33, 400, 24564, 97");
    string_list_add(&lines, "3, GPU-dd44, [N/A], [N/A], [Not Supported]");
    assert_int_equal(gpus_parse(&lines, NULL).usable, 0xf);
    assert_int_equal(gpus_parse(&lines, NULL).busy, 0x6);
    assert_int_equal(gpus_parse(&lines, "3, GPU-bb").usable, 0xa);
    assert_int_equal(gpus_parse(&lines, "2,-1,0").usable, 0x4);
    assert_int_equal(gpus_parse(&lines, "").usable, 0);
    assert_string_equal(gpus_list(gpus_first(0x1d00, 3)).text, "8,10,11");
    string_list_clear(&lines);
}

static void assert_export(const struct mounts *mounts, const char *path, const char *server,
                          const char *there)
{
    struct export export;
    assert_true(export_find(mounts, path, &export));
    assert_true(export_from_home(&export, "/home/me"));
    assert_string_equal(export.server, server);
    assert_string_equal(export.path, there);
}

static void a_mount_says_where_its_server_has_a_path(void **state)
{
    (void)state;
    struct mounts *mounts = NULL;
    struct export export;
    write_file("table", "%s",
               "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
               "2 1 0:2 / /a rw - nfs4 ws2.lab:/export/ rw,addr=10.0.0.2\n"
               "3 1 0:3 /sub /b rw - nfs [fd00::2]:/ rw\n"
               "4 1 0:4 / /c rw - fuse.sshfs me@ws3: rw\n"
               "5 1 0:5 / /d rw - fuse.sshfs ws3:data rw\n"
               "6 5 0:6 / /d/other rw - ceph mon:/ rw\n");
    assert_int_equal(mounts_read("table", &mounts), 0);
    assert_export(mounts, "/a", "ws2.lab", "/export");
    assert_export(mounts, "/a/x/y", "ws2.lab", "/export/x/y");
    assert_export(mounts, "/b/x", "fd00::2", "/sub/x");
    assert_export(mounts, "/c/x", "ws3", "/home/me/x");
    assert_export(mounts, "/d/x", "ws3", "/home/me/data/x");
    assert_true(export_find(mounts, "/d/x", &export));
    assert_true(export.has_mounts_below);
    assert_false(export_find(mounts, "/d/other/x", &export));
    assert_false(export_find(mounts, "/ab", &export));
    assert_true(export_names_match("ws2.lab", "me@WS2"));
    assert_false(export_names_match("ws2", "ws22"));
    assert_false(export_names_match("10.0.0.2", "10.0.0.3"));
    mounts_free(mounts);
}

static void only_whole_paths_are_replaced(void **state)
{
    (void)state;
    static const char *const examples[][2] = {
        {"/mnt/n2", "/export"},
        {"--i=/mnt/n2/a,/mnt/n2/b", "--i=/export/a,/export/b"},
        {"cd /mnt/n2; cat '/mnt/n2/a' >/mnt/n2/b", "cd /export; cat '/export/a' >/export/b"},
        {"/mnt/n22/a", NULL},
        {"/mnt/n2 old/a", NULL},
        {"/backup/mnt/n2/a", NULL},
        {"host:/mnt/n2/a", NULL},
        {"/mnt/n3/a", NULL},
    };
    struct string_list pairs = {0};
    string_list_add(&pairs, "/mnt/n2");
    string_list_add(&pairs, "/export");
    for (size_t i = 0; i < sizeof examples / sizeof *examples; i++) {
        char *word = replacements_apply(&pairs, examples[i][0]);
        assert_string_equal(word, examples[i][examples[i][1] ? 1 : 0]);
        free(word);
    }
    string_list_clear(&pairs);
}

/* Whether a job that reads /mnt/n2/movies may be given the server's paths. */
static bool may_replace(const struct export *export, const char *dir, const char *a, const char *b)
{
    struct string_list pairs = {0};
    struct error error;
    const struct job_words job = {dir, (char *[]){(char *)a, (char *)b, NULL}, (char *[]){NULL}};
    int code = replacements_add(&pairs, &job, "/mnt/n2/movies", export, &error);
    assert_int_equal(pairs.count, code ? 0 : 2);
    string_list_clear(&pairs);
    return code == 0;
}

static void paths_are_replaced_only_if_every_word_keeps_its_meaning(void **state)
{
    (void)state;
    struct export export = {.mount = "/mnt/n2", .root = "/export", .path = "/export/movies"};
    static const char *const safe[] = {"/mnt/n2/out", "/mnt/n2/movies/../ref", "../out", "/mnt/n22",
                                       "cd /mnt/n2; echo wait..."};
    static const char *const unsafe[] = {"/mnt/n2/../ref",      "cd /mnt/n2/movies; cat ../../ref",
                                         "-i/mnt/n2/x",         "a:/mnt/n2/x",
                                         "/mnt/n2/a:/mnt/n2/b", "/mnt/n2,/mnt/n2",
                                         "file:///mnt/n2",      "[/mnt/n2/x]",
                                         "D=/mnt/n2;",          "/mnt/./n2",
                                         "/mnt//n2/x",          "../../mnt/n2/x"};
    for (size_t i = 0; i < sizeof safe / sizeof *safe; i++)
        assert_true(may_replace(&export, "/home/me", "/mnt/n2/movies/one", safe[i]));
    for (size_t i = 0; i < sizeof unsafe / sizeof *unsafe; i++)
        assert_false(may_replace(&export, "/home/me", "/mnt/n2/movies/one", unsafe[i]));
    assert_false(may_replace(&export, "/home/me", "./job.sh", "/mnt/n2/out/count"));
    assert_false(may_replace(&export, "/mnt/n2/out", "./job.sh", NULL));
    assert_true(may_replace(&export, "/mnt/n2/out", "./job.sh", "../movies"));
    assert_true(may_replace(&export, "/mnt/n2", "./job.sh", NULL));
    assert_false(may_replace(&export, "/mnt/n2/movies", "cat", "../../ref"));
    assert_false(may_replace(&export, "/mnt/n2/movies", "cat", "-i../../ref"));
    export.has_mounts_below = true;
    assert_true(may_replace(&export, "/home/me", "/mnt/n2/movies", NULL));
    assert_false(may_replace(&export, "/home/me", "/mnt/n2/movies", "/mnt/n2/out"));
    strcpy(export.path, "/export/my movies");
    assert_false(may_replace(&export, "/home/me", "/mnt/n2/movies", NULL));
}

enum { SETTLED_BEFORE = 1000000, OLD = SETTLED_BEFORE - 500, NEW = SETTLED_BEFORE + 500 };

/* Writes the files DIR/0 and so on, of which the first `old` are settled. */
static struct data_view view_of(const char *dir, int count, int old, bool is_own)
{
    char path[64];
    assert_int_equal(mkdir(dir, 0700), 0);
    for (int i = 0; i < count; i++) {
        const struct timespec time = {i < old ? OLD : NEW + i, 0};
        snprintf(path, sizeof path, "%s/%d", dir, i);
        write_file(path, "%s", "text");
        assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){time, time}, 0), 0);
    }
    assert_int_equal(utimensat(AT_FDCWD, dir, (struct timespec[]){{OLD, 0}, {OLD, 0}}, 0), 0);
    struct string_list paths = {0};
    string_list_add(&paths, dir);
    struct data_view *views = data_views_take(&paths, SETTLED_BEFORE, NULL);
    json_auto_t *json = data_view_json(views);
    struct data_view view;
    data_view_parse(json, &view);
    view.direct.is_own = is_own;
    free(views);
    string_list_clear(&paths);
    return view;
}

static enum data_match match_of(struct data_view ours, struct data_view theirs)
{
    enum data_match match;
    data_match(&ours, &theirs, 1, SETTLED_BEFORE, &match);
    return match;
}

static void a_growing_dir_is_told_from_an_old_copy(void **state)
{
    (void)state;
    const struct data_view mount = view_of("mount", 6, 4, false);
    assert_int_equal(match_of(mount, view_of("copy", 6, 4, true)), DATA_SAME);
    assert_int_equal(match_of(mount, view_of("other times", 6, 6, true)), DATA_OTHER);
    assert_int_equal(match_of(mount, view_of("holder", 8, 4, true)), DATA_SAME);
    assert_int_equal(match_of(mount, view_of("lagging mount", 5, 4, false)), DATA_SAME);
    assert_int_equal(match_of(mount, view_of("old copy", 5, 4, true)), DATA_OTHER);
    assert_int_equal(match_of(mount, view_of("more", 8, 7, false)), DATA_OTHER);
    assert_int_equal(match_of(mount, view_of("bare", 0, 0, true)), DATA_EMPTY);
    assert_int_equal(match_of(view_of("disk", 6, 4, true), view_of("other disk", 8, 4, true)),
                     DATA_OTHER);
    assert_int_equal(match_of(view_of("settled", 6, 6, false), view_of("less", 5, 5, false)),
                     DATA_OTHER);
}

static void a_mounts_known_disk_may_differ_by_what_has_changed_lately(void **state)
{
    (void)state;
    struct data_view mount = view_of("mount", 2, 2, false), disk = view_of("disk", 9, 9, true);
    struct data_view bare = view_of("bare", 0, 0, true);
    mount.direct.changed = OLD;
    assert_int_equal(match_of(mount, disk), DATA_OTHER);
    mount.direct.disk = bare.direct.place = disk.direct.place;
    assert_int_equal(match_of(mount, disk), DATA_SAME);
    assert_int_equal(match_of(mount, bare), DATA_EMPTY);
    disk.direct.untouched = 1 << 5; /* an old file that the mount lacks */
    assert_int_equal(match_of(mount, disk), DATA_OTHER);
    disk.direct.untouched = 1 << 1;
    assert_int_equal(match_of(mount, disk), DATA_SAME);
    disk.direct.changed = OLD;
    assert_int_equal(match_of(mount, disk), DATA_OTHER);
}

static void a_listing_that_was_cut_short_is_compared_as_far_as_it_goes(void **state)
{
    (void)state;
    struct data_view part = view_of("part", 5, 5, false);
    struct data_view whole = view_of("whole", 9, 9, true);
    part.is_partial = true;
    assert_int_equal(match_of(part, whole), DATA_SAME);
    assert_int_equal(match_of(part, view_of("few", 1, 1, true)), DATA_OTHER);
    assert_int_equal(match_of(part, view_of("bare", 0, 0, true)), DATA_EMPTY);
    whole.direct.marks[2]++;
    assert_int_equal(match_of(part, whole), DATA_OTHER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(data_comes_first_and_then_free_cpus),
        cmocka_unit_test(a_busy_holder_is_awaited_while_that_saves_time),
        cmocka_unit_test(a_job_waits_only_for_what_it_asked_for_and_can_get),
        cmocka_unit_test(a_desktop_takes_no_cpu),
        sandboxed_test(a_title_reserves_memory_that_is_not_yet_used),
        cmocka_unit_test(gpus_are_those_that_the_login_may_use),
        sandboxed_test(a_mount_says_where_its_server_has_a_path),
        cmocka_unit_test(only_whole_paths_are_replaced),
        sandboxed_test(a_growing_dir_is_told_from_an_old_copy),
        sandboxed_test(a_listing_that_was_cut_short_is_compared_as_far_as_it_goes),
        cmocka_unit_test(the_same_dir_comes_first_and_the_original_wins_a_tie),
        cmocka_unit_test(a_dir_is_the_same_on_its_disk_and_through_a_mount),
        cmocka_unit_test(not_all_memory_can_ever_be_free),
        cmocka_unit_test(short_processes_are_load_unless_they_are_logins),
        cmocka_unit_test(paths_are_replaced_only_if_every_word_keeps_its_meaning),
        sandboxed_test(a_mounts_known_disk_may_differ_by_what_has_changed_lately),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
