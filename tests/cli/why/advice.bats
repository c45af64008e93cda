#!/usr/bin/env bats
# The command that a finding advises is run as it stands, and must spare the storage requests. The
# verdict is on a sample, in whose command /shared and /opt/jobs become this test's own again.

load ../../support/helpers
load ../../support/samples
load why

make_data() {
    noise 2000 small/{000..099}
    noise 100 many/{0000..1499}
    noise $((8 * MIB)) data
    mkdir out package{00..19}
    sqlite3 db 'create table t(x); insert into t select randomblob(99) from generate_series(1, 99)'
}

requests() {
    local kind sum=0
    for kind in lookup open read list write change lock; do ((sum += $(counter "$kind"))) || true; done
    echo "$sum"
}

clean_start() {
    rm -rf "$BACKING"/out/*
    remount_storage
}

# advice_saves SAMPLE OPTIONS PERCENT COMMAND...: the advice is `hither run OPTIONS`, and its second
# run makes at most so many percent of the plain run's requests. A first run's share depends on load.
advice_saves() {
    local plain command
    clean_start
    "${@:4}" >plain.out
    plain=$(requests)
    clean_start
    watch "${@:4}"
    show_sample "advice-$1"
    command=$(jq -r '.findings[0].command' report.json)
    assert "${command%% -- *}" = "hither run${2:+ $2}"
    command=${command//\/shared/$MNT}
    command=${command//\/opt\/jobs/$BATS_TEST_DIRNAME}
    for _ in first second; do
        clean_start
        PATH=${HITHER%/*}:$PATH sh -c "$command" >"$OUT" 2>"$ERR" 3>&-
        cmp plain.out "$OUT"
    done
    echo "# $1: $(requests) requests, against $plain" >&3
    assert "$(($(requests) * 100))" -le $((plain * $3))
}

@test "hither run, for small files, jumps, a stream and page faults" {
    mount_storage rtt_us=6000
    advice_saves opens '' 60 "${PLANT[@]}" opens "$MNT/small"
    advice_saves jumps '' 50 "${PLANT[@]}" jumps "$MNT/data" 100
    advice_saves stream '' 50 "${PLANT[@]}" stream "$MNT/data"
    advice_saves faults '' 50 "${PLANT[@]}" faults "$MNT/data" 100
}

@test "hither run, for SQLite's locks, missing names and a repeated listing" {
    mount_storage rtt_us=4000
    advice_saves queries '' 50 "${PLANT[@]}" queries "$MNT/db"
    advice_saves misses '' 50 "${PLANT[@]}" misses "$MNT/small"
    advice_saves relist '' 50 "${PLANT[@]}" relist "$MNT/many" 40
}

@test "hither run, for a long search path, in a command of several lines that is too long to show" {
    mount_storage rtt_us=4000
    advice_saves search '' 50 env "PYTHONPATH=$(search_path)" "$PYTHON" -c $'import json\nimport argparse'
}

@test "--write-back, for small files, pieces and checkpoints" {
    mount_storage rtt_us=4000
    advice_saves chunks '--write-back /shared/out' 100 "${PLANT[@]}" chunks "$MNT/out/new/deeper"
    assert "$(find "$BACKING/out" -type f | wc -l)" -eq 40
    advice_saves pieces '--write-back /shared/out' 50 "${PLANT[@]}" pieces "$MNT/out/stack" wb
    assert "$(stat -c %s "$BACKING/out/stack")" -eq $((40 * 64 * KIB))
    # Every checkpoint has to arrive. The gain is that the job does not wait for that.
    advice_saves checkpoints '--write-back /shared/out' 150 "${PLANT[@]}" checkpoints "$MNT/out"
    assert "$(ls "$BACKING/out")" = last
}

@test "--frozen, for a job whose opens are all checked, also if it is already under hither run" {
    mount_storage rtt_us=4000
    advice_saves notified '--frozen /shared/small' 20 "${PLANT[@]}" notified "$MNT/small"
    job --record record.json -- "${PLANT[@]}" notified "$MNT/small"
    show_sample checks-under-run
    assert_report '.findings[0].command | startswith("hither run --frozen /shared/small -- ")'
}

@test "the estimate goes by the settings of hither run, and a wrong one does not stop the job" {
    mount_storage
    HITHER_CACHE_SIZE=3M HITHER_LOOKAHEAD=off watch "${PLANT[@]}" jumps "$MNT/data" 400
    assert_record '.outlook | .cache_room == 3 * 1048576 and .looks_ahead == false'
    show_sample no-room-and-no-lookahead
    assert_report '.predicted_seconds == null or .predicted_seconds > .elapsed_seconds / 2'
    remount_storage
    HITHER_SKIP='*/data' HITHER_CACHE_SIZE=lots watch "${PLANT[@]}" jumps "$MNT/data" 400
    assert_record '.work.skipped > 0'
    show_sample skipped
    assert_report '.predicted_seconds == null and (.findings[0].command | test("hither run") | not)'
    assert ! -e "$HITHER_CACHE"
}
