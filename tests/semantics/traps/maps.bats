#!/usr/bin/env bats
# Maps, locks and descriptors of copies behave as those of the original would.

load ../../support/helpers
load traps

make_data() {
    noise 1000 locked/{0..149}
    sqlite3 db 'create table t (v); insert into t values (1)'
    make_twin_dirs
}

@test "a shared map shows what another process of the run has written" {
    check_python map_scenarios notified_through_a_pipe
}

@test "a map shows the write if the two processes meet only at a semaphore" {
    check_python map_scenarios notified_by_a_semaphore
}

@test "a map shows the write if the reader blocks the library's signal" {
    check_python map_scenarios with_that_signal_blocked
}

@test "a map shows the write if the reader does nothing but watch the map" {
    check_python map_scenarios watching_the_map_itself
}

@test "a map shows the write if the writer lacks the library" {
    HITHER_RECHECK='' check_python map_scenarios written_by_a_program_without_the_library
}

@test "the library's signal does not cut a timed wait short" {
    check_python map_scenarios timed_wait_is_not_cut_short
}

@test "a map catches up once its process has descriptors to spare again" {
    check_python map_scenarios map_with_no_descriptor_to_spare
}

@test "a map keeps its advice when the file is written" {
    check_python map_scenarios advice_outlasts_a_write
}

@test "a map keeps the flock of the descriptor that it was made through" {
    check_python map_scenarios map_keeps_its_flock
}

@test "a map that is made after the flock keeps it too" {
    check_python map_scenarios later_map_keeps_the_flock
}

@test "a process with no descriptor to spare reads what has been written" {
    check_python map_scenarios no_descriptor_to_spare
}

@test "a process with threads and no descriptor to spare reads what has been written" {
    check_python map_scenarios no_descriptor_to_spare_with_threads
}

@test "a fork reopens few files however many are held, and the child shares their offsets" {
    check_python map_scenarios fork_with_many_held
}

@test "a child that is started inside a read transaction finds its lock" {
    check_python map_scenarios child_finds_the_transaction_s_lock
}

@test "no POSIX lock is lost to what other threads do with the file" {
    HITHER_RECHECK=0 check "$TRAPS/lock_races" locked 150
}
