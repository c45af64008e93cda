# shellcheck shell=bash
# A scenario is a short program that checks what it sees. It is run twice, in twin directories on
# the storage: plainly, which shows that its checks are true of Linux, and then under hither.
#
# It starts in its directory. $THERE is that directory as another node has it, and $SERVED is set
# under hither, where the scenario first waits until its file is opened on a copy. With $TEST_NO_ROOM
# the cache is too small for that, and the scenario runs on originals and kept descriptors.

export TRAPS=$BUILD_DIR/tests/semantics/traps SCENARIOS=$BATS_TEST_DIRNAME
instrument_all_jobs

# For make_data: gives each test of the file its twin directories, with `data` and all that is here.
make_twin_dirs() {
    local test tests
    noise $((300 * KIB + 77)) data
    cp -a . "$FILE_DIR/template"
    tests=$(grep -c '^@test' "$BATS_TEST_FILENAME")
    for ((test = 1; test <= tests; test++)); do
        mkdir "$test"
        cp -a "$FILE_DIR/template" "$test/plain"
        cp -a "$FILE_DIR/template" "$test/served"
    done
}

mount_once() {
    is_mounted || mount_storage rtt_us=500
}

# run_served DIR COMMAND...: unless the test sets another HITHER_RECHECK, no periodic check
# comes in time to cover up for a change that was missed.
run_served() {
    [[ ! ${TEST_NO_ROOM-} ]] || skip "it is about copies"
    SERVED=yes run_there "$@"
}

run_there() {
    mount_once
    (cd "$MNT/$1" && THERE=$BACKING/$1 HITHER_RECHECK=${HITHER_RECHECK-1h} job -- "${@:2}")
}

# check COMMAND...: both runs must succeed, and print the same.
check() {
    local plain=$BATS_TEST_NUMBER/plain
    mount_once
    THERE=$BACKING/$plain timeout 180 env -C "$MNT/$plain" "$@" >expected 3>&- ||
        fail "the scenario fails even without hither"
    if [[ ${TEST_NO_ROOM-} ]]; then
        HITHER_CACHE_SIZE=64K run_there "$BATS_TEST_NUMBER/served" "$@"
    else
        run_served "$BATS_TEST_NUMBER/served" "$@"
    fi
    diff expected "$OUT"
}

# check_alone DIR MODULE SCENARIO: for a scenario that has no meaning without hither.
check_alone() {
    run_served "$1" "$PYTHON" "$SCENARIOS/$2.py" "$3"
}

# check_python MODULE SCENARIO
check_python() {
    check "$PYTHON" "$SCENARIOS/$1.py" "$2"
}

# check_script SCRIPT: it stops at its first failure, and starts once `data` is served.
check_script() {
    check bash -eo pipefail -c '"$TRAPS/await_served" data'$'\n'"$1"
}

# require_python MODULE...: as `require`.
require_python() {
    local module
    for module; do
        "$PYTHON" -c "import importlib.util as u; exit(not u.find_spec('$module'))" ||
            require "python3-$module"
    done
}
