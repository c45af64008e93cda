#!/usr/bin/env bats
# Sick nodes are flagged and healthy ones are not, through Slurm and through ssh.
# HEALTHY_ROUNDS sets how many rounds must flag nobody; they take the two ways in turn.

load ../support/helpers
load ../support/cluster
load ../support/cgroup
load nodes
load ../support/quiet

# throttle NODE PERCENT, until `release NODE`
throttle() {
    make_cpu_group "$2"
    move_to "$GROUP" "$1"
}

release() {
    move_to "${GROUP%/*}" "$1"
    await rmdir "$GROUP"
}

move_to() {
    local pid
    for pid in $(cluster pids "$2"); do echo "$pid" >"$1/cgroup.procs" || true; done
}

# slow_down NODE OPTIONS: it gets another mount on $MNT, until `speed_up NODE`.
slow_down() {
    MNT=$WORK/slow mount_storage "$2"
    cluster root "$1" mount --bind "$WORK/slow" "$MNT"
}

speed_up() {
    cluster root "$1" umount -l "$MNT"
    MNT=$WORK/slow unmount_storage
}

@test "a node with a throttled CPU and one with a slow mount are each flagged" {
    mount_storage
    throttle n2 25
    slow_down n3 rtt_us=20000
    local way status=0
    for way in 0 1; do nodes "${WAYS[way]}" "$MNT/data" && mv report.json "$way.json" || status=1; done
    release n2
    speed_up n3
    assert "$status" = 0
    for way in 0 1; do
        cp "$way.json" report.json
        assert_report '.exclude == "n[2-3]" and [.nodes[].repeats] == [0, 2, 2]'
        assert_report 'any(.nodes[1].findings[]; .figure == "effective_ghz")'
        assert_report '.nodes[1].node.cpu_quota == 0.25'
        assert_report 'all(.nodes[2].findings[]; .path == env.MNT + "/data")'
    done
    assert_nothing_left
}

@test "ten healthy rounds flag nobody" {
    mount_storage
    local round
    for ((round = 0; round < ${HEALTHY_ROUNDS:-10}; round++)); do
        nodes "${WAYS[round % 2]}" "$MNT/data"
        assert_states 'ok ok ok'
        assert_report '.exclude == null'
    done
}

@test "the user's command is timed on each node, and the slow one is explained" {
    mount_storage
    slow_down n1 rtt_us=30000
    login_exits 0 hither nodes --html page.html -- dd if="$MNT/data/large" of=/dev/null \
        iflag=direct bs=4k count=40
    speed_up n1
    assert_has "$OUT" '^n1: command .*slow-storage'
    assert "$(tail -n 1 "$OUT")" = --exclude=n1
    assert_has page.html '<b>n1</b>: command'
}

@test "against an earlier day, storage that is slower for all is no node's fault" {
    mount_storage
    nodes --save before.json --hosts n1,n2 "$MNT/data"
    unmount_storage
    mount_storage rtt_us=20000
    nodes --against before.json --hosts n1,n2
    assert_report '.exclude == null'
    assert_report 'any(.medians[]; .figure == "random_read_ms" and .worsened)'
}

@test "--together shows that a full link gives three nodes no more than one" {
    mount_storage link_mbs=150
    nodes --together "$MNT/data"
    assert_report '[.scaling[].nodes] == [1, 2, 3]'
    assert_report 'all(.scaling[]; .bytes_per_second > 0 and .bytes_per_second < 200e6)'
    assert_counter peak_reads -gt 32
}
