#!/usr/bin/env bats
# `hither submit`, `where` and `stage` across the nodes of the test cluster.

load ../../support/helpers
load ../../support/cluster
load submit

@test "a job lands on the node that holds its data, and reads it there" {
    stage_on_n2
    login_exits 0 hither where --best "$MNT/data"
    assert "$(<"$OUT")" = n2
    submit --wait 1h -- sh -c 'cat "$0"/* >got; hostname >>ran' "$MNT/data"
    assert_ran_on n2
    assert_same_bytes got "$BACKING"/data/*
    assert_counter read_bytes -lt $((9 * MIB))
    await is_gone_from ctl '^hither '
}

@test "with that node busy it runs elsewhere after the wait, but not where the user forbade" {
    stage_on_n2
    occupy_n2
    local began=$EPOCHSECONDS
    submit --wait 4s -- --exclude=n1 sh -c 'date +%s >began; hostname >>ran'
    await test -s ran
    cluster login scancel "$BLOCKER"
    assert_ran_on n3
    assert "$(<began)" -ge $((began + 4))
}

@test "with that node drained it runs at once" {
    stage_on_n2
    cluster root ctl scontrol update nodename=n2 state=drain reason=test
    submit --wait 1h -- "${NOTE_HOST[@]}"
    await test -s ran || true
    cluster root ctl scontrol update nodename=n2 state=resume
    assert_ran_on 'n1|n3'
}

@test "a batch script keeps its #SBATCH lines, its arguments, and the text that was submitted" {
    stage_on_n2
    occupy_n2
    printf '%s\n' '#!/bin/bash' '#SBATCH -o "my log"' '#SBATCH -x n3 # not there' 'set -u' \
        'printf "%s|" "$SLURM_JOB_NAME" "$SLURM_CPUS_PER_TASK" "${HITHER_SHM:+served}" "$@"' \
        'hostname >>ran' >job.sh
    submit --wait 1h --sbatch --cpus-per-task=2 job.sh -n -- 'a b' "it's \$HOME"
    echo 'exit 1' >job.sh
    cluster login scancel "$BLOCKER"
    assert_ran_on n2
    assert_has 'my log' '^job\.sh\|2\|served\|-n\|--\|a b\|it.s [$]HOME\|'
}

@test "sbatch's rarer forms run the job once or are refused, and leave none held" {
    stage_on_n2
    mkdir -m 777 sub
    printf '%s\n' '#!/usr/bin/python3' '#SBATCH --chdir=sub' 'open("../ran", "a").write("py\n")' >job.py
    login_exits 0 hither submit --data "$MNT/data" -- --pars job.py
    assert_has "$OUT" '^[0-9]+$'
    assert_ran_on py
    login_exits 0 hither submit --data "$MNT/data" -- -Q "${NOTE_HOST[@]}"
    assert_ran_on 'n[1-3]'
    login_exits 0 hither submit --data "$MNT/data" -- --parsable -vHJheld job.py
    job_shows "$(<"$OUT")" '%j %r' '^held JobHeldUser'
    assert_has "$ERR" '^hither: sbatch: .* loaded'
    cluster login scontrol release "$(<"$OUT")"
    assert_ran_on py
    login_exits 1 hither submit --data "$MNT/data" -- --no-such-option job.py
    assert_has "$ERR" "unrecognized option '--no-such-option'"
    login_exits 1 hither submit --data "$MNT/data" -- --wra true
    assert_has "$ERR" 'not --wrap'
    login_exits 1 hither submit --data "$MNT/data" --sbatch job.py -- true
    assert_has "$ERR" 'neither an option nor its value'
    sed -i 1d job.py
    login_exits 1 hither submit --data "$MNT/data" job.py
    has_no_jobs
}

@test "jobs for data that no node holds yet stay together" {
    stage_on_n2
    for _ in 1 2; do
        login_exits 0 hither submit --wait 1h --data "$MNT/other" -- -c 2 "${NOTE_HOST[@]}"
    done
    await has_no_jobs
    assert "$(uniq -c ran | awk '{ print $1 }')" = 2
}

@test "where the site forbids the release, it says so and the job runs once" {
    stage_on_n2
    site_has scontrol <<<'echo "Access/permission denied" >&2; exit 1'
    on_site 0 -- "${NOTE_HOST[@]}"
    assert_has "$ERR" 'site forbids.*permission denied'
    assert_ran_on 'n[1-3]'
}

@test "a TERM while the job is held takes effect once it is released" {
    stage_on_n2
    site_has scontrol <<<'kill -TERM "$PPID"'
    on_site 143 --wait 1h -- "${NOTE_HOST[@]}"
    assert_has "$OUT" '^Submitted batch job [0-9]+$'
    assert_ran_on n2
}

@test "--dry-run shows the choice, the reason and the command, and submits nothing" {
    stage_on_n2
    login_exits 0 hither submit --dry-run --data "$MNT/data" -- echo 'a b'
    assert_has "$OUT" '^# preferring n2, with 100% of the 8.4 MB'
    assert_has "$OUT" "^sbatch .*'--exclude=n\\[1,3\\]'"
    assert_has "$OUT" "hither run -- echo 'a b'"
    has_no_jobs
}

@test "a job that its data's node cannot run starts at once on others" {
    stage_on_n2
    submit --wait 1h -- -C big "${NOTE_HOST[@]}"
    assert_has "$ERR" 'taking any node, as the job does not fit on n2'
    assert_ran_on n1
    printf '%s\n' '#!/bin/sh' '#SBATCH --nodes 3' 'echo "$SLURM_JOB_NUM_NODES" >>ran' >job.sh
    submit --wait 1h job.sh
    assert_ran_on 3
    SBATCH_GRES=gpu:1 plan -- true
    assert_has "$OUT" 'does not fit on n2'
    plan -- -N1-3 true
    assert_has "$OUT" 'would get fewer nodes from n2'
    login_exits 1 hither submit --data "$MNT/data" -- --mem 2G true
    assert_has "$ERR" 'sbatch: error'
}

@test "nodes with less of the data are next, and a claim fits the job too" {
    mount_storage
    plan -- -N2 true
    assert_has "$OUT" '^# no usable node holds the data yet; preferring n\[[1-3][-,][1-3]\] '
    submit -- -x n1 "${NOTE_HOST[@]}"
    assert_ran_on 'n[23]'
    plan -- -C big true
    assert_has "$OUT" '^# no usable node holds the data yet; preferring n1 '
    note n2 a b
    note n1 a
    plan -- -C big true
    assert_has "$OUT" '^# preferring n\[1-2\], with 50% '
}

@test "the wait that Slurm expects is weighed against what the node is worth" {
    stage_on_n2
    occupy_n2 --time=10:00:00
    SLURM_TIME_FORMAT=relative plan --wait 1h -- true
    assert_has "$OUT" '^# taking any node, as Slurm expects .* later on n2, which is worth only 1 h'
    plan -- true
    assert_has "$OUT" '^# taking any node, as Slurm expects '
    plan --wait 11h -- true
    assert_has "$OUT" '^# preferring n2, .*; Slurm expects the job to start .* later there'
    plan -- --dependency "afterok:$BLOCKER" true
    assert_has "$OUT" '^# preferring n2, '
    cluster root ctl scontrol update job "$BLOCKER" TimeLimit=UNLIMITED
    plan -- true
    assert_has "$OUT" '^# preferring n2, .* for 1(.0)? s; Slurm cannot say when'
    truncate -s 600G "$BACKING/large"
    printf '{"node":"n2","held":[["%s",%d]]}' "$MNT/large" $((600 << 30)) >large.json
    install -D -m 644 large.json large-state/nodes-v1/n2
    login_exits 0 hither submit --dry-run --state large-state --data "$MNT/large" -- true
    assert_has "$OUT" '^# taking any node, as Slurm cannot say when .* there is no --wait'
    plan --wait 1h -- true
    assert_has "$OUT" '^# preferring n2, .*; Slurm cannot say when'
    cluster login scancel "$BLOCKER"
}

@test "behind a long queue of jobs with no time limit, the holder is still preferred" {
    stage_on_n2
    for _ in {1..12}; do cluster login sbatch -Q -N3 -c2 -o /dev/null --wrap 'sleep 600'; done
    plan -- true
    cluster login scancel --user nobody
    assert_has "$OUT" '^# preferring n2, '
}

@test "of several partitions, only those that can start the job count" {
    stage_on_n2
    cluster root ctl scontrol create PartitionName=short Nodes=n2 MaxTime=1:00:00
    cluster root ctl scontrol create PartitionName=long Nodes=n1,n3
    local limit
    for limit in 60 59:59 1:00:00 0-1; do
        plan -- -p short,long -t "$limit" true
        assert_has "$OUT" '^# preferring n2, '
    done
    for limit in 61 1:00:01 0-1:01 1-0 UNLIMITED; do
        plan -- -p short,long -t "$limit" true
        assert_has "$OUT" '^# no usable node holds the data yet; preferring n[13] '
    done
    cluster root ctl scontrol update PartitionName=short State=DOWN
    submit --wait 1h -- -p short,long "${NOTE_HOST[@]}"
    assert_ran_on 'n[13]'
    cluster root ctl scontrol delete PartitionName=short
    cluster root ctl scontrol delete PartitionName=long
}

@test "the wait starts when the dependencies are met, and a cancelled job leaves nothing" {
    stage_on_n2
    occupy_n2
    local first second
    first=$(cluster login sbatch --parsable --hold -o /dev/null --wrap true)
    second=$(cluster login sbatch --parsable --hold -o /dev/null --wrap true)
    submit --wait 1h -- -d "afterok:$first:$second" true
    cluster login scancel "$(awk '{ print $NF }' "$OUT")"
    await has_no_tiny_job
    submit --wait 3s -- -d "afterany:$first:$second" sh -c 'date +%s >began; hostname >>ran'
    cluster login scancel "$first"
    await tiny_job_awaits "$second"
    local met=$EPOCHSECONDS
    cluster login scancel "$second"
    await test -s ran
    cluster login scancel "$BLOCKER"
    assert_ran_on 'n1|n3'
    assert "$(<began)" -ge $((met + 3))
}

@test "--cpus, --mem and --gpus are what the job gets, unless sbatch's options contradict them" {
    stage_on_n2
    submit --wait 1h --cpus 2 --mem 300MB --gpus 1 -- \
        sh -c 'echo "$(hostname) $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE $SLURM_JOB_GPUS" >>ran'
    assert_ran_on 'n1 2 287 0'
    plan --cpus 2 --mem 1G --gpus 1 -- -c2 --mem=1024 --gres gpu:1 true
    assert_has "$OUT" '^sbatch --job-name=true -c2 --mem=1024 --gres gpu:1 SCRIPT$'
    printf '%s\n' '#!/bin/sh' '#SBATCH --mem-per-cpu 100' >job.sh
    login_exits 1 hither submit --data "$MNT/data" --mem 1G job.sh
    assert_has "$ERR" "--mem 1024M contradicts sbatch's --mem-per-cpu=100 in the script"
    login_exits 1 hither submit --data "$MNT/data" --cpus 2 -- -c 1 true
    assert_has "$ERR" "--cpus 2 contradicts sbatch's --cpus-per-task=1;"
    SBATCH_GRES=gpu:a100:2 login_exits 1 hither submit --data "$MNT/data" --gpus 1 -- true
    assert_has "$ERR" '--gres=gpu:a100:2 from an SBATCH_ variable'
}

@test "options of a newer sbatch or of a plugin work, and sbatch is never asked with the command" {
    stage_on_n2
    site_has sbatch <<'END'
echo "$*" >>calls
for word do
    shift
    if [ "$is_value" ]; then is_value=; continue; fi
    case $word in --new-flag | -Y) ;; --new-value) is_value=yes ;; *) set -- "$@" "$word" ;; esac
done
END
    printf '%s\n' '#!/bin/sh' '#SBATCH --requeue --comment -H' 'echo "$(hostname) $*" >>ran' >job.sh
    on_site 0 --wait 1h -- --new-value hostname -Y --new-flag job.sh word
    assert_ran_on 'n2 word'
    assert_has calls '^--test-only --new-flag --version$'
    assert_lacks calls '(job\.sh|word|hostname).*--version'
}

@test "an estimate that is not understood costs only the preference" {
    stage_on_n2
    site_has sbatch <<<'case $1 in --test-only) echo "Job 1 to start at teatime" >&2; exit ;; esac'
    on_site 0 -- "${NOTE_HOST[@]}"
    assert_has "$ERR" 'taking any node, as Slurm gives no start time .* not understood'
    assert_ran_on 'n[1-3]'
}

@test "srun -N3 hither run works, and hither run -- srun does with a cache that the nodes cannot share" {
    stage_on_n2
    login_exits 0 srun -N3 hither run -q -- cksum "$MNT/data/a"
    assert "$(uniq -c "$OUT" | awk '{ print $1, $2 }')" = "3 $(cksum <"$BACKING/data/a" | cut -d' ' -f1)"
    login_exits 0 hither run --cache "$WORK/own" -- srun -N3 cksum "$MNT/data/a"
    assert "$(uniq "$OUT")" = "$(cksum "$MNT/data/a")"
    assert_has "$ERR" 'on n1 and elsewhere: running without a cache'
}

@test "over ssh the job gets its directory and its arguments, and gives its output and status" {
    stage_on_n2 --hosts=n2
    local hostile=$'a\'b "$(touch hit)" $HOME\n*'
    login_exits 7 hither submit --hosts 'n[1-3],gone' --wait 0 --data "$MNT/data" -- \
        sh -c 'hostname; pwd; printf %s "$0"; echo oops >&2; exit 7' "$hostile"
    assert "$(<"$OUT")" = "n2"$'\n'"$WORK"$'\n'"$hostile"
    assert_has "$ERR" '^oops$'
    login_exits 125 hither submit --hosts gone --data "$MNT/data" -- true
}

@test "Ctrl-C reaches it, and --detach leaves it running with a log" {
    stage_on_n2 --hosts=n2
    cluster login env --default-signal=INT hither submit --hosts n2 --data "$MNT/data" -- \
        sh -c 'trap "touch caught; exit 3" INT; touch started; while :; do sleep 0.1; done' 3>&- &
    await test -e started
    cluster root ctl pkill -INT -f '^hither submit'
    local status=0
    wait $! || status=$?
    assert "$status" = 3
    login_exits 0 hither submit --hosts n2 --detach --log log --data "$MNT/data" -- \
        sh -c 'until [ -e go ]; do sleep 0.1; done; echo done'
    touch go
    await grep -q '^done' log
}

@test "--refresh corrects a stale note" {
    stage_on_n2
    rm -r "$CLUSTER/nodes/n2/scratch/${WORK##*/}"
    login_exits 0 hither where --best "$MNT/data"
    login_exits 1 hither where --refresh --best "$MNT/data"
    login_exits 1 hither where --best "$MNT/data"
}
