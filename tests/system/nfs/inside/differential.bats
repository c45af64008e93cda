#!/usr/bin/env bats
# As semantics/differential/programs.long.bats, with as many programs as emulation leaves time for.

load ../../../support/helpers
load ../../../semantics/differential/compare

@test "programs agree" {
    assert_agreement --storage nfs --seed 1 --count 24
}

@test "programs agree when the other client changes their files and notifies them" {
    assert_agreement --storage nfs --notified --seed 101 --count 12
}

@test "programs that write agree under --write-back" {
    assert_writers_agree 24 --storage nfs --seed 201 --cache cold
}
