# shellcheck shell=bash
# A real Slurm and real ssh on three nodes, for all tests of a file. Load this after
# the helpers. Commands run on the login node as an ordinary user, in a $WORK that all nodes share.

eval "plain_$(declare -f setup_file)"
eval "plain_$(declare -f teardown_file)"
eval "plain_$(declare -f setup)"

CLUSTER_NEEDS=(root fuse slurmctld slurmd srun munged sshd ssh ip nsenter)

# bats 1.8 takes a skip here for a failure, so it is `setup` that says what the machine lacks.
setup_file() {
    unset CLUSTER # some sites set it
    plain_setup_file
    local need
    for need in "${CLUSTER_NEEDS[@]}"; do is_available "$need" &>/dev/null || return 0; done
    chmod 755 "$FILE_DIR"
    export CLUSTER=$FILE_DIR/c
    (cd / && cluster up)
    # The build directory may be out of the user's reach.
    cp -r "$BUILD_DIR"/{bin,lib} "$CLUSTER"
    chmod -R a+rX "$CLUSTER"/{bin,lib}
    FILE_DIR=$CLUSTER/shared
}

teardown_file() {
    if [[ ${CLUSTER-} ]]; then
        cluster down
        FILE_DIR=${CLUSTER%/*}
    fi
    plain_teardown_file
}

all_nodes_are_idle() {
    [[ $(cd / && cluster root ctl sinfo -h -o %T) == idle ]]
}

setup() {
    plain_setup
    require "${CLUSTER_NEEDS[@]}"
    (cd / && cluster root ctl scancel --user=nobody) # what a failed test has left
    await all_nodes_are_idle
    chown -R nobody "$WORK"
    chmod 755 "$WORK"
}

# cluster VERB ARGUMENT...
cluster() {
    "$SUPPORT/cluster" "$1" "$CLUSTER" "${@:2}"
}

# login_exits STATUS COMMAND...: with its stdout in $OUT and its stderr in $ERR.
login_exits() {
    local status=0
    cluster login timeout -k 5 300 "${@:2}" </dev/null >"$OUT" 2>"$ERR" 3>&- || status=$?
    ((status == $1)) || fail "${*:2}: exit status $status, not $1"
}

has_no_jobs() {
    local jobs
    jobs=$(cluster login squeue -h) && [[ -z $jobs ]]
}

# is_gone_from HOST PATTERN: whether no process's command line there matches.
is_gone_from() {
    [[ $(cluster root "$1" pgrep -cf "$2") == 0 ]]
}
