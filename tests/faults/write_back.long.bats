#!/usr/bin/env bats
# As the last test of write_back.bats, at every call.

load ../support/helpers
load ../support/write_back
load faults
load write_back

# sweep_every_call WHOSE HOW
sweep_every_call() {
    require_sabotage
    use_dir rtt_us=100,cache_s=0
    sweep_spool "$1" "$2" 1
}

@test "hither is killed before any call on the spool" {
    sweep_every_call hither kill
}

@test "any of its calls on the spool finds the disk full" {
    sweep_every_call hither "$(errno ENOSPC)"
}

@test "any of the job's calls on the spool finds the disk full" {
    sweep_every_call job "$(errno ENOSPC)"
}
