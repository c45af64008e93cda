#include "util/units.h"

#include "sandbox.h"

#include <errno.h>
#include <math.h>
#include <time.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define SECOND UINT64_C(1000000)

struct example {
    const char *text;
    uint64_t value;
};

static void sizes_are_read_as_people_type_them(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"0", 0},
        {"4096", 4096},
        {"010", 10},
        {" 12 B ", 12},
        {"1k", 1024},
        {"1kb", 1000},
        {"1Ki", 1024},
        {"0.3KB", 300},
        {".5M", 524288},
        {"500G", UINT64_C(500) << 30U},
        {"200gib", UINT64_C(200) << 30U},
        {"1.5 TB", UINT64_C(1500000000000)},
        {"9007199254740993", UINT64_C(9007199254740993)},
    };
    for (size_t i = 0; i < COUNT(examples); i++) {
        uint64_t bytes = 1;
        assert_int_equal(parse_size(examples[i].text, &bytes), 0);
        assert_int_equal(bytes, examples[i].value);
    }
}

static void other_sizes_are_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {"",      "G",    ".",   "-1",   "+1",
                                        "1e9",   "0x10", "inf", "1,5G", "1.2.3",
                                        "1 000", "5X",   "5GG", "50%",  "5gigabytes"};
    uint64_t bytes = 7;
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_int_equal(parse_size(texts[i], &bytes), -EINVAL);
    assert_int_equal(parse_size("18446744073709551615", &bytes), -ERANGE);
    assert_int_equal(parse_size("99999999P", &bytes), -ERANGE);
    assert_int_equal(bytes, 7);
}

static void a_rate_is_a_size_and_perhaps_a_second(void **state)
{
    (void)state;
    uint64_t bytes = 0;
    assert_int_equal(parse_rate("50 MB/s", &bytes), 0);
    assert_int_equal(bytes, 50000000);
    assert_int_equal(parse_rate("2M", &bytes), 0);
    assert_int_equal(bytes, 2097152);
    assert_int_equal(parse_rate("100Mb/s", &bytes), -EINVAL);
    assert_int_equal(parse_rate("1 Gb", &bytes), -EINVAL);
    assert_int_equal(parse_rate("1G/h", &bytes), -EINVAL);
    assert_int_equal(parse_size("1G/s", &bytes), -EINVAL);
}

static void times_are_read_as_people_type_them(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"0", 0},
        {"2.5", 2500000},
        {"250ms", 250000},
        {"90S", 90 * SECOND},
        {"10m", 600 * SECOND},
        {"1h30m", 5400 * SECOND},
        {"3 min 20 s", 200 * SECOND},
        {"2 days", 172800 * SECOND},
        {"90:00", 5400 * SECOND},
        {"1:30:00", 5400 * SECOND},
        {"1 week", 604800 * SECOND},
        {"2-12", 216000 * SECOND},
        {"2-12:30", 217800 * SECOND},
        {"2-00:00:05", 172805 * SECOND},
    };
    for (size_t i = 0; i < COUNT(examples); i++) {
        uint64_t microseconds = 1;
        assert_int_equal(parse_duration(examples[i].text, &microseconds), 0);
        assert_int_equal(microseconds, examples[i].value);
    }
}

static void other_times_are_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {"",     "soon",    "-5",  "5x", "1h30", "1:",    ":30",
                                        "1:75", "1:2:3:4", "1 2", "1-", "1-24", "1-2-3", "1-2:60"};
    uint64_t microseconds = 0;
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_int_equal(parse_duration(texts[i], &microseconds), -EINVAL);
    assert_int_equal(parse_duration("99999999999d", &microseconds), -ERANGE);
}

static void sizes_are_shown_in_three_digits(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"0 B", 0},         {"999 B", 999},      {"1.0 kB", 1000},      {"10 kB", 9960},
        {"1.0 MB", 999600}, {"3.4 MB", 3400000}, {"629 MB", 629145600}, {"18 EB", UINT64_MAX},
    };
    for (size_t i = 0; i < COUNT(examples); i++)
        assert_string_equal(format_size(examples[i].value).text, examples[i].text);
}

static void times_are_shown_in_fitting_units(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"0 ms", 0},
        {"4 ms", 4200},
        {"0.35 s", 350000},
        {"1.0 s", 999000},
        {"12 s", 12 * SECOND},
        {"1 min", 59600000},
        {"3 min 20 s", 200 * SECOND},
        {"2 h", 7199 * SECOND},
        {"2 h 5 min", 7500 * SECOND},
        {"5124095576 h 2 min", UINT64_MAX},
    };
    for (size_t i = 0; i < COUNT(examples); i++)
        assert_string_equal(format_duration(examples[i].value).text, examples[i].text);
}

static void any_number_of_seconds_can_be_shown(void **state)
{
    (void)state;
    assert_string_equal(format_seconds(0.35).text, "0.35 s");
    assert_string_equal(format_seconds(200).text, "3 min 20 s");
    assert_string_equal(format_seconds(-1).text, "0 ms");
    assert_string_equal(format_seconds(NAN).text, "0 ms");
    assert_string_equal(format_seconds(INFINITY).text, format_seconds(1e12).text);
}

static void latencies_have_a_finer_grain(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"0 us", 0},      {"80 us", 80},     {"0.1 ms", 100},       {"2.1 ms", 2140},
        {"99 ms", 99499}, {"0.10 s", 99600}, {"12 s", 12 * SECOND},
    };
    for (size_t i = 0; i < COUNT(examples); i++)
        assert_string_equal(format_latency((double)examples[i].value / 1e6).text, examples[i].text);
}

static void counts_are_grouped_in_threes(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"0", 0},
        {"999", 999},
        {"1,000", 1000},
        {"123,456", 123456},
        {"18,446,744,073,709,551,615", UINT64_MAX},
    };
    for (size_t i = 0; i < COUNT(examples); i++)
        assert_string_equal(format_count(examples[i].value).text, examples[i].text);
}

static void a_moment_is_shown_by_its_distance(void **state)
{
    (void)state;
    double now = (double)time(NULL);
    assert_string_equal(format_time_from_now(0).text, "-");
    assert_string_equal(format_time_from_now(usec_from_seconds(now - 90.0 * 60)).text, "90 min");
    assert_string_equal(format_time_from_now(usec_from_seconds(now + 5.0 * 3600)).text, "5 h");
    assert_string_equal(format_time_from_now(usec_from_seconds(now - 3.0 * 86400)).text, "3 d");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_as_people_type_them),
        cmocka_unit_test(other_sizes_are_refused),
        cmocka_unit_test(times_are_read_as_people_type_them),
        cmocka_unit_test(a_rate_is_a_size_and_perhaps_a_second),
        cmocka_unit_test(other_times_are_refused),
        cmocka_unit_test(sizes_are_shown_in_three_digits),
        cmocka_unit_test(times_are_shown_in_fitting_units),
        cmocka_unit_test(any_number_of_seconds_can_be_shown),
        cmocka_unit_test(latencies_have_a_finer_grain),
        cmocka_unit_test(counts_are_grouped_in_threes),
        cmocka_unit_test(a_moment_is_shown_by_its_distance),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
