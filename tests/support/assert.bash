# shellcheck shell=bash
# Assertions that say what they saw. They are exported, so a job's script can use them too.

fail() {
    echo "$*" >&2
    return 1
}

# assert EXPRESSION: as `test`, for instance `assert "$(counter open)" -lt 10`.
assert() {
    test "$@" || fail "not true: $*"
}

# assert_same_bytes FILE EXPECTED...: FILE holds the EXPECTED files, one after the other.
assert_same_bytes() {
    cmp "$1" <(cat "${@:2}") >&2 || fail "$1 is not ${*:2}"
}

# assert_has FILE REGEX, assert_lacks FILE REGEX
assert_has() {
    grep -Eq -- "$2" "$1" || fail "nothing matches '$2' in: $(cat "$1")"
}

assert_lacks() {
    assert -f "$1" || return
    ! grep -Eq -- "$2" "$1" || fail "something matches '$2' in: $(cat "$1")"
}

# assert_json FILE FILTER: which jq must find true of the file.
assert_json() {
    jq -e "$2" "$1" >/dev/null || fail "not true: $2, of $(jq -c . "$1" | head -c 6000)"
}

assert_report() {
    assert_json report.json "$1"
}

# await COMMAND...: tries until it succeeds. The deadline only turns a hang into a failure.
await() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*" || return
        sleep 0.03
    done
}

export -f fail assert assert_same_bytes await
