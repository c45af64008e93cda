# shellcheck shell=bash
# A directory for --write-back: $TO on the storage, which is $ARRIVED to another node.

# shellcheck source=output.bash
source "$SUPPORT/output.bash"

export PIPELINE=$SCRIPTS/pipeline.py

use_dir() {
    use_share "$@"
    mkdir "$ARRIVED"
    export HITHER_WRITE_BACK=$TO
}

# write_back [OPTIONS] SCRIPT, start_writing [OPTIONS] SCRIPT: the script runs in $TO.
write_back() {
    job_script "${@:1:$#-1}" 'cd "$TO"; '"${*: -1}"
}

start_writing() {
    start_script "${@:1:$#-1}" 'cd "$TO"; '"${*: -1}"
}

# assert_written_back N: at least that many files went by way of the local disk.
assert_written_back() {
    assert "$(sed -n 's/^hither: wrote back \([0-9,]*\) file.*/\1/p' "$ERR" | tr -d ,)" -ge "$1"
}

# Keeps every upload from being written, until clear_faults. Other calls are answered.
hold_uploads() {
    hang_requests write '*/.hither-*'
}

export -f hold_uploads

assert_no_temporary_names() {
    assert -z "$(find "$ARRIVED" -name '.hither-*')"
}

# Ends the background run as a scheduler's SIGKILL would, with all of its job.
kill_run() {
    local -a doomed=("$JOB")
    local at
    kill -STOP "$JOB"
    for ((at = 0; at < ${#doomed[@]}; at++)); do
        mapfile -t -O "${#doomed[@]}" doomed < <(pgrep -P "${doomed[at]}")
    done
    kill -KILL "${doomed[@]}" 2>/dev/null || true
    finish_job 137
}
