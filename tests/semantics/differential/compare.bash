# shellcheck shell=bash
# Running compare.py, whose report goes to $OUT.

COMPARE=$TESTS/semantics/differential/compare.py

compare() {
    TEST_TMPDIR=$WORK "$COMPARE" --build "$BUILD_DIR" "$@" >"$OUT" 2>"$ERR" 3>&- 4>&-
}

# assert_agreement [OPTIONS]: no program differs, and not for want of hither's taking part. Much of
# what the programs read is of files that they have changed, and so cannot come from the cache.
assert_agreement() {
    compare "$@" || fail "$(cat "$OUT")"
    assert "$(percent_cached cold)" -ge 10
    assert "$(percent_cached partial)" -ge 15
    assert "$(percent_cached warm)" -ge 25
}

percent_cached() {
    sed -n "s/^$1: \([0-9]*\)% .*/\1/p" "$OUT"
}

# assert_caught MUTANT: one of the broken libraries of CMakeLists.txt. A recheck would cover for it.
assert_caught() {
    [[ ! -x $INSTRUMENTED_HITHER ]] || skip "the broken libraries are not built for sanitizers"
    ! compare --hither "$BUILD_DIR/tests/semantics/differential/$1/bin/hither" \
        --cache warm --recheck never --count 100 || fail "no program showed a difference"
    assert_has "$OUT" '^seed [0-9]+ differs'
}

# compare.py mounts slowfs for itself. This skips where that cannot work.
require_slowfs() {
    mount_storage
    unmount_storage
}

# assert_writers_agree COUNT [OPTIONS]: the same with --write-back, which must have deferred files.
assert_writers_agree() {
    compare --write-back --count "$@" || fail "$(cat "$OUT")"
    assert "$(sed -n 's/^written back: \([0-9]*\) .*/\1/p' "$OUT")" -ge "$1"
}
