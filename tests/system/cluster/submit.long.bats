#!/usr/bin/env bats
# `hither submit` with the kinds of Slurm job that have to be waited for.

load ../../support/helpers
load ../../support/cluster
load submit

@test "the wait starts at --begin" {
    stage_on_n2
    occupy_n2
    local began=$EPOCHSECONDS
    submit --wait 5s -- --begin now+8 sh -c 'date +%s >began; hostname >>ran'
    await test -s ran
    cluster login scancel "$BLOCKER"
    assert_ran_on 'n1|n3'
    assert "$(<began)" -ge $((began + 13))
}

@test "a job that depends on the one that fills its data's node follows it there" {
    stage_on_n2
    local type
    for type in afterany: ''; do
        occupy_n2 --time=10:00:00
        submit --wait 1h -- --dependency "$type$BLOCKER" "${NOTE_HOST[@]}"
        assert_has "$ERR" 'preferring n2'
        cluster login scancel "$BLOCKER"
        assert_ran_on n2
        rm -f busy
    done
}

@test "a dependency that fails leaves no tiny job, and no exclusion" {
    stage_on_n2
    local other id
    other=$(cluster login sbatch --parsable --hold -o /dev/null --wrap false)
    submit --wait 2s -- --dependency "afterok:$other" "${NOTE_HOST[@]}"
    id=$(awk '{ print $NF }' "$OUT")
    cluster login scontrol release "$other"
    await job_shows "$id" '%r|%x|' '^DependencyNeverSatisfied\|\|$'
    await has_no_tiny_job
    cluster login scancel "$id"
}

@test "with either of two dependencies, or with singleton, the job is not kept waiting" {
    stage_on_n2
    occupy_n2
    local other
    other=$(cluster login sbatch --parsable --hold -o /dev/null --wrap true)
    submit --wait 2s -- --dependency "afterok:$BLOCKER?afterok:$other" "${NOTE_HOST[@]}"
    submit --wait 2s -- --dependency singleton -J alone touch alone
    cluster login scontrol release "$other"
    await test -s ran -a -e alone
    cluster login scancel "$BLOCKER"
    assert_ran_on 'n1|n3'
}

@test "where a job cannot submit another, the exclusion is lifted without the wait" {
    stage_on_n2
    occupy_n2
    site_has sbatch <<<'[ -z "$SLURM_JOB_ID" ] || exit 1'
    on_site 0 --wait 1h -- --begin now+2 "${NOTE_HOST[@]}"
    assert_has "$ERR" 'preferring n2'
    await test -s ran
    cluster login scancel "$BLOCKER"
    assert_ran_on 'n1|n3'
}

@test "the user's hold outlasts the wait" {
    stage_on_n2
    printf '%s\n' '#!/bin/sh' '#SBATCH --hold' 'hostname >>ran' >job.sh
    submit --wait 1s job.sh
    local id
    id=$(awk '{ print $NF }' "$OUT")
    await has_no_tiny_job
    job_shows "$id" '%r|%x|' '^JobHeldUser\|\|$'
    cluster login scontrol release "$id"
    assert_ran_on 'n[1-3]'
}

has_lines() {
    [[ -e $1 && $(wc -l <"$1") == "$2" ]]
}

@test "an array fills its data's node, and spills to the others after the wait" {
    stage_on_n2
    submit --wait 5s -- --array 1-6 sh -c 'hostname >>ran; until [ -e go ]; do sleep 0.1; done'
    assert_has "$ERR" 'preferring n2'
    await has_lines ran 6
    touch go
    await has_no_jobs
    assert "$(sort ran | xargs)" = 'n1 n1 n2 n2 n3 n3'
}

@test "the tiny job runs in the job's reservation, when no other node is free" {
    stage_on_n2
    cluster root ctl scontrol create reservation ReservationName=ours Users=nobody Nodes=ALL \
        StartTime=now Duration=UNLIMITED
    occupy_n2 --reservation ours
    SBATCH_RESERVATION=ours submit --wait 2s -- "${NOTE_HOST[@]}"
    assert_has "$ERR" 'preferring n2'
    await test -s ran
    cluster login scancel "$BLOCKER"
    assert_ran_on 'n1|n3'
    cluster root ctl scontrol delete ReservationName=ours
}

@test "a heterogeneous job is left to Slurm, and runs" {
    stage_on_n2
    submit --wait 1h -- -n1 -C big : -n1 sh -c 'echo "$SLURM_HET_SIZE" >>ran'
    assert_has "$ERR" 'leaving the choice to Slurm'
    assert_ran_on 2
    printf '%s\n' '#!/bin/sh' '#SBATCH -C big --requeue' '#SBATCH hetjob' '#SBATCH -n1' \
        'echo "$SLURM_HET_SIZE" >>ran' >job.sh
    submit --wait 1h job.sh
    assert_ran_on 2
    login_exits 1 hither submit --data "$MNT/data" --cpus 2 job.sh
    assert_has "$ERR" 'several components'
}

@test "a controller that gives no estimate costs only a bounded wait" {
    stage_on_n2
    site_has sbatch <<<'case $1 in --test-only) exec sleep 1000 ;; esac'
    on_site 0 -- "${NOTE_HOST[@]}"
    assert_has "$ERR" 'taking any node, .* sbatch does not answer'
    assert_ran_on 'n[1-3]'
}
