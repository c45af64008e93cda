#!/usr/bin/env bats
# A node on which a path or the command does not work is flagged, and no other.

load ../support/helpers
load ../support/cluster
load nodes
load ../support/quiet

@test "a mount that hangs on one node is flagged, and does not hang the rest" {
    mount_storage
    cluster root n1 mount --bind "$BACKING" "$MNT"
    hang_requests read '*'
    nodes --hosts n1,n2 --read-only "$MNT/data"
    cluster root n1 umount "$MNT"
    clear_faults
    assert_report '.exclude == "n2" and .nodes[1].paths[0].status == "hung"'
    assert_nothing_left
}

@test "a node that has lost the mount is the odd one, however fast its own disk" {
    mount_storage
    cluster root n2 umount "$MNT"
    nodes --hosts n1,n2 --read-only "$MNT"
    assert_report '.nodes[1].findings[0].text | test("not mounted")'
}

@test "a command that fails or takes too long is reported" {
    nodes --hosts n1,n2 --timeout 0.5s -- sh -c '[ "$(hostname)" = n1 ] || exec sleep 77'
    assert_report '.exclude == "n2" and [.nodes[].exit_status] == [0, 124]'
    login_exits 1 hither nodes --hosts n1 -- no-such-program
    assert_has "$OUT" 'failed on every node, with status 127'
    await is_gone_from n2 '^sleep 77'
}
