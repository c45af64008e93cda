# shellcheck shell=bash
# Running other people's programs on data at rest.

export TOOLS=$TESTS/semantics/tools

# has_module NAME [PYTHON]
has_module() {
    "${2:-$PYTHON}" -c "import importlib.util as u; exit(not u.find_spec('$1'))" 2>/dev/null
}

# require_modules NAME...: as `require`, for Python's modules.
require_modules() {
    local name
    for name; do
        has_module "$name" || require "the Python module $name"
    done
}

# assert_share_cached PERCENT: by the last job's summary, the cache served at least that much.
assert_share_cached() {
    [[ ! ${TEST_NO_ROOM-} ]] || return 0
    [[ $(<"$ERR") =~ ([0-9]+)%\ of\ it\ from\ the\ cache ]] || fail "no reads were seen" || return
    assert "${BASH_REMATCH[1]}" -ge "$1"
}

# warm_dir NAME: as `warm`, for every file below a directory, and from an empty cache.
warm_dir() {
    rm -rf "$HITHER_CACHE"
    job_script --quiet "$(declare -f read_dir); await read_dir '$1'"
}

# Reads all files, and succeeds if there are as many copies.
read_dir() {
    find "$MNT/$1" -type f -print0 | xargs -0 -P 8 -n 50 cat >/dev/null
    has_copies "$(find "$BACKING/$1" -type f ! -empty | wc -l)"
}

# in_new_dir COMMAND...
in_new_dir() {
    (cd "$(mktemp -d "$WORK/step.XXXXXX")" && "$@")
}

# compare_with_plain DIR [OPTIONS] SCRIPT: the script, which finds the directory on slow storage at
# $DATA, prints the same without hither, from an empty cache and from a full one. With
# $TEST_NO_ROOM, the cache is too small and never gets full.
compare_with_plain() {
    export DATA=$MNT/$1
    mount_storage rtt_us=300
    in_new_dir bash -eo pipefail -c "${*: -1}" >plain
    assert -s plain

    remount_storage
    [[ ! ${TEST_NO_ROOM-} ]] || export HITHER_CACHE_SIZE=64K
    in_new_dir job_script "${@:2}"
    diff plain "$OUT"
    [[ ! ${TEST_NO_ROOM-} ]] || return 0

    warm_dir "$1"
    remount_storage
    in_new_dir job_script "${@:2}"
    diff plain "$OUT"
}

# check_tool DIR [OPTIONS] SCRIPT: the same, and with a full cache the storage sends no data.
# Files that count must be over 128 KiB: a new run does not wait to learn if a smaller one is
# cached.
check_tool() {
    compare_with_plain "$@"
    [[ ! ${TEST_NO_ROOM-} ]] || return 0
    assert_share_cached 95
    assert_served_from_cache
}
