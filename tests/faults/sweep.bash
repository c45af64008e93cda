# shellcheck shell=bash
# Making the Nth system call on the cache go wrong, for every N.

LANES=4

make_sweep_data() {
    noise $((20 * KIB)) short/data
    noise $((100 * KIB)) tiny/data
    noise $((600 * KIB)) {whole,new,old}/data
    noise $((2 * MIB)) partial/data
}

# A cache that takes a run through all of its code: a whole copy to find, a partial one to resume,
# one to evict, and the remains of an earlier boot.
make_used_cache() {
    require_sabotage
    mount_storage rtt_us=100
    export HITHER_CACHE_SIZE=3600KiB
    fill old/data
    fill {whole,short}/data
    cache_in_part partial/data
    noise "$KIB" "$HITHER_CACHE/hither-v1/copies-0/$(printf %032d 0)"
    mv "$HITHER_CACHE" "$WORK/used-cache"
}

# sweep WHOSE HOW WAYS NAME...: WHOSE and HOW are as for `sabotage`. After each fault the job must
# have had the right bytes, the cache must be within its size, and the next run must be served.
# With $STRIDE, only one call in so many has its turn.
sweep() {
    local lane lanes=() status=0
    # Several at once, since a job waits a second for a helper that has died.
    for ((lane = 0; lane < LANES; lane++)); do
        sweep_lane "$lane" "$@" &
        lanes+=($!)
    done
    for lane in "${lanes[@]}"; do wait "$lane" || status=1; done
    echo "# $(wc -l <faults.log) faults" >&3
    assert "$(wc -l <faults.log)" -ge 15
    return "$status"
}

sweep_lane() {
    local n status failures=0 stride=${STRIDE-1} top=$WORK
    export WORK=$top/lane.$1
    export HITHER_CACHE=$WORK/cache HITHER_STATE=$WORK/state OUT=$WORK/stdout ERR=$WORK/stderr
    for ((n = 1 + $1 * stride; ; n += LANES * stride)); do
        rm -rf "$WORK"
        mkdir "$WORK"
        cp -a "$top/used-cache" "$HITHER_CACHE"
        status=0
        timeout -k 5 60 "$SABOTAGE" "$2" "$n" "$3" "$HITHER" run -- "$VERIFY" "${@:4}" \
            2>"$ERR" 3>&- || status=$?
        [[ -e $WORK/sabotaged ]] || break
        cat "$WORK/sabotaged" >>"$top/faults.log"
        survived "$3" "$status" "${@:5}" && continue
        echo "call $n, $(<"$WORK/sabotaged"): status $status: $(head -n 1 "$ERR")" >&2
        failures=$((failures + 1))
    done
    assert "$status" -eq 0 && assert_cache_was_used && assert "$failures" -eq 0
}

# survived HOW STATUS NAME...
survived() {
    [[ $2 == 0 || $1:$2 == kill:137 ]] && assert_lacks "$ERR" '/data by ' &&
        assert "$(cache_bytes)" -le $((3600 * KIB)) && assert_recovers "${@:3}"
}
