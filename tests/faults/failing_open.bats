#!/usr/bin/env bats
# Once the job has started, no trouble of hither's stops it.

load ../support/helpers

make_data() {
    noise $((4 * MIB)) {a,b}/data
}

# Leaves a job paused with one file cached and open, and another yet to be read.
start_and_pause() {
    mount_storage
    start_script 'cat "$MNT/a/data"
                  await is_cached a/data
                  exec 7<"$MNT/a/data"
                  pause
                  cat - "$MNT"/{a,b}/data <&7'
    await_pause
}

resume_and_check() {
    resume
    finish_job 0
    assert_same_bytes "$OUT" "$BACKING"/{a,a,a,b}/data
}

signal_helper() {
    local helper
    helper=$(pgrep -P "$JOB" -x hither-helper)
    kill "-$1" "$helper"
}

@test "the cache is deleted" {
    start_and_pause
    rm -rf "$HITHER_CACHE"
    resume_and_check
}

@test "the copies are deleted" {
    start_and_pause
    copies | xargs rm -f
    resume_and_check
}

@test "the helper is killed" {
    start_and_pause
    signal_helper KILL
    resume_and_check
}

@test "the cache is usable again after a helper was killed" {
    start_and_pause
    signal_helper KILL
    resume_and_check
    warm b/data
    remount_storage
    job -- cat "$MNT"/{a,b}/data
    assert_same_bytes "$OUT" "$BACKING"/{a,b}/data
    assert_served_from_cache
}

@test "the state directory cannot be written" {
    start_and_pause
    rm -rf "$HITHER_STATE"
    touch "$HITHER_STATE"
    resume_and_check
}

@test "the library finds no helper, as on another node" {
    mount_storage
    LD_PRELOAD=$BUILD_DIR/lib/libhither.so cat "$MNT/a/data" >"$OUT" 2>"$ERR"
    assert_same_bytes "$OUT" "$BACKING/a/data"
    assert ! -s "$ERR"
}
