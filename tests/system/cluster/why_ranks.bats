#!/usr/bin/env bats
# One `hither why` before srun or mpirun reports on all ranks, or says that it cannot.

load ../../support/helpers
load ../../support/cluster
load ranks

make_data() {
    noise 4096 tiles/{1..60}
    chmod -R a+rX .
}

# Only rank 2, which is on n2, reads. The others wait for it, as the ranks of an MPI job would.
write_task() {
    cat >task <<END
#!/bin/sh
[ "\${OMPI_COMM_WORLD_RANK-\${PMI_RANK-\$SLURM_PROCID}}" = 2 ] && cat $MNT/tiles/* >/dev/null && touch done
until [ -e done ]; do sleep 0.3; done
END
    chmod 755 task
    rm -f 'done'
}

# report_has JQ_CONDITION
report_has() {
    login_exits 0 hither why --json record
    assert_json "$OUT" "$1"
}

@test "under each launcher, the report names the slow rank and its node" {
    require mpirun.openmpi mpirun.mpich
    local launcher
    for launcher in "${LAUNCHERS[@]}"; do
        fresh_caches why rtt_us=15000
        write_task
        # shellcheck disable=SC2086 # it has several words
        login_exits 0 hither why --record record --html page.html -- $launcher ./task
        assert_has "$ERR" '^Rank 2 on n2, the slowest of 4 on 2 nodes, lost'
        assert_has "$ERR" "hither run -- ${launcher%% *} "
        assert_has page.html '<tr><td>2</td><td>n2</td><td>slow-opens'
        report_has '.findings[0].cause == "slow-opens" and .host == "n2" and .exit_status == 0 and
            (.ranks | .count == 4 and .nodes == 2 and .reported == 2 and .missing == null)'
        assert_nothing_left
    done
}

@test "run --record, and why around run, record the ranks too" {
    local prefix
    for prefix in 'run --record record' 'why --record record -- hither run' 'run -- hither why --record record'; do
        fresh_caches "${#prefix}"
        write_task
        # shellcheck disable=SC2086 # it has several words
        login_exits 0 hither $prefix -- srun -N2 -n4 -w n1,n2 ./task
        assert_has "$ERR" 'followed 4 ranks on 2 nodes'
        report_has '.ranks | .count == 4 and .missing == null'
    done
}

@test "a rank that only takes longer than the others is named" {
    login_exits 0 hither why -- srun -N3 sh -c 'sleep $((SLURM_PROCID == 1 ? 4 : 0)).2'
    assert_has "$ERR" '^Rank 1 on n2, the slowest of 3 on 3 nodes, took .*, where half'
}

@test "ranks' losses are weighed against the whole job, and added up over its launches" {
    fresh_caches launches rtt_us=15000
    login_exits 0 hither why --record record -- sh -c 'srun cat "$0"/? >/dev/null; srun sleep 8' "$MNT/tiles"
    report_has '.findings == [] and (.ranks.slowest[0].command | startswith("/usr/bin/sleep"))'
    login_exits 0 hither why --record record -- sh -c 'for n in 1 2 3; do srun cat "$0"/$n? >/dev/null; done' "$MNT/tiles"
    report_has '.findings[0].cause == "slow-opens" and (.verdict | test("In all launches together"))'
}

@test "a rank that fails is named, and the others are not taken to lag" {
    login_exits 137 hither why --record record -- srun -w n1,n2 sh -c \
        '[ $SLURM_PROCID = 0 ] || kill -KILL $$; sleep 1'
    report_has '(.verdict | test("where half") | not) and any(.notes[]; test("Rank 1 on n2 ended with status 137"))'
}

@test "a script that starves by itself is reported on, and not its ranks" {
    fresh_caches script rtt_us=30000
    login_exits 0 hither why --record record -- sh -c 'cat "$0"/* >/dev/null; srun -N2 sleep 0.1' "$MNT/tiles"
    report_has '(.verdict | startswith("This job lost")) and .ranks.count == 2 and .ranks.reported == null'
}

@test "there is no verdict if a rank is out of sight, or the job waits for ssh" {
    require "$PROGRAMS/cat_static"
    login_exits 0 "$(install_without n2)" why --record record -- srun -N2 -w n1,n2 sleep 0.3
    report_has '.verdict == "No verdict: hither heard nothing from rank 1 of srun'\''s 2, on n2."'
    cp "$PROGRAMS/cat_static" .
    login_exits 0 hither why --record record -- srun -N2 ./cat_static /dev/null
    report_has '.verdict == "No verdict: hither heard nothing from any rank of srun."'
    login_exits 0 hither why --record record -- sh -c 'ssh n1 sleep 2; true'
    report_has '.verdict | test("^No verdict: .* waiting for ssh")'
    login_exits 0 hither why --record record -- sbatch -o /dev/null --wrap true
    report_has '.verdict | test("^No verdict: .* sbatch")'
    login_exits 0 hither why --record record -- env -u LD_PRELOAD srun -N2 sleep 2
    report_has '.verdict | test("^No verdict: .* waiting for srun")'
}

@test "ranks on this node are heard even if the state folder cannot be written" {
    require mpirun.openmpi
    HITHER_STATE=/proc/none login_exits 0 hither why --record record -- \
        mpirun.openmpi --oversubscribe -n 2 sleep 0.3
    report_has '.ranks | .count == 2 and .missing == null'
}
