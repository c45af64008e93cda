/* The project's own parsers, on sound inputs that are damaged at random. Each must take the input
 * or say what is wrong. FUZZ_ROUNDS and FUZZ_SEED make this long; it is meant for the sanitizers.
 */
#include "cluster/hostlist.h"
#include "cluster/sbatch.h"
#include "node/mounts.h"
#include "probe/measure.h"
#include "probe/requirement.h"
#include "sandbox.h"
#include "settings/sources.h"
#include "stage/lists.h"
#include "util/text.h"
#include "util/units.h"

enum { ROOM = 1024 };

static uint64_t seed = 1;
static unsigned long rounds = 1500;

static size_t below(size_t limit)
{
    return (size_t)(probe_random(&seed) % limit);
}

/* Changes, inserts or drops a few bytes. Returns the new length. */
static size_t damage(char text[static ROOM])
{
    static const char marks[] = "\0\n\r\t \"'#;:=[]-,@~$/\\{}.019\xef\xff\x1b";
    size_t length = strlen(text);
    for (size_t steps = 1 + below(3); steps--;) {
        size_t at = below(length + 1);
        size_t count = below(4);
        if (below(2) && at + count <= length) {
            memmove(text + at, text + at + count, length - at - count + 1);
            length -= count;
        } else {
            memmove(text + at + 1, text + at, ++length - at);
            text[at] = (char)(below(4) ? marks[below(sizeof marks - 1)] : (int)below(128));
        }
    }
    return length;
}

/* `parse` gets the text, which the file "input" also has, and returns whether it took it. */
static void fuzz(const char *sound, bool (*parse)(const char *text))
{
    unsigned long taken = 0;
    for (unsigned long round = 0; round < rounds; round++) {
        char text[ROOM];
        snprintf(text, sizeof text, "%s", sound);
        size_t length = damage(text);
        (void)unlink("input");
        FILE *file = fopen("input", "we");
        assert_int_equal(fwrite(text, 1, length, file), length);
        assert_int_equal(fclose(file), 0);
        taken += parse(text);
    }
    assert_in_range(taken, rounds / 50, rounds);
}

static bool parse_config(const char *text)
{
    struct settings settings = {0};
    struct error error = {""};
    (void)text;
    bool fine =
        config_read(&(struct draft){.settings = &settings}, "input", "gpu01", 1, &error) == 0;
    settings_free(&settings);
    assert_true(fine ? !*error.text : starts_with(error.text, "input:"));
    assert_null(strpbrk(show(error.text).text, "\n\r\x1b"));
    return fine;
}

/* What is taken is harmless, and comes back the same from its short form. */
static bool parse_hosts(const char *text)
{
    struct string_list names = {0};
    struct string_list again = {0};
    struct error error;
    (void)text;
    bool fine = hostfile_read("input", &names, &error) == 0;
    char *list = fine ? hostlist_compress(&names) : NULL;
    assert_true(fine ? hostlist_expand(list, &again, &error) == 0 : !strpbrk(error.text, "\n\x1b"));
    assert_int_equal(again.count, fine ? names.count : 0);
    for (size_t i = 0; i < again.count; i++) {
        assert_string_equal(again.items[i], names.items[i]);
        assert_true(*names.items[i] != '-' && !strpbrk(names.items[i], " /$;'\"\n"));
    }
    free(list);
    string_list_clear(&names);
    string_list_clear(&again);
    return fine;
}

static bool parse_list(const char *text)
{
    struct string_list paths = {0};
    struct error error = {""};
    FILE *file = fopen("input", "re");
    (void)text;
    bool fine = list_parse(file, sandbox, &paths, &error) == 0;
    assert_true(fine || *error.text);
    assert_false(string_list_has(&paths, ""));
    assert_int_equal(fclose(file), 0);
    string_list_clear(&paths);
    return fine;
}

static bool parse_cs_header(const char *text)
{
    size_t length = strlen(text);
    write_file("input", "\x93NUMPY%c%c%c%c%s%s", 1, 0, (int)(length % 256), (int)(length / 256),
               text, "1234>a/b....1234>c/d....");
    return parse_list(text);
}

