#!/usr/bin/env bats
# --write-back for jobs on the test cluster. Its shared folder is on a local disk, hence --path.

load ../../support/helpers
load ../../support/cluster

setup_task() {
    export HITHER_CACHE=$CLUSTER/scratch/${WORK##*/}
    printf '%s\n' '#!/bin/sh' 'cat "$1" >"out/$(hostname)"' >task
    chmod 755 task
    login_exits 0 mkdir out
}

@test "submit passes --write-back on" {
    setup_task
    login_exits 0 hither submit --data task --path out --write-back out -- -w n2 -o log ./task task
    await grep -qs 'wrote back 1 file' log
    cmp task out/n2
    await has_no_jobs
}

@test "ranks on other nodes find what the job has written, and write beside it" {
    setup_task
    login_exits 0 sbatch --wait -w n1,n2 -o log --wrap \
        'hither run --path out --write-back out -- sh -c "echo input >out/first; srun ./task out/first"'
    assert "$(cat out/{n1,n2} | xargs)" = 'input input'
    assert_has log 'wrote back 3 files'
}
