#!/usr/bin/env bats
# One `hither run` before srun or mpirun serves the ranks on every node, and changes nothing for them.

load ../../support/helpers
load ../../support/cluster
load ranks

make_data() {
    noise $((2 * MIB)) data/{a,b}
    chmod -R a+rX .
}

@test "under each launcher, each node has one helper and fetches each byte once" {
    require mpirun.openmpi mpirun.mpich
    local launcher number=0 sum
    sum=$(cat "$BACKING"/data/* | cksum)
    for launcher in "${LAUNCHERS[@]}"; do
        fresh_caches $((++number))
        rm -f started.*
        # shellcheck disable=SC2086 # it has several words
        login_exits 0 hither run -- $launcher sh -c 'mktemp started.XXXXXX >/dev/null
            until [ $(ls started.* | wc -l) = 4 ]; do sleep 0.05; done
            echo "$(hostname) $(pgrep -cx hither-helper) $(cat "$0"/* | cksum)"' "$MNT/data"
        assert "$(sort "$OUT" | xargs)" = "n1 1 $sum n1 1 $sum n2 1 $sum n2 1 $sum"
        assert_has "$ERR" '^hither: followed 4 ranks on 2 nodes'
        assert "$(grep -c '^hither: read 17 MB' "$ERR")" = 1
        assert_counter read_bytes -lt $((2 * 5 * MIB))
        has_cache n1
        has_cache n2
        assert_nothing_left
    done
}

@test "64 ranks on one node fetch each byte once" {
    fresh_caches crowd
    login_exits 0 hither run -- srun -N1 -n64 --overcommit cksum "$MNT/data/a"
    assert "$(uniq -c "$OUT" | awk '{ print $1, $2 }')" = "64 $(cksum <"$BACKING/data/a" | cut -d' ' -f1)"
    assert_has "$ERR" 'followed 64 ranks on 1 node'
    assert_counter read_bytes -lt $((3 * MIB))
}

@test "--write-back works on each node, and ranks find what the script has written" {
    require mpirun.openmpi mpirun.mpich
    local launcher number=0
    printf '%s\n' '#!/bin/sh' 'umask 0; dir=$1/$(hostname).$$; mkdir "$dir"' \
        'for n in 1 2 3 4 5; do cp "$1/input" "$dir/$n"; echo "did $n"; done' >task
    chmod 755 task
    for launcher in "${LAUNCHERS[@]}"; do
        fresh_caches $((++number))
        mkdir -m 777 "$BACKING/out$number"
        login_exits 0 hither run --write-back "$MNT/out$number" -- \
            sh -c 'echo text >"$0/input"; '"$launcher"' ./task "$0"; cat "$0"/n*/*' "$MNT/out$number"
        assert "$(grep -c '^text$' "$OUT") $(grep -c '^did' "$OUT")" = '20 20'
        assert "$(cat "$BACKING/out$number"/n*/* | grep -c text)" = 20
        assert_has "$ERR" '^hither: wrote back 21 files'
        assert_nothing_left
    done
}

# slowfs would give the files to root, so these are on a local disk, hence --path.
@test "MPI ranks write back too, and find what any rank has told them of" {
    require mpirun.openmpi mpirun.mpich
    local launcher number=0
    cp "$BATS_TEST_DIRNAME/mpi_writers.py" .
    for launcher in "${LAUNCHERS[@]:1:2}"; do
        fresh_caches $((++number))
        rm -rf out meeting
        install -d -o nobody out meeting
        # shellcheck disable=SC2086 # it has several words
        login_exits 0 hither run --path out --write-back out -- \
            $launcher "$PYTHON" mpi_writers.py out meeting
        assert "$(xargs <"$OUT")" = '20 20 20 20'
        assert "$(<out/together)" = 0123
        assert_has "$ERR" '^hither: wrote back 2[01] files'
    done
}

@test "a line that a launcher reads through a terminal waits for the files that it tells of" {
    require mpirun.openmpi
    local launcher number=0
    printf '%s\n' '#!/bin/sh' '[ -t 1 ] || exit 1' 'echo ok >"$1/file"; echo "$1/file"' \
        'until [ -e seen ]; do sleep 0.1; done' >task
    chmod 755 task
    for launcher in 'mpirun.openmpi -H n2' 'srun -u -w n2'; do
        fresh_caches $((++number)) rtt_us=20000
        mkdir -m 777 "$BACKING/told$number"
        rm -f seen
        login_exits 0 hither run -q --write-back "$MNT/told$number" -- sh -c \
            "$launcher"' ./task "$0" | { read -r file; cat "$file"; touch seen; }' "$MNT/told$number"
        assert "$(<"$OUT")" = ok
    done
}

# The launcher kills the writer's parent too, while most of its files are pending.
@test "after an aborted launch, the script goes on only once its files have arrived" {
    require mpirun.openmpi
    fresh_caches aborted rtt_us=20000
    mkdir -m 777 "$BACKING/aborted"
    cat >task <<'END'
#!/bin/bash
if [ "$OMPI_COMM_WORLD_RANK" = 0 ]; then
    until [ -e written.log ]; do sleep 0.05; done
    exit 1
fi
for n in {1..40}; do echo bad >"$1/$n"; done
echo >written.log
exec sleep 100
END
    chmod 755 task
    login_exits 0 hither run --write-back "$MNT/aborted" -- sh -c 'mpirun.openmpi -H n1,n2 ./task "$0" ||
        { ls "$0" | wc -l; rm -f "$0/40"; echo good >"$0/40"; }' "$MNT/aborted"
    assert "$(<"$OUT")" = 40
    await is_gone_from n2 'hither agent'
    assert "$(<"$BACKING/aborted/40")" = good
}

@test "the job's own change to a frozen folder shows on its other nodes, and in later runs" {
    mkdir -m 777 "$BACKING/frozen"
    local n
    for n in {1..200}; do echo old >"$BACKING/frozen/$n"; done
    chmod 666 "$BACKING"/frozen/*
    wait_until_at_rest
    fresh_caches frozen
    local run=(hither run -q --frozen "$MNT/frozen" -- sh -ec)
    login_exits 0 "${run[@]}" 'cat "$0"/* >/dev/null; srun -w n1,n3 sh -c "cat $0/* >/dev/null"
        srun -w n2 sh -c "echo rank >$0/57"; cat "$0/57"; srun -w n1 sh -c "cat $0/* >/dev/null; cat $0/57"
        echo head >"$0/58"; srun -w n1 cat "$0/58"' "$MNT/frozen"
    assert "$(xargs <"$OUT")" = 'rank rank head'
    login_exits 0 "${run[@]}" 'srun -w n3 cat "$0/57" "$0/58"' "$MNT/frozen"
    assert "$(xargs <"$OUT")" = 'rank head'
}

@test "the files of a rank that is killed arrive before the launcher ends" {
    fresh_caches killed rtt_us=20000
    mkdir -m 777 "$BACKING/killed"
    login_exits 137 hither run --write-back "$MNT/killed" -- srun -N2 -w n1,n2 \
        sh -c 'for n in 1 2 3; do echo $n >"$0/$SLURMD_NODENAME.$n"; done; kill -KILL $$' "$MNT/killed"
    assert "$(cat "$BACKING"/killed/* | xargs)" = '1 2 3 1 2 3'
}

# What is left of a rank's environment once numbers, and what hither sets for its own use, are gone.
environment_under() {
    login_exits 0 env LD_PRELOAD=libm.so.6 LD_LIBRARY_PATH=/none: 'BASH_FUNC_module%%=() { :; }' "$@"
    grep -Ev '^(HITHER_(SHM|PLAN|FOLLOW|LEADER)|LD_AUDIT|GLIBC_TUNABLES|.*_transports)=' "$OUT" |
        sed -E 's|:?/[^:=]*/libhither(-meter)?\.so$||; /^LD_PRELOAD=$/d; s/[0-9]+/N/g' | sort -u
}

@test "the ranks' environment is as without hither, however the launcher passes it on" {
    require mpirun.openmpi mpirun.mpich
    local launch
    echo '0-1 /usr/bin/env' >programs
    for launch in 'srun -N2 env' 'srun -N 2 --export=NONE /usr/bin/env' \
        'srun -N2 --export A=b,LD_LIBRARY_PATH=/other,LD_PRELOAD /usr/bin/env' \
        'env SLURM_EXPORT_ENV=HOME srun -N2 /usr/bin/env' 'srun -N2 --multi-prog programs' \
        'mpirun.openmpi -H n1 env : -H n2 env' \
        'srun -J test -N2 --export=NONE /usr/bin/env' 'mpirun.mpich -hosts n1,n2 env'; do
        # shellcheck disable=SC2086 # it has several words
        environment_under $launch >plain
        # shellcheck disable=SC2086
        environment_under hither run --cache "$CLUSTER/scratch/env" -- $launch >served
        diff plain served
        assert_has "$ERR" 'followed 2 ranks on 2 nodes'
    done
}

@test "Open MPI with a list of variables of its own runs as it did" {
    require mpirun.openmpi
    fresh_caches list
    login_exits 0 hither run -- mpirun.openmpi --mca mca_base_env_list_delimiter , \
        --mca mca_base_env_list A=1,B=2 -H n1 printenv B
    assert "$(<"$OUT")" = 2
    install -D /dev/stdin own/.openmpi/mca-params.conf <<<'mca_base_env_list = B=3'
    login_exits 0 env HOME="$WORK/own" hither run -- mpirun.openmpi -H n1 printenv B
    assert "$(<"$OUT")" = 3
    assert_has "$ERR" 'heard nothing from any rank'
}

@test "a rank can signal the process group that it would lead" {
    require mpirun.openmpi
    fresh_caches group
    local words
    for words in 'run -- srun' 'why -- srun' 'run -- mpirun.openmpi -H n1'; do
        # shellcheck disable=SC2086 # it has several words
        login_exits 0 hither $words bash -c 'sleep 100 & trap "" TERM; kill -TERM -- -$$ || exit 1
            wait $!; echo $? $((${SLURM_TASK_PID-$$} == $$))'
        assert "$(<"$OUT")" = '143 1'
    done
}

@test "a rank keeps its name, its arguments and its input, and a later --export is its own" {
    fresh_caches names
    printf '%s\n' '#!/bin/sh -e' 'echo "$(cat /proc/$$/comm) $0 $# $1 $2 $(cat)"' >script
    chmod 755 script
    login_exits 0 sh -c 'echo input | "$@"' sh hither run -- srun -J script --quiet ./script --export=NONE 'a b' ''
    assert "$(<"$OUT")" = "script $WORK/./script 3 --export=NONE a b input"
}

@test "the launcher sees a rank's exit status or its signal, and a missing program" {
    fresh_caches statuses
    local command plain
    for command in 'exit 7' 'kill -SEGV $$' 'kill -TERM $$'; do
        cluster login srun -w n1 sh -c "ulimit -c 0; $command" 2>expected && plain=0 || plain=$?
        login_exits "$plain" hither run -q -- srun -w n1 sh -c "ulimit -c 0; $command"
        diff <(grep 'task 0' expected) <(grep 'task 0' "$ERR")
    done
    login_exits 2 hither run -q -- srun -w n1 no-such-program
}

@test "a signal for the job reaches each rank once" {
    fresh_caches signals
    cluster login hither run -q -- srun -N2 -w n1,n2 "$PYTHON" -c '
import os, signal, time
node = os.environ["SLURMD_NODENAME"]
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN, signal.SIGUSR1])
open("ready." + node, "w").close()
signal.sigwait([signal.SIGUSR1])
print(node, "again" if signal.sigtimedwait([signal.SIGUSR1], 1) else "once")' >"$OUT" 3>&- &
    await test -e ready.n1 -a -e ready.n2
    cluster root ctl pkill -USR1 -f '^hither run'
    wait $!
    assert "$(sort "$OUT" | xargs)" = 'n1 once n2 once'
}

