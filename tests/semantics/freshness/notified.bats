#!/usr/bin/env bats
# Close-to-open: another node rewrites a cached file and notifies the job. Its next open gives the
# new bytes, whichever way it was notified.

load ../../support/helpers
load freshness

make_data() {
    # shellcheck disable=SC2046 # one name a word
    make_dirs $(cd "$SUITE" && "$PYTHON" -Bc 'import channels; print(*channels.WAYS)')
}

# notified_by WAY...: see channels.py.
notified_by() {
    local way result
    mount_storage rtt_us=500
    for way; do
        mkdir "$WORK/$way"
        result=$(WORK=$WORK/$way timeout 180 "$PYTHON" "$SUITE/notifier.py" "$way" \
            "$HITHER" run -q -- "$PYTHON" "$SUITE/reader.py" notified "$way" 3>&-)
        [[ $result == new ]] || fail "notified by $way, the job read '$result'"
    done
}

@test "the job is notified through a pipe, however the job reads or waits for that" {
    notified_by read readv splice select poll epoll getchar fgets fread scanf
}

@test "the job is notified through another process of the run" {
    require "$BUILT/echo_static"
    notified_by child_reads static_child_reads
}

@test "the job is notified by a marker that the job waits for" {
    notified_by marker marker_by_access marker_by_open marker_by_removing marker_in_listing \
        marker_by_glob local_marker
}

@test "the job is notified by what the job finds at its first look" {
    notified_by first_look_at_marker first_look_at_lack first_look_in_moved_directory \
        first_look_from_moved_directory first_look_through_link first_look_at_status \
        first_look_at_own_log
}

@test "the job is notified by a lock, or by a file or directory that serves as one" {
    notified_by flock posix_lock database_row lock_file_gone lock_directory
}

@test "the job is notified through a file or memory that both have open" {
    notified_by status_in_own_file shared_memory semaphore
}

@test "the job is notified through a socket, by a signal or by the end of a process" {
    notified_by process_gone message connection handled_signal awaited_signal
}

@test "a job that has slept sees what was done meanwhile" {
    notified_by sleep timed_wait short_sleeps idle_thread
}
