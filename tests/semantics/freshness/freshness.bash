# shellcheck shell=bash
# Each scenario has a directory of its own on the storage, where `data` starts with "old".

export BUILD_DIR SUITE=$BATS_TEST_DIRNAME BUILT=$BUILD_DIR/tests/semantics/freshness

# make_dirs NAME...
make_dirs() {
    local name
    for name; do
        mkdir -p "$name/draft"
        { printf old && head -c 100000 /dev/zero; } >"$name/data"
        printf 0 >"$name/busy"
        printf 0 >"$name/draft/old"
    done
}

# scenario SCENARIO [DIR]: runs that scenario of reader.py.
scenario() {
    is_mounted || mount_storage rtt_us=500
    job -- "$PYTHON" "$SUITE/reader.py" "$1" "${2-$1}"
}
