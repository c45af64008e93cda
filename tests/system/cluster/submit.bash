# shellcheck shell=bash
# What the tests of `hither submit` on Slurm share. Only n1 has a GPU and the feature "big".
# shellcheck disable=SC2034 # the tests use the variables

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

# occupy_n2 [OPTION...]
occupy_n2() {
    BLOCKER=$(cluster login sbatch --parsable -w n2 -c 2 -o /dev/null "$@" --wrap 'touch busy; sleep 600')
    await test -e busy
}

# plan ARGUMENT...: a dry run.
plan() {
    login_exits 0 hither submit --dry-run --data "$MNT/data" "$@"
}

# note NODE FILE...: the node's manifest says that it holds these files of the data.
note() {
    mkdir -p "$HITHER_STATE/nodes-v1"
    jq -n --arg node "$1" --arg dir "$MNT/data/" --argjson size $((4 * MIB)) \
        '{node: $node, held: [$ARGS.positional[] | [$dir + ., $size]]}' --args "${@:2}" \
        >"$HITHER_STATE/nodes-v1/$1"
    chown -R nobody "$HITHER_STATE"
}

# site_has PROGRAM: stdin is a shell script that runs before the real program, under `on_site`.
site_has() {
    mkdir -p site
    printf '#!/bin/sh\n%s\nexec %s "$@"\n' "$(cat)" "$(cluster login which "$1")" >"site/$1"
    chmod a+rx site "site/$1"
}

# on_site STATUS ARGUMENT...: runs `hither submit` with those programs.
on_site() {
    login_exits "$1" sh -c 'PATH=$PWD/site:$PATH "$@"; exit' sh \
        hither submit --data "$MNT/data" "${@:2}"
}

# job_shows ID FORMAT REGEX
job_shows() {
    [[ $(cluster login squeue -h -j "$1" -o "$2") =~ $3 ]]
}

has_no_tiny_job() {
    local names
    names=$(cluster login squeue -h -o %j) && [[ $names != *hither-release-* ]]
}

# tiny_job_awaits ID
tiny_job_awaits() {
    [[ $(cluster login squeue -h -t pending -o '%j %E') =~ hither-release-[0-9]+\ [^\ ]*afterany:$1\( ]]
}
