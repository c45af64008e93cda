#!/usr/bin/env bats
# `hither submit`, `where` and `stage` across the nodes of the test cluster.

load ../../support/helpers
load ../../support/cluster

make_data() {
    noise $((4 * MIB)) data/{a,b} other/a
    chmod -R a+rX .
}

# Each node gets an empty cache of its own, and n2's gets the data.
stage_on_n2() {
    export HITHER_CACHE=$CLUSTER/scratch/${WORK##*/}
    mount_storage
    login_exits 0 hither stage "${1:---nodelist=n2}" "$MNT/data"
    assert_has "$OUT" '^n2: 8.4 MB in 2 files is in the cache'
}

# submit ARGUMENT...
submit() {
    login_exits 0 hither submit --data "$MNT/data" "$@"
    [[ $(<"$OUT") =~ ^Submitted\ batch\ job\ [0-9]+$ ]] || fail "it printed: $(<"$OUT")"
}

# Appends, so that a second run would show.
NOTE_HOST=(sh -c 'hostname >>ran')

assert_ran_on() {
    await test -s ran
    await has_no_jobs
    assert_has ran "^($1)\$"
    assert "$(wc -l <ran)" -eq 1
    rm ran
}

occupy_n2() {
    BLOCKER=$(cluster login sbatch --parsable -w n2 -c 2 -o /dev/null --wrap 'touch busy; sleep 600')
    await test -e busy
}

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
    login_exits 1 hither submit --data "$MNT/data" -- -vH job.py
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
    mkdir site
    printf '#!/bin/sh\necho "Access/permission denied" >&2; exit 1\n' >site/scontrol
    chmod a+rx site site/scontrol
    login_exits 0 sh -c 'PATH=$PWD/site:$PATH exec "$@"' sh \
        hither submit --data "$MNT/data" -- "${NOTE_HOST[@]}"
    assert_has "$ERR" 'site forbids.*permission denied'
    assert_ran_on 'n[1-3]'
}

@test "a TERM while the job is held takes effect once it is released" {
    stage_on_n2
    mkdir site
    cat >site/scontrol <<'END'
#!/bin/sh
kill -TERM "$PPID"
PATH=${PATH#*:} exec scontrol "$@"
END
    chmod a+rx site site/scontrol
    login_exits 143 sh -c 'PATH=$PWD/site:$PATH "$@"; exit' sh \
        hither submit --wait 1h --data "$MNT/data" -- "${NOTE_HOST[@]}"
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

@test "srun -N3 hither run works, and hither run -- srun is harmless and says what to do" {
    stage_on_n2
    login_exits 0 srun -N3 hither run -q -- cksum "$MNT/data/a"
    assert "$(uniq -c "$OUT" | awk '{ print $1, $2 }')" = "3 $(cksum <"$BACKING/data/a" | cut -d' ' -f1)"
    login_exits 0 hither run --cache "$WORK/own" -- srun -N3 cksum "$MNT/data/a"
    assert "$(uniq "$OUT")" = "$(cksum "$MNT/data/a")"
    assert_has "$ERR" "put hither inside: 'srun ... hither run"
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
