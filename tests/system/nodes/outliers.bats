#!/usr/bin/env bats
# Sick nodes are flagged and healthy ones are not. The cluster is measured for real, and the verdict is
# on samples of what its nodes answer: see support/samples.bash.

load ../../support/helpers
load ../../support/cluster
load ../../support/cgroup
load ../../support/samples
load nodes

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

# assert_reads_take NODE MILLISECONDS: at least, unless load left the probe no time to measure them.
assert_reads_take() {
    assert_report ".nodes[$1].paths[0] | .random_read_ms >= $2 or
        any(.notes[]; test(\"stopped before\"))"
}

@test "a node with a throttled CPU and one with a slow mount are each flagged" {
    mount_storage
    throttle n2 25
    slow_down n3 rtt_us=20000
    local way status=0
    nodes --partition main "$MNT/data" && mv report.json slurm.json || status=1
    tapped answers.json --hosts 'n[1-3]' "$MNT/data" && mv report.json ssh.json || status=1
    release n2
    speed_up n3
    assert "$status" = 0
    for way in slurm ssh; do
        cp "$way.json" report.json
        assert_states 'ok ok ok'
        assert_report '.nodes[1].node.cpu_quota == 0.25'
        assert_reads_take 2 20
    done
    assert_nothing_left

    judge_sample throttled-and-slow --hosts 'n[1-3]' /shared/data
    assert_report '.exclude == "n[2-3]" and [.nodes[].repeats] == [0, 2, 2]'
    assert_report 'any(.nodes[1].findings[]; .figure == "effective_ghz")'
    assert_report 'all(.nodes[2].findings[]; .path == "/shared/data")'
}

@test "ten healthy rounds flag nobody" {
    mount_storage
    mkdir rounds
    local round
    for round in {0..9}; do
        tapped "rounds/$round.json" --hosts 'n[1-3]' "$MNT/data"
        assert_states 'ok ok ok'
        is_recording || break
    done
    use_sample healthy rounds
    for round in {0..9}; do
        replay "rounds/$round.json" --json --hosts 'n[1-3]' /shared/data
        assert_json "$OUT" '.exclude == null and [.nodes[].state] == ["ok", "ok", "ok"]'
    done
}

@test "the user's command is timed on each node, and the slow one is explained" {
    mount_storage
    slow_down n1 rtt_us=30000
    tapped answers.json --hosts 'n[1-3]' -- dd if="$MNT/data/large" of=/dev/null iflag=direct bs=4k count=40
    speed_up n1
    assert_report '[.nodes[].exit_status] == [0, 0, 0] and .nodes[0].command_seconds >= 40 * 0.03'
    assert_json answers.json 'all(.[].job[].record | fromjson; .calls.read_small.count >= 40)'

    use_sample slow-command answers.json
    replay answers.json --hosts 'n[1-3]' --html page.html -- dd
    assert_has "$OUT" '^n1: command '
    assert_has "$OUT" 'slow-storage'
    assert "$(tail -n 1 "$OUT")" = --exclude=n1
    assert_has page.html '<b>n1</b>: command'
}

@test "against an earlier day, storage that is slower for all is no node's fault" {
    mkdir days
    mount_storage
    tapped days/before.json --save saved.json --hosts n1,n2 "$MNT/data"
    unmount_storage
    mount_storage rtt_us=20000
    tapped days/after.json --against saved.json --hosts n1,n2
    assert_report '.paths == [env.MNT + "/data"] and any(.medians[]; .earlier > 0)'
    assert_reads_take 0 20

    use_sample two-days days
    replay days/before.json --save saved.json --hosts n1,n2 /shared/data
    replay days/after.json --json --against saved.json --hosts n1,n2
    assert_json "$OUT" '.exclude == null and any(.medians[]; .figure == "random_read_ms" and .worsened)'

    # Without --against, it goes by what was saved last.
    replay days/after.json --hosts n1,n2 /shared/data
    assert_has "$OUT" '^None of 2 nodes is odd, but /shared/data is slow from all of them'
    assert_has "$OUT" '^Worse on the whole than on'
}

@test "--together shows that a full link gives three nodes no more than one" {
    mount_storage link_mbs=150
    tapped answers.json --together --hosts 'n[1-3]' "$MNT/data"
    assert_report '[.scaling[].nodes] == [1, 2, 3] and .scaling[0].bytes_per_second > 0'
    ! is_recording || assert_counter peak_reads -gt 32

    judge_sample full-link --together --hosts 'n[1-3]' /shared/data
    assert_report '[.scaling[].nodes] == [1, 2, 3]'
    assert_report 'all(.scaling[]; .bytes_per_second > 0 and .bytes_per_second < 200e6)'
}

@test "with --together the nodes do work at the same time" {
    mkdir -m 777 arrived
    nodes --together --timeout 60s -- \
        sh -c 'touch "arrived/$(hostname)"; until [ "$(ls arrived | wc -l)" = 3 ]; do sleep 0.1; done'
    assert_report '[.nodes[].exit_status] == [0, 0, 0]'
}
