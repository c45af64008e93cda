#!/usr/bin/env bats
# As system/netfs/other_node_sqlite.long.bats.

load ../../../support/helpers
load ../../netfs/nodes
load ../../netfs/commits
load ../../../semantics/tools/tools

@test "by default, a query sees the commit that the job has been notified of" {
    check_notified nfs
}

@test "a rollback journal, one connection, --recheck 0" {
    check_journal nfs keep 0
}

@test "a rollback journal, a connection for each query, --recheck 0.3" {
    check_journal nfs reopen 0.3
}

@test "a WAL, with a live writer outside the run" {
    check_live_wal nfs
}

@test "a WAL that the nodes open in turns" {
    check_wal_in_turns nfs
}

@test "borrowed locks on a database that does not fit, while another node commits" {
    check_borrowed nfs delete keep
}

@test "borrowed locks on a WAL, with a connection for each query and a live writer" {
    check_borrowed nfs wal reopen
}
