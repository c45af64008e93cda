# shellcheck shell=bash
# A destination for output: $TO on the storage, which is $ARRIVED to the server.

# shellcheck source=command.bash
source "$SUPPORT/command.bash"

use_share() {
    mount_storage "$@"
    export TO=$MNT/${WORK##*/}/out ARRIVED=$BACKING/${WORK##*/}/out
    mkdir -p "${ARRIVED%/*}"
}

# upload [OPTIONS] SCRIPT, start_upload [OPTIONS] SCRIPT: the script runs in the job's local
# directory.
upload() {
    job_script --output "$TO" "${@:1:$#-1}" 'cd "$HITHER_OUTPUT"; '"${*: -1}"
}

start_upload() {
    start_script --output "$TO" "${@:1:$#-1}" 'cd "$HITHER_OUTPUT"; '"${*: -1}"
}

# upload_fails [OPTIONS] SCRIPT: the job succeeds, but its output does not arrive.
upload_fails() {
    job_exits 125 --output "$TO" "${@:1:$#-1}" -- bash -ec 'cd "$HITHER_OUTPUT"; '"${*: -1}"
}

# abandon [OPTIONS] SCRIPT: a run that is killed once the script is through.
abandon() {
    start_upload "${@:1:$#-1}" "${*: -1}"'; pkill -KILL -P $PPID -x hither-upload; kill -KILL $PPID'
    finish_job 137
    await has_no_running_output
}

has_no_running_output() {
    "$HITHER" recover --list --json | json_shows - 'all(.outputs[]; .state != "running")'
}

# The background job's command has ended, and hither is uploading what is left.
has_lost_job() {
    pgrep -P "$JOB" -x hither-upload >/dev/null && [[ -s $(spool)/job && $(pgrep -cP "$JOB") == 1 ]]
}

# For `await`: a second TERM stops it at once.
stop_upload() {
    has_ended "$JOB" || { kill -TERM "$JOB"; false; }
}

tree() {
    "$PYTHON" -IS "$SUPPORT/random_tree.py" "$@"
}

spool() {
    find "$HITHER_CACHE/output-v1" -mindepth 1 -maxdepth 1
}

# assert_arrived NAME...: all that the destination holds.
assert_arrived() {
    assert "$(find "$ARRIVED" -mindepth 1 -printf '%P\n' | sort | xargs)" = "$*"
}

assert_no_leftovers() {
    assert -z "$(find "${ARRIVED%/*}" -name '.hither-*')"
}

assert_all_done() {
    assert_no_leftovers
    assert -z "$(spool)"
    assert -z "$(find "$HITHER_STATE" -type l)"
}

# follow_advice WORDS: runs the command that hither has given "to WORDS".
follow_advice() {
    local command
    command=$(sed -n "s/^hither: to $1.*, run: //p" "$ERR")
    assert -n "$command"
    PATH=${HITHER%/*}:$PATH bash -ec "$command" 2>"$ERR" 3>&-
}

# put NAME TEXT...: another node writes files at the destination.
put() {
    while (($#)); do
        mkdir -p "$(dirname "$ARRIVED/$1")"
        echo "$2" >"$ARRIVED/$1"
        shift 2
    done
}

# holds NAME TEXT
holds() {
    [[ $(cat "$ARRIVED/$1" 2>/dev/null) == "$2" ]]
}

export -f holds put tree
