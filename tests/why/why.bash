# shellcheck shell=bash
# Running `hither why`, and looking at the report that it leaves in report.json.

PLANT=("$PYTHON" -S "$BATS_TEST_DIRNAME/plants.py")

# why_exits STATUS ARGUMENT...: with its stdout in $OUT and its stderr in $ERR.
why_exits() {
    local status=0
    timeout --foreground -k 5 60 "$HITHER" why "${@:2}" >"$OUT" 2>"$ERR" 3>&- || status=$?
    ((status == $1)) || fail "hither why ${*:2}: exit status $status, not $1"
}

# record FILE COMMAND...
record() {
    why_exits 0 --record "$1" -- "${@:2}"
}

# show ARGUMENT...: of a form that has no command.
show() {
    why_exits 0 --json "$@"
    cp "$OUT" report.json
}

# watch COMMAND...
watch() {
    record record.json "$@"
    show record.json
}

# assert_cause CAUSE [FOLDER]: the first finding's, which has all that a user needs.
assert_cause() {
    assert_report ".findings[0].cause == \"$1\""
    assert_report '.findings[0] | .seconds > 0 and .evidence != "" and .advice != ""'
    assert_report '[.findings[].seconds] | . == (sort | reverse)'
    assert_report '(.parts | add) / .elapsed_seconds | . > 0.999 and . < 1.001'
    [[ ! ${2-} ]] ||
        assert_report ".findings[0] | .folder == \"$2\" and .mount == \"$MNT\" and .command"
}

assert_healthy() {
    assert_report '.findings == [] and .predicted_seconds == null'
    assert_report '.verdict | test("is healthy")'
}

# start COMMAND...: in the background, as $JOB.
start() {
    "$@" >/dev/null 3>&- 4>&- &
    # shellcheck disable=SC2034 # the teardown stops it
    JOB=$!
}

# ten_at_once FOLDER: ten jobs, each on files of its own in $MNT/small.
ten_at_once() {
    local number jobs=()
    for number in {0..9}; do
        "$HITHER" why --record "$1/" -- "${PLANT[@]}" opens "$MNT/small" $((number * 40)) 40 \
            2>/dev/null 3>&- &
        jobs+=($!)
    done
    wait "${jobs[@]}"
}
