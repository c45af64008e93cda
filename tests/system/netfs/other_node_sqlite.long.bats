#!/usr/bin/env bats
# Another node commits to a cached database, on real MooseFS and CephFS.
#
# Two things fail even without hither, and are avoided: ceph-fuse leaves a reader of a live database
# with stale pages, unless it has no page cache, and two nodes cannot have a WAL open at once.

load ../../support/helpers
load nodes
load commits
load ../../semantics/tools/tools

@test "MooseFS: by default, a query sees the commit that the job has been notified of" {
    check_notified moosefs
}

@test "MooseFS: a rollback journal, one connection, --recheck 0" {
    check_journal moosefs keep 0
}

@test "MooseFS: a rollback journal, a connection for each query, --recheck 0.3" {
    check_journal moosefs reopen 0.3
}

@test "MooseFS: a write on top of a commit that the times do not show yet loses nothing" {
    make_ledger moosefs delete
    start_shell --recheck 1h
    await read_and_cached
    local add="sqlite3 $MNT/db 'update ledger set value = value + 1'"
    await_times_of_writes # the next report is now furthest away
    ledger add "$BACKING/db" 1 >/dev/null
    ask "$add || $add; echo" # the first may be busy
    end_job
    assert "$(sqlite3 "$BACKING/db" 'select min(value), max(value) from ledger')" = '2|2'
}

@test "MooseFS: a WAL, with a live writer outside the run" {
    check_live_wal moosefs
}

@test "MooseFS: a WAL that the nodes open in turns" {
    check_wal_in_turns moosefs
}

@test "CephFS: by default, a query sees the commit that the job has been notified of" {
    check_notified cephfs-direct
}

@test "CephFS: a rollback journal, one connection, --recheck 0" {
    check_journal cephfs-direct keep 0
}

@test "CephFS: a rollback journal, a connection for each query, --recheck 0.3" {
    check_journal cephfs-direct reopen 0.3
}

@test "CephFS: a WAL, with a live writer outside the run" {
    check_live_wal cephfs
}

@test "CephFS: a WAL that the nodes open in turns" {
    check_wal_in_turns cephfs
}

@test "MooseFS: borrowed locks on a database that does not fit, while another node commits" {
    check_borrowed moosefs delete keep
}

@test "MooseFS: borrowed locks on a WAL, with a connection for each query and a live writer" {
    check_borrowed moosefs wal reopen
}

@test "CephFS: borrowed locks on a database that does not fit, while another node commits" {
    check_borrowed cephfs-direct delete keep
}

@test "CephFS: borrowed locks on a WAL, with a connection for each query and a live writer" {
    check_borrowed cephfs wal reopen
}