@test "a rank that fails ends an MPI job, while others on its node still run" {
    require mpirun.openmpi
    fresh_caches abort
    login_exits 9 hither run -- mpirun.openmpi -H n1:2 --bind-to none sh -c \
        'touch up.$OMPI_COMM_WORLD_RANK; [ $OMPI_COMM_WORLD_RANK = 1 ] && exec sleep 600
         until [ -e up.1 ]; do sleep 0.05; done; exit 9'
    await is_gone_from n1 'sleep 600'
}

@test "a batch script under submit, and one with hither env, have their steps served" {
    fresh_caches batch
    printf '%s\n' '#!/bin/bash' '#SBATCH -N2 -w n1,n2 -o log' "srun cksum $MNT/data/a" \
        "srun -N1 -n1 -w n2 cksum $MNT/data/b" >job.sh
    login_exits 0 hither submit --data "$MNT/data" -- --wait job.sh
    assert_has log 'followed 3 ranks on 2 nodes'
    has_cache n2
    fresh_caches env
    login_exits 0 sbatch --wait -N2 -w n1,n2 -o log --wrap \
        "eval \"\$(hither env)\"; exec srun cksum $MNT/data/a"
    assert "$(wc -l <log)" = 2
    has_cache n2
}

@test "a rank that is a hither run keeps its own settings" {
    fresh_caches outer
    login_exits 0 hither run -- srun -w n2 hither run --cache "$HITHER_CACHE-own" -- cksum "$MNT/data/a"
    assert "$(grep -c '^hither: read 2.1 MB' "$ERR")" = 1
    assert "$(grep -c 'heard nothing\|nothing to speed up' "$ERR")" = 0
    HITHER_CACHE=$HITHER_CACHE-own has_cache n2
}

