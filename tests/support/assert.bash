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
    (set -o pipefail && cat "${@:2}" | cmp "$1" - >&2) || fail "$1 is not ${*:2}"
}

# assert_has FILE REGEX
assert_has() {
    grep -Eq -- "$2" "$1" || fail "nothing matches '$2' in: $(cat "$1")"
}

# assert_lacks FILE REGEX: a missing file or a malformed expression fails too.
assert_lacks() {
    local status=0
    grep -Eq -- "$2" "$1" || status=$?
    ((status == 1)) || fail "'$2' matches, or cannot be looked for, in $1: $(cat "$1")"
}

# json_shows FILE FILTER: whether the file holds one JSON value, for which the filter gives at least
# one result and all results are true. Plain `jq -e` looks only at the last result, and before
# version 1.7 it succeeds on an empty file.
json_shows() {
    jq -es "length == 1 and ([.[0] | ($2)] | length > 0 and all)" "$1" >/dev/null
}

# assert_json FILE FILTER: as json_shows.
assert_json() {
    json_shows "$@" || fail "not true: $2, of $(jq -c . "$1" | head -c 6000)"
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

export -f fail assert assert_same_bytes json_shows await
