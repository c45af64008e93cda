#!/usr/bin/env bats
# How `hither nodes` chooses nodes, what it sends them, and that it leaves nothing behind.

load ../../support/helpers
load ../../support/cluster
load nodes

is_running() {
    [[ $(cluster login squeue -h -o %T -j "$1") == RUNNING ]]
}

@test "busy, drained and unknown nodes are listed with the reason" {
    local job
    job=$(cluster login sbatch --parsable -w n1 -c 2 -o /dev/null --wrap 'sleep 600')
    await is_running "$job"
    cluster root ctl scontrol update nodename=n2 state=drain reason='bad <fan> | noise'
    SQUEUE_STATES=PD SINFO_PARTITION=none nodes --nodelist 'n[1-4]' "$WORK"
    login_exits 1 hither nodes --nodelist n1,n2
    cluster root ctl scontrol update nodename=n2 state=resume
    cluster login scancel "$job"
    assert_states 'busy drained ok unreachable'
    assert_report '.nodes[1].reason == "bad <fan> | noise"'
    assert_has "$OUT" '^n1: busy \(all its CPUs are allocated\)'
    assert_nothing_left
}

@test "a reservation's nodes are probed through it" {
    cluster root ctl scontrol create reservation reservationname=beam nodes=n3 users=nobody \
        starttime=now duration=10
    nodes --reservation beam "$WORK"
    mv report.json reserved.json
    nodes --nodelist n2,n3 "$WORK"
    cluster root ctl scontrol delete reservationname=beam
    assert_states 'ok busy'
    cp reserved.json report.json
    assert_report '[.nodes[] | .name, .state] == ["n3", "ok"]'
    login_exits 1 hither nodes --reservation none
    assert_has "$ERR" "no reservation 'none'"
    login_exits 1 hither nodes --partition none
}

@test "inside an allocation, its nodes are probed with no new job" {
    login_exits 0 salloc -Q -N 2 -w n1,n3 -c 2 hither nodes --json --time 0.2s "$WORK"
    cp "$OUT" report.json
    assert_report '[.nodes[] | .name, .state, .node.host] == ["n1", "ok", "n1", "n3", "ok", "n3"]'
}

@test "hosts come from the config file, and one that cannot be reached is listed" {
    mkdir -p "$XDG_CONFIG_HOME/hither"
    echo 'hosts = n1, elsewhere' >"$XDG_CONFIG_HOME/hither/config.ini"
    TMPDIR=$CLUSTER/scratch nodes
    assert_states 'unreachable ok'
    assert_report '.paths == [env.WORK, "scratch"] and .nodes[0].reason != ""'
}

@test "hosts come from a file, for ssh and for Slurm" {
    printf '# ours\r\nn1 slots=2\r\nn3:2\r\nn1\r\n' >hosts
    local way
    for way in --hosts --nodelist; do
        login_exits 0 hither stage --json "$way" @hosts "$WORK/hosts"
        cp "$OUT" report.json
        assert_report '[.nodes[] | .name, .ok] == ["n1", true, "n3", true]'
    done
    echo 'n1;x' >>hosts
    login_exits 2 hither nodes --hosts @hosts
    assert_has "$ERR" "line 5, 'n1;x'"
}

@test "paths and arguments arrive as they are" {
    local hostile=$'-o a\'b "$(touch hit)";`touch hit`\n\xff*' way
    cluster login mkdir "./$hostile"
    for way in --nodelist=n1 --hosts=n1; do
        nodes "$way" "./$hostile" -- sh -c 'printf %s "$1" >got' sh "$hostile"
        assert_report '.nodes[0] | .paths[0].status == "ok" and .exit_status == 0'
        assert "$(<got)" = "$hostile"
        rm got
    done
    assert -z "$(find "$WORK" "$CLUSTER/home" -name hit)"
}

@test "a host name cannot be an option, a file or shell text" {
    local name
    for name in -oProxyCommand=x 'n1;x' '$(x)' /etc/hosts 'n[3-1]' 'n[1-999999999]' ','; do
        login_exits 2 hither nodes --hosts="$name"
        login_exits 2 hither nodes --nodelist="$name"
    done
    login_exits 2 hither nodes --hosts n1 --partition main
}

@test "Ctrl-C and SIGKILL leave no job and no process" {
    local way signal
    for way in "${WAYS[@]}"; do
        for signal in INT KILL; do
            rm -f started
            cluster login env --default-signal=INT hither nodes "$way" -- \
                sh -c 'touch started; exec sleep 888' >/dev/null 2>&1 3>&- &
            await test -e started
            cluster root ctl pkill "-$signal" -xf 'hither nodes .*'
            wait $! || true
            assert_nothing_left
            for node in n1 n2 n3; do await is_gone_from "$node" '^sleep 888'; done
        done
    done
}

@test "--save and --against touch only results" {
    echo precious >notes
    login_exits 1 hither nodes --save notes
    login_exits 1 hither nodes --against notes
    assert_has "$ERR" 'holds no results'
    assert "$(<notes)" = precious
}