static bool parse_quantity(const char *text)
{
    int (*const parsers[])(const char *, uint64_t *) = {parse_size, parse_rate, parse_duration};
    bool fine = false;
    for (size_t i = 0; i < sizeof parsers / sizeof *parsers; i++) {
        uint64_t value = UINT64_MAX;
        int error = parsers[i](text, &value);
        assert_true(error ? value == UINT64_MAX : value <= INT64_MAX);
        fine |= !error;
    }
    return fine;
}

static bool parse_demand(const char *text)
{
    struct requirement requirement;
    char key[RESULT_NAME];
    bool fine = requirement_parse(text, &requirement, key) == 0;
    assert_true(!fine || requirement.local ||
                (requirement.figure < FIG_NODE_END && requirement.bound >= 0));
    return fine;
}

static bool parse_mounts(const char *text)
{
    struct mounts *mounts = NULL;
    (void)text;
    bool fine = mounts_read("input", &mounts) == 0;
    const struct mount *mount = fine ? mounts_find(mounts, "/shared data/a") : NULL;
    assert_true(!mount || starts_with("/shared data/a", mount->point));
    mounts_free(mounts);
    return fine;
}

static bool parse_script(const char *text)
{
    struct batch batch = {0};
    (void)text;
    bool fine =
        batch_read(NULL, (char *[]){(char[]){"input"}, NULL}, &batch, &(struct error){0}) == 0;
    const char *partition = fine ? batch.given.values[SBATCH_PARTITION] : NULL;
    assert_true(!partition || !strchr(partition, '\n'));
    batch_free(&batch);
    return fine;
}

static void files_of_settings(void **state)
{
    (void)state;
    setenv("HOME", "/home/ada", 1);
    fuzz("cache = ~/c # ours\nskip: '*.log'\n[host gpu0[1-4] viz*]\nCache_Size = 1.5 TB\n"
         "state = \"${HOME}/s\"\nhosts = n[1-3],a\nrecheck = 1:30\n",
         parse_config);
    fuzz("# ours\nn[08-11,7] slots=4\n'a.example', r[1-2]n[1-2]:8\n", parse_hosts);
    fuzz("#!/bin/sh\n#SBATCH -p main --time=1:00 # why\n#SBATCH --job-name 'a b'\nsrun a\n",
         parse_script);
}

static void lists_of_paths(void **state)
{
    (void)state;
    setenv("HOME", "/home/ada", 1);
    fuzz("# all\n\"a b\" # first\n~/c\n  /d \n", parse_list);
    fuzz("data_\nloop_\n_rlnMicrographName #1\n_rlnImageName #2\n'm 1' 01@a.mrc:mrcs\nm 2@b\n",
         parse_list);
    fuzz("data_general\n_rlnTomoParticlesFile input\n_rlnMicrographMovieName \"a\a\" b\"\n",
         parse_list);
    fuzz("{'descr': [('n', '<u2', (2,)), ('blob/path', '|S4'), ('map/path', '<U1')], "
         "'fortran_order': False, 'shape': (2,), }\n",
         parse_cs_header);
}

static void values(void **state)
{
    static const char *const quantities[] = {"1.5 TiB", "50MB/s", "1h 30m", "2-12:30:00",
                                             "1:30:00"};
    (void)state;
    for (size_t i = 0; i < sizeof quantities / sizeof *quantities; i++)
        fuzz(quantities[i], parse_quantity);
    fuzz("free_bytes >= 200G", parse_demand);
}

static void tables_of_mounts(void **state)
{
    (void)state;
    fuzz("1 0 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
         "2 1 0:40 /x /shared\\040data rw - nfs4 server:/x rw,vers=4\n",
         parse_mounts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(files_of_settings),
        sandboxed_test(lists_of_paths),
        sandboxed_test(values),
        sandboxed_test(tables_of_mounts),
    };
    const char *given_rounds = getenv("FUZZ_ROUNDS");
    const char *given_seed = getenv("FUZZ_SEED");
    rounds = given_rounds ? strtoul(given_rounds, NULL, 10) : rounds;
    seed = given_seed ? strtoull(given_seed, NULL, 10) : seed;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
