#!/usr/bin/env bats
# The library amid a process's start, forks, signals, threads and housekeeping.

load ../../support/helpers
load traps

make_data() {
    make_twin_dirs
}

# These two run before a sanitizer's runtime could have started, so they get the ordinary library.
@test "files are used before any constructor has run" {
    HITHER=$BUILD_DIR/bin/hither check "$TRAPS/early" constructor
}

@test "files are used while the allocator starts" {
    HITHER=$BUILD_DIR/bin/hither check "$TRAPS/early" allocator
}

@test "close_range, closefrom and dup2 take descriptors wholesale" {
    check "$TRAPS/life_scenarios" closing_wholesale
}

@test "a number that libc frees by itself is used again" {
    check "$TRAPS/life_scenarios" closing_unseen
}

@test "a child of vfork leaves its parent's descriptors as they were" {
    check "$TRAPS/life_scenarios" vforking
}

@test "duplicates still share their offset after they revert to the original" {
    check "$TRAPS/life_scenarios" offset_after_revert
}

@test "threads and processes that race for one offset get each byte once" {
    # A forked child has none of its parent's threads, which ThreadSanitizer takes for a leak.
    TSAN_OPTIONS+=:report_thread_leaks=0 check "$TRAPS/life_scenarios" racing_for_one_offset
}

@test "nothing that hither does drops a POSIX lock" {
    HITHER_RECHECK=0 check "$TRAPS/life_scenarios" keeping_a_lock
}

@test "closing or replacing any descriptor of the file does drop a POSIX lock" {
    check "$TRAPS/life_scenarios" dropping_a_lock
}

@test "a signal handler uses the file that it interrupted the use of" {
    check "$TRAPS/signal_scenarios" handlers
}

@test "a signal handler uses a file on a small stack" {
    check "$TRAPS/signal_scenarios" small_stack
}

@test "signals do not cut a read short" {
    mount_storage rtt_us=20000
    check "$TRAPS/signal_scenarios" interruptions
}

@test "open, read and close are cancellation points" {
    check "$TRAPS/signal_scenarios" cancellation
}

@test "calls that succeed leave errno alone" {
    check "$TRAPS/signal_scenarios" keeping_errno
}

@test "a child with a scrubbed environment reads and writes" {
    check_script 'env -i cmp data "$THERE/data"
                 "$TRAPS/await_served" data
                 env -i sh -c "printf NEW 1<>data"
                 assert "$(head -c 3 data)" = NEW'
}

@test "a child in a user namespace sees owners as they are there" {
    unshare --user true || require user-namespaces
    check_script 'unshare --user "$PYTHON" -c "import os; print(os.stat(\"data\").st_uid)"'
}

@test "the job writes through a descriptor that hither was started with" {
    mount_storage
    local name=$BATS_TEST_NUMBER/served/data
    warm "$name"
    # shellcheck disable=SC2094 # reading what is written is the point
    job --recheck 1h -- bash -ec 'cat "$0" "$0" >/dev/null; printf NEW >&200; tail -c 3 "$0"' \
        "$MNT/$name" 200>>"$MNT/$name"
    assert "$(<"$OUT")" = NEW
}
