# shellcheck shell=bash
# Running `hither why`, and looking at what it leaves in record.json and report.json.
#
# The record of a live job may be held to counts, names and lower bounds, since load changes all
# else. Verdicts are for samples: see support/samples.bash.

PLANT=("$PYTHON" -S "$BATS_TEST_DIRNAME/plants.py")

# why_exits STATUS ARGUMENT...: with its stdout in $OUT and its stderr in $ERR.
why_exits() {
    local status=0
    timeout --foreground -k 5 180 "$HITHER" why "${@:2}" >"$OUT" 2>"$ERR" 3>&- || status=$?
    ((status == $1)) || fail "hither why ${*:2}: exit status $status, not $1"
}

# record FILE COMMAND...
record() {
    why_exits 0 --record "$1" -- "${@:2}"
}

# show ARGUMENT...: of a form that has no command. Whatever the verdict, the report must add up.
show() {
    why_exits 0 --json "$@" || return
    cp "$OUT" report.json
    assert_report '([.findings[].seconds] | . == (sort | reverse)) and
        ((.parts | add) / .elapsed_seconds | . > 0.999 and . < 1.001)'
}

# watch COMMAND...
watch() {
    record record.json "$@" || return
    show record.json
}

# attach TIME: watches $JOB, which is already running.
attach() {
    show --record record.json --pid "$JOB" --for "$1"
}

# show_sample NAME: the report on the sample of what was just watched.
show_sample() {
    use_sample "$1" record.json
    show record.json
}

assert_record() {
    assert_json record.json "$1"
}

# assert_seen ACTIVITY DIR [RECORD]: the sampler found the job at that, in that directory of $MNT.
assert_seen() {
    DIR=$MNT/$2 assert_json "${3:-record.json}" "any(.folders[];
        .path == env.DIR and .mount == env.MNT and .remote and .seconds.$1 > 0)"
}

# assert_timed KIND COUNT [RECORD]: the library counted at least so many calls, and saw some wait. A
# thread that loses its CPU during a call may find the answer there, and so never wait for it.
assert_timed() {
    assert_json "${3:-record.json}" ".calls.$1 | .count >= $2 and .slow_seconds > 0"
}

# assert_cause CAUSE [DIR]: the first finding's, which has all that a user needs.
assert_cause() {
    assert_report ".findings[0] | .cause == \"$1\" and .seconds > 0 and .evidence != \"\" and
        .advice != \"\""
    [[ ! ${2-} ]] ||
        assert_report ".findings[0] | .folder == \"$2\" and .mount == \"/shared\" and .command"
}

assert_healthy() {
    assert_report '.findings == [] and .predicted_seconds == null and (.verdict | test("is healthy"))'
}

# All of $MNT/package*, with colons between.
search_path() {
    local IFS=: dirs=("$BACKING"/package*)
    echo "${dirs[*]/#"$BACKING"/$MNT}"
}

# library_dir NAME: of one of Debian's builds of BLAS or LAPACK.
library_dir() {
    dirname "$(compgen -G "/usr/lib/*/$1/lib*.so.3" | head -n 1)"
}

# start COMMAND...: in the background, as $JOB.
start() {
    "$@" >/dev/null 3>&- 4>&- &
    # shellcheck disable=SC2034 # the teardown stops it
    JOB=$!
}

# draft_shows FILTER [RECORD]: for `await`, while a job is being recorded.
draft_shows() {
    json_shows "${2:-record.json}" "$1" 2>/dev/null
}

export -f draft_shows

# waits_in REGEX: whether $JOB sleeps in a function of the kernel that matches.
waits_in() {
    grep -Eq "$1" "/proc/$JOB/wchan"
}

# Whether all threads of $JOB are.
is_stopped() {
    [[ $(ps -L -o state= -p "$JOB" | sort -u) == T ]]
}

# ten_at_once DIR: ten jobs, each on files of its own in $MNT/small.
ten_at_once() {
    local number jobs=()
    mkdir -p "$1"
    for number in {0..9}; do
        "$HITHER" why --record "$1/$number.json" -- \
            "${PLANT[@]}" opens "$MNT/small" $((number * 40)) 40 2>/dev/null 3>&- &
        jobs+=($!)
    done
    for number in "${jobs[@]}"; do wait "$number"; done
    for number in {0..9}; do assert_timed open 40 "$1/$number.json"; done
}
