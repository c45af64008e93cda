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

# assert_report FILTER: which jq must find true of report.json.
assert_report() {
    jq -e "$1" report.json >/dev/null || fail "not true: $1, of $(jq -c . report.json | head -c 6000)"
}

# await COMMAND...: tries until it succeeds. The deadline only turns a hang into a failure.
await() {
    local deadline=$((SECONDS + 20))
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*" || return
        sleep 0.03
    done
}

export -f fail assert assert_same_bytes await
