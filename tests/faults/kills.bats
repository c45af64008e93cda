#!/usr/bin/env bats
# Whatever is killed, the survivors and the next run get the right bytes, and no room is lost.

load ../support/helpers
load faults
load kills

make_data() {
    make_kill_data
}

@test "the helper is killed at random moments" {
    kill_rounds helper 8
}

@test "hither run is killed at random moments" {
    kill_rounds hither 6
}

@test "a process of the job is killed at random moments" {
    kill_rounds reader 6
}

@test "room that a killed helper had set aside comes back while other runs go on" {
    export HITHER_CACHE_SIZE=16MiB
    mount_storage
    hold_shm
    hang_requests read '/[abc]/data'
    start_script 'for name in a b c; do "$VERIFY" mmap $name/data & done; wait'
    await counter_is faults -ge 3
    kill -KILL "$(pgrep -P "$JOB" -x hither-helper)"
    clear_faults
    finish_job 0
    fill large/data
}
