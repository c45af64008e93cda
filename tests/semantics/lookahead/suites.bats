#!/usr/bin/env bats
# Parts of the other suites hold with a scout at every chance and a cache that is too small.
# suites.long.bats has the rest.

load ../../support/helpers
load ../differential/compare
load lookahead
load suites

@test "random programs agree" {
    require_slowfs
    assert_agreement_with_scouts --storage slowfs --cache cold --seed 4001 --count 15
    assert_descriptors_reused
}

@test "the traps of a process's life are avoided" {
    with_scouts_and_no_room traps/life.bats
}