@test "a node that lacks hither, or cannot start it, costs one line" {
    fresh_caches lacking
    local command
    command=$(install_without n2)
    for _ in 1 2; do
        login_exits 0 "$command" run -- srun -N2 -w n1,n2 sh -c 'cat "$0" | cksum' "$MNT/data/a"
        assert "$(uniq "$OUT")" = "$(cksum <"$BACKING/data/a")"
        assert "$(grep -cv '^hither: ' "$ERR") $(grep -c n2 "$ERR")" = '0 1'
        assert_has "$ERR" "heard nothing from rank 1 of srun's 2, on n2"
        mkdir -p "$CLUSTER/nodes/n2/scratch/${WORK##*/}-tree"
        cp -a "$CLUSTER/lib" "$CLUSTER/nodes/n2/scratch/${WORK##*/}-tree"
    done
}

@test "what nodes have to say is said once, and a bad cache on one does not fail the job" {
    fresh_caches bad
    touch "$CLUSTER"/nodes/n{2,3}/scratch/"${HITHER_CACHE##*/}"
    login_exits 0 hither run -- srun -N3 cksum "$MNT/data/a"
    assert "$(grep -c '^hither: on n2 and elsewhere: running without a cache' "$ERR")" = 1
    has_cache n1
}

@test "it says so where it cannot follow, and not where nothing is launched" {
    require mpirun.openmpi
    fresh_caches ssh
    login_exits 0 hither run -- sh -c 'ssh n1 true; true'
    assert_has "$ERR" "put hither inside: 'ssh ... hither run"
    login_exits 0 hither run -- sbatch --wait -o log --wrap 'srun sh -c "pgrep -cx hither-node; true"'
    assert "$(<log)" = 0
    login_exits 0 hither run -- sh -c 'srun --version; mpirun.openmpi -V'
    assert "$(grep -c 'heard\|inside' "$ERR")" = 0
}
