# shellcheck shell=bash
# A scene is a short program that checks what it sees. It is played twice, in twin folders on the
# storage: plainly, which shows that its checks are true of Linux, and then under hither.
#
# It starts in its folder. $THERE is that folder as another node has it, and $SERVED is set under
# hither, where the scene first waits until its file is opened on a copy.

export TRAPS=$BUILD_DIR/tests/semantics/traps SCENES=$BATS_TEST_DIRNAME
instrument_all_jobs

# For make_data: gives each test of the file its twin folders, with `data` and all that is here.
set_stages() {
    local test tests
    noise $((300 * KIB + 77)) data
    cp -a . "$FILE_DIR/props"
    tests=$(grep -c '^@test' "$BATS_TEST_FILENAME")
    for ((test = 1; test <= tests; test++)); do
        mkdir "$test"
        cp -a "$FILE_DIR/props" "$test/plain"
        cp -a "$FILE_DIR/props" "$test/served"
    done
}

mount_stages() {
    is_mounted || mount_storage rtt_us=500
}

# play_served FOLDER COMMAND...: unless the test sets another HITHER_RECHECK, no periodic check
# comes in time to cover up for a change that was missed.
play_served() {
    mount_stages
    (cd "$MNT/$1" &&
        THERE=$BACKING/$1 SERVED=yes HITHER_RECHECK=${HITHER_RECHECK-1h} job -- "${@:2}")
}

# play COMMAND...: both runs must succeed, and print the same.
play() {
    local plain=$BATS_TEST_NUMBER/plain
    mount_stages
    THERE=$BACKING/$plain timeout 180 env -C "$MNT/$plain" "$@" >expected 3>&- ||
        fail "the scene fails even without hither"
    play_served "$BATS_TEST_NUMBER/served" "$@"
    diff expected "$OUT"
}

# play_alone FOLDER MODULE SCENE: for a scene that has no meaning without hither.
play_alone() {
    play_served "$1" "$PYTHON" "$SCENES/$2.py" "$3"
}

# play_python MODULE SCENE
play_python() {
    play "$PYTHON" "$SCENES/$1.py" "$2"
}

# play_script SCRIPT: it stops at its first failure, and starts once `data` is served.
play_script() {
    play bash -eo pipefail -c '"$TRAPS/await_served" data'$'\n'"$1"
}

# require_python MODULE...: as `require`.
require_python() {
    local module
    for module; do
        "$PYTHON" -c "import importlib.util as u; exit(not u.find_spec('$module'))" ||
            require "python3-$module"
    done
}
