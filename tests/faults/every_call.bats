#!/usr/bin/env bats
# Each system call on the cache fails in its turn. faults.long.bats has more kinds of failure.

load ../support/helpers
load faults
load sweep

make_data() {
    make_sweep_data
}

@test "one call of the command or its helper fails, for a sample of them" {
    make_used_cache
    STRIDE=7 sweep hither "$(errno EIO)" mmap {whole,partial,tiny,new}/data
}

# A map comes first, since it waits for the helper to find the copy, and one after a flock does not.
@test "any one call on a copy in the job fails" {
    make_used_cache
    sweep job "$(errno EIO)" "mmap,$ALL_WAYS" short/data
}

@test "from any call on, all calls on a copy in the job fail" {
    make_used_cache
    sweep job "$(errno EIO)+" "mmap,$ALL_WAYS" short/data
}
