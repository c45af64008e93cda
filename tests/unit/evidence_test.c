/* What `why` makes of an NFS mount's counters, and of sampled instructions. */
#include "reports.h"
#include "why/sample_profile.h"

#include <math.h>

static struct record record;
static struct report report;

static const char mountstats[] =
    "device proc mounted on /proc with fstype proc\n"
    "device a:/old mounted on /my\\040lab with fstype nfs statvers=1.1\n"
    "\tper-op statistics\n"
    "\t     GETATTR: 999 999 0 1 1 1 1 1\n"
    "\n"
    "device a:/new mounted on /my\\040lab with fstype nfs4 statvers=1.1\n"
    "\topts:\trw,vers=4.2\n"
    "\tbytes:\t1 2 3 4 5 6 7 8\n"
    "\tRPC iostats version: 1.1  p/v: 100003/4 (nfs)\n"
    "\tper-op statistics\n"
    "\t        READ: 10 13 3 1000 2000 6000 50 6060 0\n"
    "\t     READDIR: 5 5 0 1000 2000 1 20 22 0\n"
    "\t     GETATTR: 100 100 0 1000 2000 9 200 215 2\n"
    "\n"
    "device a:/other mounted on /other with fstype nfs4 statvers=1.1\n"
    "\tper-op statistics\n"
    "\t     GETATTR: 7 7 0 1 1 1 1 1 0\n";

static bool parse(const char *point, struct nfs_stats *out)
{
    FILE *file = fmemopen((void *)mountstats, strlen(mountstats), "r");
    bool found = nfs_stats_parse(file, point, out);
    fclose(file);
    return found;
}

static void the_counters_are_those_of_the_topmost_mount(void **state)
{
    (void)state;
    struct nfs_stats stats;
    assert_false(parse("/proc", &stats));
    assert_true(parse("/my lab", &stats));
    assert_int_equal(stats.small.requests, 105);
    assert_int_equal(stats.small.resent, 0);
    assert_int_equal(lround(stats.small.server * 1000), 220);
    assert_int_equal(lround(stats.small.queue * 1000), 10);
    assert_int_equal(stats.data.requests, 10);
    assert_int_equal(stats.data.resent, 3);
    assert_int_equal(lround(stats.data.queue), 6);
}

/* 2000 opens take 30 s, though a few take only a millisecond. Each is three requests. */
static const struct finding *judge(double server, double queue, double best, uint64_t resent)
{
    sample_record(&record);
    memset(record.calls, 0, sizeof record.calls);
    record.seconds[ACT_READ_RANDOM] = 0;
    record.seconds[ACT_OPEN] = record.thread_seconds[ACT_OPEN] = 30;
    add_slow_calls(&record.calls[ACT_OPEN], 1950, 15000);
    add_slow_calls(&record.calls[ACT_OPEN], 50, 1000);
    record.nfs_count = server > 0;
    struct nfs_times times = {6000, resent, 6000 * queue, 6000 * server};
    record.nfs[0] = (struct nfs_mount){"/lab", times, times, resent ? times.queue : 0, best};
    report_on_run(&record, &report);
    assert_prints_soundly(&report);
    return report.findings;
}

static void a_server_that_answers_as_fast_as_ever_is_not_overloaded(void **state)
{
    (void)state;
    assert_string_equal(judge(0, 0, 0, 0)->cause, "storage-saturated");
    const struct finding *finding = judge(0.0049, 0.0001, 0.0045, 0);
    assert_string_equal(finding->cause, "slow-opens");
    assert_contains(finding->evidence,
                    "6,000 NFS requests from this node. Each spent 4.9 ms at the");
    assert_contains(finding->evidence, "None were sent again.");
    assert_string_equal(judge(0.0049, 0.0001, 0.0003, 0)->cause, "storage-saturated");
}

static void the_clients_queue_and_retransmissions_are_told_from_the_server(void **state)
{
    (void)state;
    assert_string_equal(judge(0.0005, 0.0045, 0.0005, 0)->cause, "client-queue");
    const struct finding *finding = judge(0.0005, 0.0045, 0.0005, 12);
    assert_string_equal(finding->cause, "retransmissions");
    assert_contains(finding->evidence, "12 requests were sent again");
    assert_in_range(lround(finding->seconds), 26, 28);
}

#define CODE(...) ((const unsigned char[INSTRUCTION_BYTES]){__VA_ARGS__})

static void instructions_are_told_apart_by_their_width(void **state)
{
    (void)state;
    /* mulsd, addpd with REX, mulps, movapd, add */
    assert_int_equal(instruction_of_x86(CODE(0xf2, 0x0f, 0x59, 0xc1)), INSTRUCTION_SCALAR);
    assert_int_equal(instruction_of_x86(CODE(0x66, 0x45, 0x0f, 0x58, 0xc1)), INSTRUCTION_NARROW);
    assert_int_equal(instruction_of_x86(CODE(0x0f, 0x59, 0xc1)), INSTRUCTION_NARROW);
    assert_int_equal(instruction_of_x86(CODE(0x66, 0x0f, 0x28, 0xc1)), INSTRUCTION_OTHER);
    assert_int_equal(instruction_of_x86(CODE(0x48, 0x01, 0xd8)), INSTRUCTION_OTHER);
    /* vmulsd, vmulpd on ymm, vfmadd231pd on ymm and on zmm */
    assert_int_equal(instruction_of_x86(CODE(0xc5, 0xfb, 0x59, 0xc1)), INSTRUCTION_SCALAR);
    assert_int_equal(instruction_of_x86(CODE(0xc5, 0xfd, 0x59, 0xc1)), INSTRUCTION_WIDE);
    assert_int_equal(instruction_of_x86(CODE(0xc4, 0xe2, 0xf5, 0xb8, 0xc2)), INSTRUCTION_WIDE);
    assert_int_equal(instruction_of_x86(CODE(0x62, 0xf2, 0xf5, 0x48, 0xb8)), INSTRUCTION_WIDE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_counters_are_those_of_the_topmost_mount),
        cmocka_unit_test(a_server_that_answers_as_fast_as_ever_is_not_overloaded),
        cmocka_unit_test(the_clients_queue_and_retransmissions_are_told_from_the_server),
        cmocka_unit_test(instructions_are_told_apart_by_their_width),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
