# shellcheck shell=bash
# What the tests of faults under --write-back share.

stages_closed() {
    sed -n 's/^closed //p' "$ERR" | tail -n 1 | grep . || echo 0
}

has_closed() {
    (($(stages_closed) >= $1))
}

# assert_recovered STAGES: what is there now is a state of the job's, and recover gives the rest.
assert_recovered() {
    "$PYTHON" "$PIPELINE" check "$ARRIVED" one 0
    await has_no_running_output
    "$HITHER" recover 2>"$WORK/recover.log" || fail "$(<"$WORK/recover.log")"
    "$PYTHON" "$PIPELINE" check "$ARRIVED" one "$1"
    assert_no_temporary_names
}

# sweep_spool WHOSE HOW STRIDE: one call in so many on the cache's disk goes wrong.
sweep_spool() {
    local n status
    for ((n = 1; ; n += $3)); do
        rm -rf "${ARRIVED:?}"/* "$HITHER_CACHE" "$HITHER_STATE" sabotaged
        status=0
        timeout -k 5 60 "$SABOTAGE" "$1" "$n" "$2" "$HITHER" run -- "$PYTHON" -S "$PIPELINE" write "$TO" one 2 \
            2>"$ERR" 3>&- || status=$?
        [[ -e sabotaged ]] || break
        echo "call $n, $(<sabotaged): status $status"
        if ((status == 0)); then
            "$PYTHON" "$PIPELINE" check "$ARRIVED" one 2
        elif [[ $2 == kill ]]; then
            await has_no_job
        else
            assert "$status" -eq 125
        fi
        [[ ! -d $HITHER_CACHE/output-v1 ]] || assert_recovered "$(stages_closed)"
    done
    assert "$n" -gt 20
}

has_no_job() {
    ! pgrep -f "$PIPELINE write $TO" >/dev/null
}
