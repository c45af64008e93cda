# shellcheck shell=bash
# Every bats file starts by loading this one.
#
# A file that needs data defines `make_data`, which runs once, in $BACKING. Each test then starts
# in an empty $WORK with a cache, a state directory and a home of its own, and all is undone after
# it.
#
#   require.bash   skipping, or in CI failing, where the machine lacks something
#   assert.bash    assertions, and waiting for a condition
#   data.bash      making data and letting it come to rest
#   storage.bash   mounting slowfs at $MNT, its counters and its faults
#   job.bash       running `hither run`
#   cache.bash     looking into the cache

SUPPORT=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
BUILD_DIR=$(realpath "${BUILD_DIR:-$SUPPORT/../../build}")
export SUPPORT TESTS=${SUPPORT%/*} HITHER=$BUILD_DIR/bin/hither
export PROGRAMS=$BUILD_DIR/tests/programs SCRIPTS=$SUPPORT/programs PYTHON=/usr/bin/python3
export KIB=1024 MIB=$((1024 * 1024))

# shellcheck source=require.bash
source "$SUPPORT/require.bash"
# shellcheck source=assert.bash
source "$SUPPORT/assert.bash"
# shellcheck source=data.bash
source "$SUPPORT/data.bash"
# shellcheck source=storage.bash
source "$SUPPORT/storage.bash"
# shellcheck source=job.bash
source "$SUPPORT/job.bash"
# shellcheck source=cache.bash
source "$SUPPORT/cache.bash"

# /var/tmp, because /tmp is often RAM, where hither behaves differently.
setup_file() {
    FILE_DIR=$(realpath "$(mktemp -d "${TEST_TMPDIR:-/var/tmp}/hither-test.XXXXXX")")
    export FILE_DIR BACKING=$FILE_DIR/backing
    mkdir "$BACKING"
    if declare -F make_data >/dev/null; then
        (cd "$BACKING" && make_data)
        wait_until_at_rest
    fi
}

teardown_file() {
    rm -rf --one-file-system "$FILE_DIR"
}

setup() {
    WORK=$(mktemp -d "$FILE_DIR/work.XXXXXX")
    export WORK MNT=$WORK/mnt OUT=$WORK/stdout ERR=$WORK/stderr
    cd "$WORK" || return
    isolate
}

teardown() {
    clear_faults
    stop_job
    unmount_storage
    [[ ! -s $ERR ]] || sed 's/^/stderr: /' "$ERR" # bats shows this only if the test failed
    local status=0
    assert_no_sanitizer_report || status=1
    rm -rf --one-file-system "$WORK"
    return "$status"
}

# Keeps the user's and the scheduler's settings from the test, and the test from their directories.
isolate() {
    unset LD_PRELOAD LD_AUDIT "${!HITHER_@}" "${!SLURM_@}" "${!PBS_@}"
    unset __LSF_JOB_TMPDIR__ _CONDOR_SCRATCH_DIR LOCAL_SCRATCH LSCRATCH L_SCRATCH
    unset KUBERNETES_SERVICE_HOST
    export HITHER_CACHE=$WORK/cache HITHER_STATE=$WORK/state HOME=$WORK/home TMPDIR=$WORK/tmp
    export XDG_CONFIG_HOME=$HOME/config XDG_STATE_HOME=$HOME/state XDG_CACHE_HOME=$HOME/cache
    export XDG_DATA_HOME=$HOME/data XDG_CONFIG_DIRS=$WORK/site XDG_RUNTIME_DIR=$WORK/run
    export LC_ALL=C PYTHONDONTWRITEBYTECODE=1
    mkdir -m 700 "$HOME" "$TMPDIR" "$XDG_RUNTIME_DIR"
    # semantics/lookahead runs other suites with a scout at every chance, and counts those in this log.
    [[ ! ${TEST_SCOUT_LOG-} ]] || export HITHER_LOOKAHEAD=eager HITHER_DEBUG_LOG=$TEST_SCOUT_LOG

    # hither's reports go to files, since nobody looks at the exit status of its helper. A job's go to
    # stderr: a sanitizer that has a log_path calls mkdir before it can run an instrumented wrapper.
    # Some jobs are meant to die of SIGBUS. A job's frames are kept off the real stack, on which a child
    # of vfork would leave its guard zones behind.
    echo "log_path=$WORK/sanitizer:handle_sigbus=1:detect_stack_use_after_return=0" >"$WORK.hither"
    local log=handle_sigbus=0:include_if_exists=$WORK.%b
    export ASAN_OPTIONS=detect_stack_use_after_return=1:verify_asan_link_order=0:$log
    export TSAN_OPTIONS=$log:atexit_sleep_ms=0
    export UBSAN_OPTIONS=$log:print_stacktrace=1
}

# traced STRACE_ARGUMENT...: LeakSanitizer has to trace the process itself, so it is left out.
traced() {
    ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 strace "$@"
}

# gcc's UBSan ignores log_path when ASan is there too.
assert_no_sanitizer_report() {
    local reports
    reports=$(cat "$WORK"/sanitizer.* 2>/dev/null; grep -sE ': runtime error: |Sanitizer: ' "$ERR") || true
    [[ -z $reports ]] || fail "$reports"
}
