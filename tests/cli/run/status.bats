#!/usr/bin/env bats
# hither status: the runs that are going on.

load ../../support/helpers

make_data() {
    noise 4000000 data other
}

status_is() {
    "$HITHER" status --json >status.json && jq -e "$1" status.json >/dev/null
}

@test "with no run it says so, and creates nothing" {
    "$HITHER" status >text
    assert_has text '^No run of yours'
    status_is '. == {runs: []}'
    assert ! -e "$HITHER_CACHE"
    assert ! -e "$HITHER_STATE"
}

@test "it shows a live run's command, figures and reasons, and none once that has ended" {
    mount_storage rtt_us=2000
    warm data
    remount_storage
    start_script --skip '*/other' 'cat "$MNT"/{data,other} | wc -c; pause'
    await_pause
    "$HITHER" status --json >status.json
    assert_json status.json ".runs | length == 1 and .[0].pid == $JOB"
    assert_json status.json '.runs[0] | (.command | startswith("bash -eo pipefail")) and
        .read_bytes == 8000000 and .cached_bytes <= 4000000 and .cached_fraction > 0.4 and
        .fetched_bytes == 0 and .waited_seconds >= 0.002 and .read_rate == 0'
    assert_json status.json "any(.runs[0].reasons[]; .reason == \"skipped\" and .path == \"$MNT/other\")"
    "$HITHER" status >text
    assert_has text 'Read: +8(\.0+)? MB, [0-9]+% of it from the cache'
    assert_has text "files that --skip leaves alone.*$MNT/other"
    resume
    finish_job 0
    status_is '.runs == []'
}

@test "it gives the rate of a job that is reading" {
    mount_storage
    start_script 'until [[ -e stop ]]; do cat "$MNT/data" | wc -c; done'
    await status_is '.runs[0].read_rate > 0'
    touch stop
    finish_job 0
}

@test "it shows output that has not been uploaded yet" {
    mount_storage
    mkdir "$BACKING/results"
    hang_requests write '*'
    start_script --output "$MNT/results/out" 'mkdir -p {output}; head -c 5000 /dev/zero >{output}/file; pause'
    await status_is '.runs[0] | .backlog_files == 1 and .backlog_bytes == 5000'
    clear_faults
    await status_is '.runs[0].backlog_bytes == 0'
    await_pause
    resume
    finish_job 0
}

@test "a job whose hither was killed is listed for as long as it lives" {
    start_script 'echo $$ >pid; pause'
    await_pause
    await status_is '.runs | length == 1 and .[0].helper_alive and (.[0].killed | not)'
    kill -KILL "$JOB"
    finish_job 137
    status_is ".runs[0] | .pid == $(<pid) and .killed and (.helper_alive | not)"
    assert_has <("$HITHER" status) "Helper: +gone.*'hither run' was killed"
    resume
    await status_is '.runs == []'
}

@test "it says when the helper is dead" {
    start_script pause
    await_pause
    kill -KILL "$(await pgrep -P "$JOB" -x hither-helper)"
    await status_is '.runs[0] | .helper_alive == false and .killed == false'
    assert_has <("$HITHER" status) 'Helper: +dead or stalled'
    resume
    finish_job 0
}

@test "it shows a shell that uses hither env, whose decisions go to its debug log" {
    mount_storage
    bash -ec 'eval "$("$HITHER" env --debug-log log)"
              cat "$MNT/data" >/dev/null
              "$HITHER" status --json >status.json
              await grep -q " read .*/data$" log' 3>&-
    assert_json status.json '.runs | length == 1 and .[0].read_bytes == 4000000'
    await status_is '.runs == []'
}
