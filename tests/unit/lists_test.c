/* The STAR files of RELION and the .cs files of cryoSPARC, as lists of what to stage. */
#include "listed.h"

#define OPTICS                                                                                     \
    "\n# version 50001\n\ndata_optics\n\nloop_ \n_rlnOpticsGroupName #1 \n_rlnMtfFileName #2 \n"   \
    "opticsGroup1 mtf.star \n \n\n# version 50001\n\n"
#define LOOP "data_\nloop_\n"

static const char *paths_at(const char *name)
{
    return listed_in(name, "project/job");
}

static const char *paths_in(const char *text)
{
    write_file("project/job/list", "%s", text);
    return paths_at("project/job/list");
}

static const char *paths_in_cs(int version, const char *fields, const char *shape, const char *rows,
                               size_t size)
{
    char header[1024];
    int length =
        snprintf(header, sizeof header, "{'descr': %s, 'fortran_order': False, 'shape': %s, }  \n",
                 fields, shape);
    FILE *file = fopen("list.cs", "we");
    fprintf(file, "\x93NUMPY%c%c%c%c", version, 0, length % 256, length / 256);
    if (version > 1)
        fprintf(file, "%c%c", 0, 0);
    fputs(header, file);
    assert_int_equal(fwrite(rows, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return paths_at("list.cs");
}

#define CS(fields, shape, rows) paths_in_cs(1, fields, shape, rows, sizeof(rows) - 1)

static void a_row_gives_what_its_job_reads(void **state)
{
    (void)state;
    assert_string_equal(paths_in("data_general\n\n_rlnTomoSubTomosAre2DStacks 0\n" OPTICS
                                 "data_particles\n\nloop_ \n_rlnMicrographName #1 \n"
                                 "_rlnCtfImage #2 \n_rlnImageName #3 \n_rlnImageOriginalName #4 \n"
                                 "/m /1_ctf /1 /old\n/m \"\" /2 /old # a comment\n"),
                        "/1|/1_ctf|/2|");
    assert_string_equal(paths_in(LOOP "_rlnMicrographName\n_rlnCtfImage\n/m /m.ctf:mrc\n"), "/m|");
    assert_string_equal(paths_in(LOOP "_rlnCtfImage\n/m.ctf:mrc\n"), "/m.ctf|");
    assert_string_equal(paths_in(LOOP "_rlnMicrographName\n_rlnMicrographMovieName\n/m /v\n"),
                        "/v|");
    assert_string_equal(paths_in("data_general\n_rlnMicrographMovieName /v\n"
                                 "_rlnMicrographGainName /g\n\ndata_shift\nloop_\n_rlnX\n1\n"),
                        "/v|/g|");
}

static void values_are_read_as_relion_writes_them(void **state)
{
    (void)state;
    assert_string_equal(paths_in(LOOP "_rlnComment#1\n_rlnImageName#2\n\"\" \"01@/a b\"\n"
                                      "'it's' \"/c\a\" d\"\n_x 2@/e#f.st:mrcs\nx /g:h/i@j:1\n"),
                        "/a b|/c\" d|/e#f.st|/g:h/i@j:1|");
}

static void tomography_leads_to_particles_or_else_to_tilts(void **state)
{
    static const char set[] = "\n# version 50001\n\ndata_\n\n_rlnTomoParticlesFile  job/p.star\n"
                              "_rlnTomoTomogramsFile  job/t.star\n_rlnTomoTrajectoriesFile \"\"\n";
    (void)state;
    write_file("project/job/t.star",
               "data_global\nloop_\n_rlnTomoName\n_rlnTomoTiltSeriesStarFile\n"
               "TS_1 job/1.star\nTS_2 job/2.star\n");
    write_file("project/job/1.star", "data_TS_1\nloop_\n_rlnMicrographMovieName\n"
                                     "_rlnMicrographPreExposure\n_rlnMicrographName\nv1 0 m1\n");
    write_file("project/job/2.star",
               "data_TS_2\nloop_\n_rlnMicrographMovieName\n_rlnMicrographPreExposure\nv2 0\n");
    write_file("project/job/p.star", OPTICS LOOP "_rlnTomoName\n_rlnImageName\nTS_1 1.mrcs\n");
    assert_string_equal(paths_in(set), "project/1.mrcs|");
    write_file("project/job/p.star", OPTICS LOOP "_rlnTomoName\n_rlnCoordinateX\nTS_1 5\n");
    assert_string_equal(paths_in(set), "project/m1|project/v2|");
    write_file("project/job/t.star", "data_global\nloop_\n_rlnTomoName\n_rlnTomoTiltSeriesName\n"
                                     "a.tomostar a.st:mrc\n\ndata_a.tomostar\nloop_\n_rlnX\n1\n");
    assert_string_equal(paths_in(set), "project/a.st|");
    assert_int_equal(unlink("project/job/t.star"), 0);
    assert_string_equal(paths_in(set), "job/t.star, which it names: No such file or directory");
}

static void a_damaged_star_file_is_refused(void **state)
{
    (void)state;
    assert_string_equal(paths_in(LOOP "_rlnImageName\n_rlnX\n/a 1\n/b"),
                        "line 6: the row is cut off");
    assert_contains(paths_in(LOOP "_rlnImageName\n/a b\n"), "line 4: the row has more values");
    assert_string_equal(paths_in(LOOP "_rlnImageName\n\"/a b\n"), "line 4: a quote is not closed");
    assert_string_equal(paths_in("data_\n_rlnImageName"), "line 2: the label has no value");
    assert_contains(paths_in("data_\n_rlnTomoParticlesFile job/list\n"), "names no images");
    assert_contains(paths_in("data_\n_rlnTomoParticlesFile job\n"), "not a regular file");
    write_file("zeros", LOOP "_rlnImageName\n/a\n%c%c", 0, 0);
    assert_string_equal(paths_at("zeros"), "line 5: it is not text");
}

static void a_list_that_names_no_file_is_refused(void **state)
{
    (void)state;
    assert_string_equal(paths_in(""), "the list names no file");
    assert_string_equal(paths_in("\n# none\n  \n"), "the list names no file");
    assert_contains(paths_in(OPTICS LOOP "_rlnImageName\n"), "names no images");
    assert_contains(CS("[('blob/path', '|S2')]", "(0,)", ""), "has no rows");
    assert_contains(CS("[('uid', '<u2')]", "(1,)", "12"), "names no particles");
    assert_contains(CS("'<f4'", "(1,)", "1234"), "names no particles");
}

static void each_list_finds_its_own_project(void **state)
{
    struct string_list paths = {0};
    struct error error;
    (void)state;
    for (int i = 0; i < 200; i++)
        assert_true(string_list_add(&paths, "/earlier"));
    write_file("project/a", "x");
    write_file("project/job/list", "a\n");
    assert_int_equal(list_read("project/job/list", &paths, &error), 0);
    assert_string_equal(paths.items[200], in_sandbox("project/a"));
    string_list_clear(&paths);
}

static void a_cs_file_gives_what_its_job_reads(void **state)
{
    static const char rows[] = "1234m>J1/a"
                               "1234mJ1/b\0"
                               "1234mJ1/a\0";
    (void)state;
    write_file("project/J1/a", "x");
    for (int version = 1; version <= 3; version++)
        assert_string_equal(
            paths_in_cs(version,
                        "[('blob/shape', '<u2', (2,)), "
                        "('location/micrograph_path', '|S1'), ('blob/path', '|S5')]",
                        "(3L,)", rows, sizeof rows - 1),
            "project/J1/a|project/J1/b|");
    assert_string_equal(CS("[('movie_blob/path', '|S2'), ('gain_ref_blob/path', '|S2'), "
                           "('micrograph_blob/path', '|S2')]",
                           "(2,)", "/u/f/m/v/g\0\0"),
                        "/m|/v|/g|");
    assert_string_equal(CS("[('blob/path', '<U3')]", "(1,)", "/\0\0\0\xe9\0\0\0\0\0\0\0"),
                        "/\xc3\xa9|");
}

static void a_cs_file_that_cannot_be_read_says_why(void **state)
{
    (void)state;
    assert_contains(CS("[('blob/path', '|S2')]", "(3,)", "/a/b/"), "cut off after 2 of its 3 rows");
    assert_int_equal(truncate("list.cs", 30), 0);
    assert_contains(paths_at("list.cs"), "cut off in its header");
    assert_contains(CS("[('blob/path', '|S2'", "(1,)", "/a"), "is damaged");
    assert_contains(CS("[('blob/path', '|S99999999999')]", "(1,)", "/a"), "is damaged");
    assert_contains(CS("[('blob/path', '|O')]", "(1,)", "/a"), "pickled");
    assert_contains(CS("[('blob/path', '<U1')]", "(1,)", "\xff\xff\xff\xff"),
                    "row 1: blob/path is not a path");
    assert_contains(paths_in_cs(4, "[]", "(1,)", "", 0), "version 4");
    assert_contains(paths_in("\225CSDAT"), "Dataset.load('old.cs').save('new.cs')");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(a_row_gives_what_its_job_reads),
        sandboxed_test(values_are_read_as_relion_writes_them),
        sandboxed_test(tomography_leads_to_particles_or_else_to_tilts),
        sandboxed_test(a_damaged_star_file_is_refused),
        sandboxed_test(a_list_that_names_no_file_is_refused),
        sandboxed_test(each_list_finds_its_own_project),
        sandboxed_test(a_cs_file_gives_what_its_job_reads),
        sandboxed_test(a_cs_file_that_cannot_be_read_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
