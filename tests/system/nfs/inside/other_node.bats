#!/usr/bin/env bats
# As system/netfs/other_node.long.bats.

load ../../../support/helpers
load ../../netfs/nodes
load ../../netfs/changes

@test "a new run sees every change at once" {
    check_new_run nfs
}

@test "with --recheck 0, the next look sees it" {
    check_recheck nfs 0
}

@test "with --recheck 0.3, a look that much later sees it" {
    check_recheck nfs 0.3
}

@test "by default, the next open sees it once the job has been notified" {
    check_default nfs
}
