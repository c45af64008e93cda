# shellcheck shell=bash
# A real Slurm and real ssh on three nodes, for all tests of a file: `load ../support/cluster`, after
# the helpers. Commands run on the login node as an ordinary user, in a $WORK that all nodes share.

eval "plain_$(declare -f setup_file)"
eval "plain_$(declare -f teardown_file)"
eval "plain_$(declare -f setup)"

setup_file() {
    require root fuse slurmctld slurmd srun munged sshd ssh ip nsenter
    plain_setup_file
    chmod 755 "$FILE_DIR"
    export CLUSTER=$FILE_DIR/c
    (cd / && cluster up)
    # The build folder may be out of the user's reach.
    cp -r "$BUILD_DIR"/{bin,lib} "$CLUSTER"
    chmod -R a+rX "$CLUSTER"/{bin,lib}
    FILE_DIR=$CLUSTER/shared
}

teardown_file() {
    [[ ${CLUSTER-} ]] || return 0
    cluster down
    FILE_DIR=${CLUSTER%/*}
    plain_teardown_file
}

all_nodes_are_idle() {
    [[ $(cd / && cluster root ctl sinfo -h -o %T) == idle ]]
}

setup() {
    await all_nodes_are_idle
    plain_setup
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
    cluster login timeout -k 5 150 "${@:2}" </dev/null >"$OUT" 2>"$ERR" 3>&- || status=$?
    ((status == $1)) || fail "${*:2}: exit status $status, not $1"
}

has_no_jobs() {
    [[ -z $(cluster login squeue -h) ]]
}

# runs_on HOST PATTERN: whether a process's command line there matches.
runs_on() {
    cluster root "$1" pgrep -f "$2" >/dev/null
}

is_gone_from() {
    ! runs_on "$@"
}
