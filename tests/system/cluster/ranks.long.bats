#!/usr/bin/env bats
# Ranks on nodes and storage that hang or fail, which takes the time that hither waits for them.

load ../../support/helpers
load ../../support/cluster
load ranks

make_data() {
    noise $((2 * MIB)) data/a
    mkdir -m 777 state out
    chmod -R a+rX .
}

# The notes then go to /tmp, which these nodes share.
@test "a state folder that hangs costs a wait, and not the job" {
    fresh_caches hung
    hang_requests lookup '/state/ranks-v1*'
    HITHER_STATE=$MNT/state login_exits 0 hither run -- srun -N2 cksum "$MNT/data/a"
    assert "$(uniq "$OUT")" = "$(cksum "$MNT/data/a")"
    assert_has "$ERR" 'followed 2 ranks'
    has_cache n2
    HITHER_STATE=$MNT/state login_exits 3 hither why -- srun -N2 sh -c 'exit 3'
    assert_has "$ERR" 'hither saw 2 ranks'
}

@test "a supervisor that is stopped or killed costs a wait at most" {
    fresh_caches stopped
    local signal
    for signal in KILL STOP; do
        login_exits 0 hither run -- srun -w n2 sh -c 'pkill -'$signal' -x hither-node; cksum "$0"' "$MNT/data/a"
        assert "$(<"$OUT")" = "$(cksum "$MNT/data/a")"
        assert_has "$ERR" 'heard nothing from any rank of srun'
    done
    cluster root n2 pkill -KILL -x hither-node
}

@test "files that cannot arrive fail the job, and wait on their node" {
    fresh_caches full
    login_exits 125 hither run --write-back "$MNT/out" -- srun -w n2 sh -c \
        'umask 0; echo "change 28 /out/*" >>"$1"; echo result >"$0/file"' "$MNT/out" "$WORK/faults"
    assert_has "$ERR" '^hither: on n2: .*hither recover'
    clear_faults
    login_exits 0 srun -w n2 hither recover
    assert "$(<"$BACKING/out/file")" = result
}

@test "a node whose uploader is killed with its ranks is named, and fails the run" {
    fresh_caches lost
    login_exits 125 hither run --write-back "$MNT/out" -- sh -c 'srun -w n2 pkill -KILL -x hither-node; true'
    assert_has "$ERR" "may not all have arrived; run 'hither recover' on n2"
    assert_lacks "$ERR" 'wrote back'
}

@test "there is no verdict if a rank's record breaks off long before the others end" {
    login_exits 137 hither why -- srun -w n1,n2 sh -c \
        'sleep 2; [ $SLURM_PROCID = 0 ] || kill -KILL $PPID; sleep 8'
    assert_has "$ERR" '^No verdict: hither heard nothing from rank 1 on n2 after'
}

@test "RELION's ranks on three nodes get the plain result, and are diagnosed" {
    require mpirun.openmpi relion_refine_mpi
    local mpirun=(mpirun.openmpi --bind-to none --mca mpi_yield_when_idle 1 -n 3) way
    local bench=$BATS_TEST_DIRNAME/../../../bench classify
    PYTHONPATH=$bench "$PYTHON" -c 'import pathlib, relion, sys
relion.STACKS, relion.SELECTED = 20, {relion.FEW: 300}
relion.make_project(pathlib.Path(sys.argv[1]), 1)' "$BACKING/state"
    read -ra classify < <(PYTHONPATH=$bench "$PYTHON" -c 'import relion; print(*relion.CLASSIFY)')
    chmod -R a+rX "$BACKING"
    wait_until_at_rest
    for way in why run; do
        fresh_caches "$way" rtt_us=10000
        install -d -o nobody "$way"
        login_exits 0 salloc -Q -N3 env -C "$MNT/state" hither "$way" -- "${mpirun[@]}" \
            relion_refine_mpi --i few.star --o "$WORK/$way/run" "${classify[@]}"
        cp "$ERR" "$way/log"
    done
    assert_has why/log '^Rank [12] on n[23], the slowest of 3 on 3 nodes, lost'
    assert_has run/log '^hither: followed 3 ranks on 3 nodes'
    has_cache n2
    has_cache n3
    PYTHONPATH=$bench "$PYTHON" -c 'import pathlib, relion
assert relion.alike(*(relion.classified(pathlib.Path(way)) for way in ("why", "run")))'
}
