#!/usr/bin/env bats
# The causes in the CPUs, and jobs that have none.

load ../support/helpers
load ../support/cgroup
load why
load ../support/quiet

make_data() {
    noise $((8 * MIB)) data
}

@test "a cgroup's quota: cpu-quota" {
    require root
    with_cpu_quota 25 watch "${PLANT[@]}" compute 0.4
    assert_cause cpu-quota
    assert_report '.findings[0].evidence | test("0.25 CPUs")'
}

@test "also if the job alone is put under it, with more workers than CPUs" {
    require root
    make_cpu_group 30
    watch sh -c 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$GROUP" "${PLANT[@]}" workers 4 0.12
    await rmdir "$GROUP"
    assert_cause cpu-quota
}

@test "four workers pinned to one CPU: oversubscribed" {
    watch taskset -c "$(first_cpu)" "${PLANT[@]}" workers 4 0.25
    assert_cause oversubscribed
    assert_report '.findings[0].evidence | test("on 1 of")'
}

@test "another's load on its CPU: cpu-contention" {
    start taskset -c "$(first_cpu)" "${PLANT[@]}" compute 30
    watch taskset -c "$(first_cpu)" "${PLANT[@]}" compute 0.6
    assert_cause cpu-contention
}

@test "a job that computes is healthy" {
    watch "${PLANT[@]}" compute 1
    assert_healthy
    assert_report '.parts.computing > .elapsed_seconds / 2'
}

@test "so is one that sleeps" {
    watch sleep 0.6
    assert_healthy
    assert_report '.parts.other_waits > .elapsed_seconds / 2'
}

@test "or waits on a pipe, or on a FIFO in the shared storage" {
    mount_storage
    watch sh -c 'sleep 0.6 | cat'
    assert_healthy
    mkfifo "$BACKING/fifo"
    watch sh -c '(sleep 0.6; exec >"$0"; sleep 0.6) & cat "$0"' "$MNT/fifo"
    assert_healthy
}

@test "or makes many cached reads of the shared storage" {
    mount_storage
    cat "$MNT/data" >/dev/null
    watch "${PLANT[@]}" stream "$MNT/data" 400
    assert_healthy
    assert "$(jq .calls.read_small.count record.json)" -gt 200000
}

@test "or is stopped for a while" {
    watch sh -c '(sleep 0.6; kill -CONT $$) & kill -STOP $$'
    assert_healthy
}

@test "or is suspended along with hither, which is no computing" {
    start setsid "$HITHER" why --record record.json -- sh -c 'touch started; exec "$@"' \
        sh "${PLANT[@]}" compute 0.6
    await test -e started
    kill -STOP -- "-$JOB"
    sleep 1
    kill -CONT -- "-$JOB"
    finish_job 0
    show record.json
    assert_report '.parts.other_waits > 0.8 or .elapsed_seconds < 1'
}

@test "one that is still stopped is told so" {
    start sleep 60
    kill -STOP "$JOB"
    show --pid "$JOB" --for 0.3s
    kill -CONT "$JOB"
    assert_report '.verdict | test("is stopped")'
}

@test "a job that runs many short programs is healthy" {
    watch sh -c 'for i in $(seq 600); do /bin/true; done'
    assert_healthy
    assert_report '.parts.computing > .elapsed_seconds / 3'
}
