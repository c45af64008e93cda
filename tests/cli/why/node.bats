#!/usr/bin/env bats
# The causes in the CPUs, and jobs that have none.

load ../../support/helpers
load ../../support/cgroup
load ../../support/samples
load why

make_data() {
    noise $((8 * MIB)) data
}

@test "a cgroup's quota: cpu-quota" {
    require root
    with_cpu_quota 25 watch "${PLANT[@]}" compute 0.4
    assert_record '.cpu.quota == 0.25 and .seconds.cpu_wait > 0 and .elapsed > 1'
    show_sample quota
    assert_cause cpu-quota
    assert_report '.findings[0].evidence | test("0.25 CPUs")'
}

@test "the quota is also found if the job alone is put under it, with more workers than CPUs" {
    require root
    make_cpu_group 30
    watch sh -c 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$GROUP" "${PLANT[@]}" workers 4 0.12
    # On a crowded machine the job may never get as much as its quota.
    local periods
    periods=$(sed -n 's/^nr_throttled //p' "$GROUP/cpu.stat")
    await rmdir "$GROUP"
    assert_record ".cpu | .quota == 0.3 and (.throttled > 0 or $periods < 8)"
    show_sample quota-of-the-job
    assert_cause cpu-quota
}

@test "four workers pinned to one CPU: oversubscribed" {
    watch taskset -c "$(first_cpu)" "${PLANT[@]}" workers 4 0.25
    assert_record '.work.processes >= 5 and (.cpu | .allowed == 1 and .runnable > 1 and .crowded > 0)'
    show_sample pinned-workers
    assert_cause oversubscribed
    assert_report '.findings[0].evidence | test("on 1 of")'
}

@test "another's load on its CPU: cpu-contention" {
    start taskset -c "$(first_cpu)" "${PLANT[@]}" forever compute 1
    watch taskset -c "$(first_cpu)" "${PLANT[@]}" compute 0.6
    assert_record '.seconds.cpu_wait > 0 and .cpu.used > 0'
    show_sample other-load
    assert_cause cpu-contention
}

@test "a job that computes is healthy" {
    watch "${PLANT[@]}" compute 1
    assert_record '.cpu.user + .cpu.system >= 1 and .seconds.compute > 0'
    show_sample computing
    assert_healthy
    assert_report '.parts.computing > .elapsed_seconds / 2'
}

@test "a job that sleeps is healthy" {
    watch sleep 0.6
    assert_record '.elapsed >= 0.6 and .seconds.other > 0'
    show_sample sleeping
    assert_healthy
    assert_report '.parts.other_waits > .elapsed_seconds / 2'
}

@test "a job that waits on a pipe, or on a FIFO in the shared storage, is healthy" {
    mount_storage
    watch sh -c 'sleep 0.6 | cat'
    show_sample pipe
    assert_healthy
    mkfifo "$BACKING/fifo"
    watch sh -c '(sleep 0.6; exec >"$0"; sleep 0.6) & cat "$0"' "$MNT/fifo"
    show_sample fifo
    assert_healthy
}

# assert_idle_in REGEX: once $JOB has come to rest there, it needs no CPU, so no load can matter.
assert_idle_in() {
    await waits_in "$1"
    attach 0.3s
    assert_record '.seconds | keys == ["other"]'
    assert_healthy
}

@test "a sleep, and the open and the read of such a FIFO, are never taken for waits for storage" {
    mount_storage
    start sleep 600
    assert_idle_in 'nanosleep'
    kill "$JOB"
    mkfifo "$BACKING/idle"
    start cat "$MNT/idle"
    assert_idle_in 'wait_for_partner|fifo_open'
    local writer
    exec {writer}>"$MNT/idle"
    assert_idle_in 'pipe_read|pipe_wait'
    exec {writer}>&-
}

@test "a job that makes many cached reads of the shared storage is healthy" {
    mount_storage
    cat "$MNT/data" >/dev/null
    watch "${PLANT[@]}" stream "$MNT/data" 400
    assert_record '.calls.read_small.count > 200000'
    show_sample cached-reads
    assert_healthy
}

@test "a job that is stopped for a while is healthy" {
    watch sh -c '(until grep -q "^State:.T" /proc/$$/status; do sleep 0.05; done
                  sleep 0.6; kill -CONT $$) & kill -STOP $$'
    assert_record '.stopped == false and .seconds.other > 0'
    show_sample stopped-a-while
    assert_healthy
}

@test "being suspended along with hither is no computing" {
    start setsid "$HITHER" why --record record.json -- sh -c 'until [ -e enough ]; do :; done'
    await draft_shows '.elapsed > 0'
    kill -STOP -- "-$JOB"
    await is_stopped
    sleep 1
    kill -CONT -- "-$JOB"
    await draft_shows '.seconds.other > 0.8'
    touch enough
    finish_job 0
}

@test "a job that is still stopped is reported as stopped" {
    start sleep 600
    kill -STOP "$JOB"
    await is_stopped
    attach 0.3s
    kill -CONT "$JOB"
    assert_report '.verdict | test("is stopped")'
}

@test "a job that runs many short programs is healthy" {
    watch sh -c 'for i in $(seq 600); do /bin/true; done'
    assert_record '.work.processes > 1 and .seconds.compute > 0'
    show_sample short-programs
    assert_healthy
    assert_report '.parts.computing > .elapsed_seconds / 3'
}
