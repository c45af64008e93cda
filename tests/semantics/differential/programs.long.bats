#!/usr/bin/env bats
# As programs.bats, with many more programs. DIFFERENTIAL_SEED is the first seed, and
# DIFFERENTIAL_COUNT the number of programs on a local directory; the other tests get a third as
# many.

load ../../support/helpers
load compare

SEED=${DIFFERENTIAL_SEED:-10000}
COUNT=${DIFFERENTIAL_COUNT:-600}

@test "many programs agree on a local directory that is taken for remote" {
    assert_agreement --seed "$SEED" --count "$COUNT"
}

@test "many programs agree on slow storage" {
    require_slowfs
    assert_agreement --storage slowfs --seed $((SEED + COUNT)) --count $(((COUNT + 2) / 3))
}

@test "many programs agree when another node changes their files and notifies them" {
    assert_agreement --notified --seed $((SEED + 2 * COUNT)) --count $(((COUNT + 2) / 3))
}

@test "many programs agree when it changes their folders too, whose listings are cached" {
    require_slowfs
    assert_agreement --storage uncached --notified --seed $((SEED + 3 * COUNT)) \
        --count $(((COUNT + 2) / 3))
}

@test "a library that overlooks the job's writes is caught" {
    assert_caught blind_to_writes
}

@test "many programs that write agree under --write-back" {
    assert_writers_agree "$COUNT" --seed $((SEED + 4 * COUNT))
    require_slowfs
    assert_writers_agree $(((COUNT + 2) / 3)) --storage slowfs --seed $((SEED + 5 * COUNT))
}
