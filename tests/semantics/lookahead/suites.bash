# shellcheck shell=bash
# Running the other suites of semantics with a scout at every chance.

# assert_agreement_with_scouts [OPTIONS]: of compare.py. The cache is too small.
assert_agreement_with_scouts() {
    compare --scouts "$WORK/log" "$@" || fail "$(cat "$OUT")"
    assert "$(log_lines ' scout start ')" -gt 0
}

# with_scouts BATS_ARGUMENT...: the files are named from tests/semantics, and their tests must pass.
with_scouts() {
    TEST_SCOUT_LOG=$WORK/log env -C "$TESTS/semantics" BUILD_DIR="$BUILD_DIR" \
        "$BATS_ROOT/bin/bats" --tap "$@" >results 2>&1 3>&- 4>&- || fail "$(grep -v '^ok' results)"
    grep -Eq '^ok [0-9]+ [^#]*$' results || skip "$(tail -n 1 results)"
    assert "$(log_lines ' scout start ')" -gt 0
}

with_scouts_and_no_room() {
    TEST_NO_ROOM=yes with_scouts "$@"
}

assert_descriptors_reused() {
    assert "$(log_lines ' open reuse ')" -gt 0
}
