#!/usr/bin/env bats
# A node on which a path or the command does not work is flagged, and no other. Load may get
# another flagged for its speed, so that part is for samples: see support/samples.bash.

load ../../support/helpers
load ../../support/cluster
load ../../support/samples
load nodes

@test "a mount that hangs on one node is flagged, and does not hang the rest" {
    mount_storage
    cluster root n1 mount --bind "$BACKING" "$MNT"
    hang_requests read '*'
    tapped answers.json --hosts n1,n2 --read-only "$MNT/data"
    cluster root n1 umount "$MNT"
    clear_faults
    assert_report '[.nodes[].paths[0].status] == ["ok", "hung"] and .nodes[1].flagged'
    assert_nothing_left
    judge_sample hung-mount --hosts n1,n2 /shared/data
    assert_report '.exclude == "n2"'
}

@test "a node that has lost the mount is the outlier, however fast its own disk" {
    mount_storage
    cluster root n2 umount "$MNT"
    nodes --hosts n1,n2 --read-only "$MNT"
    assert_report '.nodes[1].findings[0].text | test("not mounted")'
}

@test "a command that fails or takes too long is reported" {
    tapped answers.json --hosts n1,n2 -- sh -c '[ "$(hostname)" = n1 ] || exit 3'
    assert_report '[.nodes[].exit_status] == [0, 3] and .nodes[1].flagged'
    judge_sample failed-command --hosts n1,n2 -- sh
    assert_report '.exclude == "n2"'

    login_exits 1 hither nodes --json --hosts n2 --timeout 0.5s -- sleep 777
    assert_json "$OUT" '.nodes[0].exit_status == 124'
    await is_gone_from n2 '^sleep 777'
    login_exits 1 hither nodes --hosts n1 -- no-such-program
    assert_has "$OUT" 'failed on every node, with status 127'
}
