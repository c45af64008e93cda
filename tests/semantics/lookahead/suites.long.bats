#!/usr/bin/env bats
# As suites.bats, with more random programs, all traps and the real programs.

load ../../support/helpers
load ../differential/compare
load lookahead
load suites

SEED=${DIFFERENTIAL_SEED:-20000}
COUNT=${DIFFERENTIAL_COUNT:-150}
TRAP_FILES=(traps/{calls,changes,databases,forks,life,lookalikes,maps,programs}.bats)

@test "many programs agree on a local directory that is taken for remote" {
    assert_agreement_with_scouts --seed "$SEED" --count "$COUNT"
    assert_descriptors_reused
}

@test "many programs agree on slow storage" {
    require_slowfs
    assert_agreement_with_scouts --storage slowfs --seed $((SEED + COUNT)) --count "$COUNT"
    assert_descriptors_reused
}

@test "many programs agree when another node changes their files and notifies them" {
    assert_agreement_with_scouts --notified --seed $((SEED + 2 * COUNT)) --count "$COUNT"
}

@test "the traps are avoided" {
    with_scouts "${TRAP_FILES[@]}" traps/storage.bats
}

@test "the traps are avoided with no room" {
    with_scouts_and_no_room "${TRAP_FILES[@]}"
    assert_descriptors_reused
}

@test "real programs give the same results" {
    with_scouts tools/{datasets,trees}.bats
}

@test "real programs give the same results with no room" {
    with_scouts_and_no_room tools/{datasets,trees}.bats
    assert_descriptors_reused
}
