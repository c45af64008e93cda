#!/usr/bin/env bats
# Changes to a cached file: from outside they show within --recheck, the job's own at once.

load ../../support/helpers

make_data() {
    noise $((2 * MIB)) {zero,second,never,next-run,own,new,awaited,steady}/data
}

# change_under_job NAME WAIT [OPTIONS]: another node overwrites the file while the job has it
# cached. WAIT seconds later, the job reads it to $OUT.
change_under_job() {
    export NAME=$1/data
    mount_storage
    start_script "${@:3}" 'cat "$MNT/$NAME" >/dev/null
                           await is_cached "$NAME"
                           cat "$MNT/$NAME" >/dev/null
                           pause
                           cat "$MNT/$NAME"'
    await_pause
    overwrite "$NAME"
    sleep "$2"
    resume
    finish_job 0
}

# Opens a cached file 100 times, and leaves in $OUT the number of requests that this took.
count_requests_of_reopening() {
    mount_storage
    warm steady/data
    job_script "$@" 'requests() { echo $(($(counter open) + $(counter lookup))); }
                     cat "$MNT/steady/data" >/dev/null
                     before=$(requests)
                     head -q -c 1 $(printf "mnt/steady/data %.0s" {1..100}) >/dev/null
                     echo $(($(requests) - before))'
}

@test "--recheck 0 shows a change at the next open" {
    change_under_job zero 0 --recheck 0
    assert_same_bytes "$OUT" "$BACKING/zero/data"
}

@test "--recheck 0 asks the storage at every open, but still reads the copy" {
    count_requests_of_reopening --recheck 0
    assert "$(<"$OUT")" -ge 100
    remount_storage
    job --recheck 0 -- cat "$MNT"/{steady,steady}/data
    assert_same_bytes "$OUT" "$BACKING"/{steady,steady}/data
    assert_served_from_cache
}

@test "--recheck 1s shows a change after a second" {
    change_under_job second 1.1 --recheck 1s
    assert_same_bytes "$OUT" "$BACKING/second/data"
}

@test "--recheck 1s does not ask at every open" {
    count_requests_of_reopening --recheck 1s
    assert "$(<"$OUT")" -lt 30
}

@test "by default, the storage is not asked at every open" {
    count_requests_of_reopening
    assert "$(<"$OUT")" -lt 30
}

@test "--recheck never takes the user's word that nothing changes" {
    cp "$BACKING/never/data" frozen
    change_under_job never 1.5 --recheck never
    assert_same_bytes "$OUT" frozen
}

@test "a new run checks, even with --recheck never" {
    mount_storage
    HITHER_RECHECK=never warm next-run/data
    overwrite next-run/data
    job --recheck never -- cat "$MNT/next-run/data"
    assert_same_bytes "$OUT" "$BACKING/next-run/data"
}

@test "the job's own change shows at once, even with --recheck never" {
    mount_storage
    warm own/data
    cp "$BACKING/own/data" before
    job_script --recheck never 'cd "$MNT/own"; cat data; echo more >>data; cat data'
    assert_same_bytes "$OUT" before before <(echo more)
}

@test "another node's new file shows at once, even with --recheck never" {
    mount_storage
    start_script --recheck never 'cat "$MNT"/new/* >/dev/null; await is_cached new/data
                                  pause
                                  cat "$MNT"/new/*'
    await_pause
    noise 100 "$BACKING/new/later"
    resume
    finish_job 0
    assert_same_bytes "$OUT" "$BACKING"/new/{data,later}
}

@test "so it does where the job has listed the folder and looked for the name many times" {
    mount_storage cache_s=0
    start_script --recheck never 'cd "$MNT/awaited"
                                  for _ in {1..20}; do
                                      ls; stat -c %y .; [[ ! -e later ]]
                                  done >/dev/null
                                  cat data >/dev/null; await is_cached awaited/data
                                  pause
                                  [[ -e later ]]; ls; stat -c %y .'
    await_pause
    noise 100 "$BACKING/awaited/later"
    resume
    finish_job 0
    assert_same_bytes "$OUT" <(cd "$BACKING/awaited" && ls && stat -c %y .)
}
