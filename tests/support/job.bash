# shellcheck shell=bash
# Running `hither run`. Its stdout goes to the file $OUT and its stderr to $ERR.

# job [OPTIONS] -- COMMAND...: which must succeed.
job() {
    job_exits 0 "$@"
}

# job_exits STATUS [OPTIONS] -- COMMAND...
job_exits() {
    local status=0
    timeout --foreground -k 5 180 "$(hither_for "${@:2}")" run "${@:2}" >"$OUT" 2>"$ERR" 3>&- ||
        status=$?
    ((status == $1)) || fail "hither run ${*:2}: exit status $status, not $1"
}

# job_script [OPTIONS] SCRIPT: the job is a bash script that stops at its first failure.
# It can use the exported helpers, such as `await`, `assert_counter` and `is_cached`.
job_script() {
    job "${@:1:$#-1}" -- bash -eo pipefail -c "${*: -1}"
}

# start_script [OPTIONS] SCRIPT: the same in the background. $JOB is hither's process id.
start_script() {
    "$HITHER" run "${@:1:$#-1}" -- bash -eo pipefail -c "${*: -1}" >"$OUT" 2>"$ERR" 3>&- 4>&- &
    JOB=$!
}

# finish_job STATUS
finish_job() {
    local status=0
    await has_ended "$JOB"
    wait "$JOB" || status=$?
    JOB=
    ((status == $1)) || fail "exit status $status, not $1"
}

# In a background script, `pause` waits until the test, after `await_pause`, says `resume`.
pause() {
    touch "$WORK/paused"
    await test ! -e "$WORK/paused"
}

await_pause() {
    await test -e "$WORK/paused"
}

resume() {
    rm "$WORK/paused"
}

export -f pause

has_ended() {
    [[ $(ps -o state= -p "$1") != [^Z] ]]
}

# Ends a background job that a failed test left behind.
stop_job() {
    [[ ${JOB-} ]] || return 0
    kill "$JOB" 2>/dev/null || return 0
    await has_ended "$JOB" || kill -KILL "$JOB"
}

# In a sanitizer build, this command preloads a library that is fully instrumented. The ordinary
# library has only the checks that need no runtime.
INSTRUMENTED_HITHER=$BUILD_DIR/instrumented/bin/hither

# hither_for [OPTIONS] -- COMMAND...: prints the hither that is to run the command. A program that
# is instrumented itself gets the instrumented library.
hither_for() {
    while (($#)) && [[ $1 != -- ]]; do shift; done
    if [[ -x $INSTRUMENTED_HITHER && ${2-} == "$BUILD_DIR"/tests/* ]] &&
        grep -qE '__[at]san_init' "$2"; then
        echo "$INSTRUMENTED_HITHER"
    else
        echo "$HITHER"
    fi
}

# Gives the instrumented library to all jobs, where that is possible. gcc's AddressSanitizer also
# works in a program that was built without it, such as bash or Python. ThreadSanitizer does not.
instrument_all_jobs() {
    if grep -qsF libasan.so "$BUILD_DIR/instrumented/lib/libhither.so"; then
        HITHER=$INSTRUMENTED_HITHER
        # One of pgrep's libraries calls a wrapper before the sanitizer's runtime has started.
        # shellcheck disable=SC2317 # jobs call it
        pgrep() { LD_PRELOAD=${LD_PRELOAD/\/instrumented\/lib\//\/lib\/} command pgrep "$@"; }
        export -f pgrep
    fi
}

# assert_refused REGEX [OPTIONS]: one line that matches, status 125, and the job never starts.
assert_refused() {
    job_exits 125 "${@:2}" -- touch "$WORK/started"
    assert ! -e "$WORK/started"
    assert ! -s "$OUT"
    assert "$(wc -l <"$ERR")" -eq 1
    assert_has "$ERR" "^hither: .*$1"
}
