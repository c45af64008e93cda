# shellcheck shell=bash
# Running any command of hither's.

# hither_exits STATUS ARGUMENT...: with its stdout in $OUT and in report.json, and its stderr in $ERR.
hither_exits() {
    local status=0
    timeout -k 5 60 "$HITHER" "${@:2}" >"$OUT" 2>"$ERR" 3>&- || status=$?
    cp "$OUT" report.json
    ((status == $1)) || fail "hither ${*:2}: exit status $status, not $1"
}

hither() {
    hither_exits 0 "$@"
}

# assert_staged NAME...: those files are in the cache, and no others.
assert_staged() {
    local name
    for name; do assert_cached "$name"; done
    assert "$(count_copies)" -eq $#
}
