# shellcheck shell=bash
# SIGKILL at random moments. $FAULT_SEED picks other moments.

KILL_DATA=({a,b,c}/data small/{1..12})

make_kill_data() {
    noise $((4 * MIB)) {a,b,c}/data
    noise $((40 * KIB)) small/{1..12}
    noise $((14 * MIB)) large/data
}

# kill_rounds VICTIM COUNT: VICTIM is helper, hither, reader, or everything. The cache has room for
# the data and little more, and the shared index lives throughout, so that what a kill leaks adds
# up.
kill_rounds() {
    local round seed=${FAULT_SEED-1}
    RANDOM=$seed
    export HITHER_CACHE_SIZE=16MiB
    mount_storage rtt_us=3000,stream_mbs=30,link_mbs=150
    hold_shm
    for ((round = 1; round <= $2; round++)); do
        echo "seed $seed, round $round"
        # Evicts the rest, so that most kills come while copies are being made.
        ((round % 4 == 0)) || fill large/data
        kill_once "$1"
        assert "$(cache_bytes)" -le $((16 * MIB))
        assert_recovers "${KILL_DATA[@]}"
    done
    fill large/data
}

# Two readers check all that they get. Each leaves its process id, and later its exit status.
kill_once() {
    rm -f "$WORK"/{enough,reader.*,status.*}
    start_script "for seed in $((RANDOM + 1)):1 $((RANDOM + 1)):2; do"'
                      ("$VERIFY" -s "${seed%:*}" "$ALL_WAYS" '"${KILL_DATA[*]}"' &
                       echo $! >"reader.${seed#*:}"
                       wait $! || status=$?
                       echo "${status-0}" >"status.${seed#*:}") &
                  done
                  wait'
    local helper
    await test -s reader.1 -a -s reader.2
    helper=$(pgrep -P "$JOB" -x hither-helper)
    sleep "0.$(printf %03d $((RANDOM % 120)))"
    case $1 in
    helper) kill -KILL "$helper"; expect_ends 0 0 ;;
    hither) kill -KILL "$JOB"; expect_ends 137 0 ;;
    reader) kill -KILL "$(<reader.1)"; expect_ends 0 137 ;;
    everything) kill -KILL "$helper" "$(<reader.1)" "$JOB"; expect_ends 137 137 ;;
    esac
    await has_ended "$helper"
}

# expect_ends HITHER_STATUS FIRST_READER_STATUS, after the survivors have read on for a moment.
expect_ends() {
    sleep 0.05
    finish_reading "$1"
    await test -s status.1 -a -s status.2
    assert "$(<status.1) $(<status.2)" = "$2 0"
}
