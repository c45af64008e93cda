#!/usr/bin/env bats
# `hither run --output` for jobs that spread over the nodes of the test cluster.

load ../../support/helpers
load ../../support/cluster

# The cache is on each node's own scratch, so a local directory would be on one of them only.
setup_ranks() {
    export HITHER_CACHE=$CLUSTER/scratch/${WORK##*/}
    printf '%s\n' '#!/bin/sh' 'mkdir -p "$1" && echo result >"$1/$(hostname)"' >rank
    chmod 755 rank
}

@test "ranks on two nodes all deliver, to a directory and to an archive" {
    setup_ranks
    login_exits 0 sbatch --wait -w n1,n2 -o log --wrap 'hither run --output out -- srun ./rank {output} &&
        hither run --output out.zip -- srun ./rank {output}'
    assert "$(cd out && echo *)" = 'n1 n2'
    assert "$(unzip -Z1 out.zip | sort | xargs)" = 'n1 n2'
    assert_has log 'since its allocation has several nodes'
    assert -z "$(find . -name '.hither-*')"
}

@test "a job that is launched from outside an allocation delivers its output" {
    setup_ranks
    login_exits 0 hither run --output out -- srun -w n2 ./rank '{output}'
    assert_has "$ERR" 'since it uses srun'
    assert "$(cd out && echo *)" = n2
}

@test "a step on one node of the allocation keeps its local directory" {
    setup_ranks
    login_exits 0 sbatch --wait -w n1,n2 -o log --wrap 'srun -N1 -n1 -w n2 hither run --output out -- ./rank {output}'
    assert_has log 'by way of the folder'
    assert "$(cd out && echo *)" = n2
}

@test "submit passes --output-replace on" {
    setup_ranks
    login_exits 0 sh -c 'mkdir out && echo old >out/n2'
    login_exits 0 hither submit --data rank --output out --output-replace -- -w n2 ./rank '{output}'
    await grep -q result out/n2
    await has_no_jobs
}

@test "a program that runs srun by itself ends with 125, unless its allocation has one node" {
    setup_ranks
    echo 'import subprocess, sys; subprocess.run(["srun", "-w", "n2", "./rank", sys.argv[1]], check=True)' >driver.py
    login_exits 125 hither run --output lost -- "$PYTHON" driver.py '{output}'
    assert_has "$ERR" 'the job ran srun'
    login_exits 0 sbatch --wait -w n2 -o log --wrap "hither run --output out -- $PYTHON driver.py {output}"
    assert_has log 'by way of the folder'
    assert "$(cd out && echo *)" = n2
}
