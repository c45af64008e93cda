#!/usr/bin/env bats
# Random programs of file operations see the same under hither as without it.

load ../../support/helpers
load compare

@test "programs agree on a local directory that is taken for remote" {
    assert_agreement --seed 1 --count 40
}

@test "programs agree on slow storage" {
    require_slowfs
    assert_agreement --storage slowfs --seed 1001 --count 15
}

@test "a first read reaches past the end that the file had at its open" {
    require_slowfs
    compare --storage slowfs --cache cold --recheck default \
        --program 'open 2 b/one rs; bare: truncate /b/one 455034; pread 2 300000 1' ||
        fail "$(cat "$OUT")"
}

@test "programs agree when another node changes their files and notifies them" {
    assert_agreement --notified --seed 2001 --count 20
}

@test "programs agree when it changes their folders too, whose listings are cached" {
    require_slowfs
    assert_agreement --storage uncached --notified --seed 4001 --count 8
}

@test "programs agree while the shared index keeps forgetting their files" {
    assert_agreement --index 24 --seed 3001 --count 15
}

@test "a run that goes on with what it has checked is caught by such a program" {
    ! compare --cache warm --recheck never --program 'notified_by_pipe /two rewrite' ||
        fail "the program showed no difference"
    assert_has "$OUT" '^  under hither: notified_by_pipe .* (bytes .*) and then \1$'
}

@test "a library that overlooks moved directories is caught, by a short program that can be replayed" {
    assert_caught blind_to_moves
    assert_has "$OUT" '^shrunk to [1-6] steps'
    assert_has "$OUT" '^  ([a-z]+: )?(rename|renameat2|unlink|remove|chmod) '

    local replay
    replay=$(sed -n 's/^replay: //p' "$OUT")
    ! TEST_TMPDIR=$WORK bash -c "$replay" >"$OUT" || fail "no difference from: $replay"
    assert_has "$OUT" '^  under hither: '
    TEST_TMPDIR=$WORK bash -c "$replay --hither ${HITHER@Q}"
}

@test "programs that write agree under --write-back" {
    assert_writers_agree 40 --seed 5001 --cache warm
    require_slowfs
    assert_writers_agree 15 --storage slowfs --seed 6001 --cache cold
}

@test "under --write-back, a file that a parent still holds is not replaced behind its back" {
    compare --write-back --cache cold --program 'fedit 0 new w+e; fork: edit 5 new wct;
        fork: write 5 100 -1; fork: close 5; fork: close 0; fork: edit 2 new +ct; read 0 100' ||
        fail "$(cat "$OUT")"
}

@test "under --write-back, a descriptor that was handed over has the flags that it had" {
    compare --write-back --cache cold --program 'edit 0 a/new wct; bare: edit 2 /a/one +cte; getfl 0' ||
        fail "$(cat "$OUT")"
}
