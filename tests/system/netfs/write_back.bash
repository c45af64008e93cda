# shellcheck shell=bash
# The checks of --write-back on real file systems. Load it after `nodes`.

# shellcheck source=../../support/write_back.bash
source "$SUPPORT/write_back.bash"
# shellcheck source=../../semantics/write_back/others.bash
source "$TESTS/semantics/write_back/others.bash"

# use_real_dir STORAGE: as for use_storage.
use_real_dir() {
    use_storage "$1"
    chown -R root "$WORK"
    export TO=$MNT/out ARRIVED=$BACKING/out HITHER_WRITE_BACK=$MNT/out
    await mkdir "$TO"
}

check_kill() {
    start_writing 'exec "$PYTHON" "$PIPELINE" write . one 900 0.02'
    await grep -q 'closed 30' "$ERR"
    kill_run
    local closed
    closed=$(sed -n 's/^closed //p' "$ERR" | tail -n 1)
    await has_no_running_output
    hither recover
    "$PYTHON" "$PIPELINE" check "$TO" one "$closed"
    await "$PYTHON" "$PIPELINE" check "$ARRIVED" one "$closed"
    await has_no_temporary_names
}
