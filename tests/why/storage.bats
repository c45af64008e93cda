#!/usr/bin/env bats
# Each cause in the storage, planted on slowfs, must be the first finding.

load ../support/helpers
load ../support/cgroup
load why
load ../support/quiet

make_data() {
    noise 2000 small/{000..399} "odd [*] name"/{0..59}
    noise $((64 * MIB)) large/data
    mkdir out locked
    touch locked/file
    sqlite3 locked/db 'create table t(x); insert into t select randomblob(99) from generate_series(1, 99)'
}

setup_storage() {
    mount_storage rtt_us=8000
}

@test "many small files: slow-opens, with a prediction and the command to try" {
    setup_storage
    watch "${PLANT[@]}" opens "$MNT/small" 0 50
    assert_cause slow-opens "$MNT/small"
    assert_report '.findings[0].evidence | test("^[56][0-9] opens waited")'
    assert_report '.findings[0].command | startswith("hither run -- /usr/bin/python3 -S")'
    assert_report '.findings[0].advice | test("hither pack.*hither stage --tree")'
    assert_report '.predicted_seconds > 0 and .predicted_seconds < .elapsed_seconds'
}

@test "the folder is found through a link and from the working folder" {
    setup_storage
    ln -s "$MNT" link
    watch "${PLANT[@]}" opens link/./small 0 30
    assert_cause slow-opens "$MNT/small"
    watch env -C "$MNT/odd [*] name" "${PLANT[@]}" opens .
    assert_cause slow-opens "$MNT/odd [*] name"
}

@test "looks for missing files: slow-opens, which hither run does not help" {
    setup_storage
    watch "${PLANT[@]}" misses "$MNT/small"
    assert_cause slow-opens "$MNT/small"
    assert_report '.predicted_seconds == null and (.findings[0].command | test("hither run") | not)'
}

@test "random-reads" {
    setup_storage
    watch "${PLANT[@]}" jumps "$MNT/large/data" 100
    assert_cause random-reads "$MNT/large"
}

@test "single-stream" {
    mount_storage
    watch "${PLANT[@]}" stream "$MNT/large/data"
    assert_cause single-stream "$MNT/large"
}

@test "a static program is seen too, and is not sent to hither run" {
    require "$PROGRAMS/cat_static"
    mount_storage
    watch "$PROGRAMS/cat_static" "$MNT/large/data"
    assert_cause single-stream "$MNT/large"
    assert_report '.predicted_seconds == null and (.notes[0] | test("static"))'
}

@test "page-faults" {
    setup_storage
    watch "${PLANT[@]}" faults "$MNT/large/data" 100
    assert_cause page-faults "$MNT/large"
    assert_report '.predicted_seconds > 0'
}

@test "small-writes" {
    setup_storage
    watch "${PLANT[@]}" writes "$MNT/out"
    assert_cause small-writes "$MNT/out"
    assert_report '.findings[0].command == "hither run --output \(env.MNT)/out -- COMMAND {output}"'
    assert_report '.predicted_seconds == null'
}

@test "sync" {
    setup_storage
    watch "${PLANT[@]}" syncs "$MNT/out/log"
    assert_cause sync "$MNT/out"
    assert_report '.findings[0].command == "hither run --output \(env.MNT)/out -- COMMAND {output}"'
}

@test "SQLite's round trips: lock-wait, which hither run helps" {
    setup_storage
    watch "${PLANT[@]}" queries "$MNT/locked/db"
    assert_cause lock-wait "$MNT/locked"
    assert_report '.predicted_seconds > 0'
}

@test "a lock that another holds: lock-wait, which it does not" {
    setup_storage
    start flock "$MNT/locked/file" sh -c 'touch held; sleep 1.5'
    await test -e held
    watch "${PLANT[@]}" lock "$MNT/locked/file"
    assert_cause lock-wait "$MNT/locked"
    assert_report '.predicted_seconds == null and (.findings[0].evidence | test("held the lock"))'
}

@test "SQLite's sleeps while another writes: lock-wait" {
    cp "$BACKING/locked/db" db
    start sqlite3 db 'begin exclusive' '.system touch held; sleep 1.2' commit
    await test -e held
    watch sqlite3 -cmd '.timeout 20000' db 'insert into t values (1)'
    assert_cause lock-wait
    assert_report '.findings[0] | .folder == env.WORK and (.evidence | test("held the lock"))'
}

@test "a commit for each row: sync" {
    mount_storage
    watch sqlite3 "$MNT/out/db" "create table t(x); $(printf 'insert into t values (%d);' {1..20})"
    assert_cause sync "$MNT/out"
}

@test "one large file is no small write, and removing files is not writing them" {
    mount_storage
    watch cp "$BACKING/large/data" "$MNT/out/copy"
    assert_cause single-stream "$MNT/out"
    noise 1 "$BACKING"/out/doomed/{1..150}
    watch rm -r "$MNT/out/doomed"
    assert_report '.findings[0].command | test("--output") | not'
}

@test "what hither run would not help gets no estimate: names alone, or a static program in a script" {
    require "$PROGRAMS/cat_static"
    mount_storage
    watch stat "$MNT"/small/{100..399}
    assert_cause slow-opens
    assert_report '.predicted_seconds == null'
    watch sh -c 'cat "$0/small/000"; "$1" "$0/large/data"; true' "$MNT" "$PROGRAMS/cat_static"
    assert_report '.predicted_seconds == null and any(.notes[]; test("static"))'
}

@test "a storage that hangs is said not to answer" {
    mount_storage
    hang_requests read '*'
    start cat "$MNT/small/007"
    await counter_is open -gt 0
    show --pid "$JOB" --for 1.5s
    assert_cause storage-saturated "$MNT/small"
    assert_report '.predicted_seconds == null and (.verdict | test("did not answer"))'
}

assert_ten_saturate() {
    mount_storage slots=2,rtt_us=4000
    ten_at_once records
    local file
    for file in records/*; do
        show "$file"
        assert_cause storage-saturated "$MNT/small"
    done
}

@test "ten jobs on a server with two slots: storage-saturated" {
    assert_ten_saturate
}

@test "the same among 1500 idle processes, which are slow to look through" {
    require fuse
    # They end with the test, which holds their input open.
    local idle
    exec {idle}> >(for _ in {1..1500}; do cat <&0 & done >/dev/null 2>&1 3>&- 4>&-; : >crowded)
    await test -e crowded
    assert_ten_saturate
    exec {idle}>&-
}

@test "the same jobs on a server with room do not saturate it" {
    mount_storage rtt_us=10000
    ten_at_once records
    local file
    for file in records/*; do
        show "$file"
        assert_cause slow-opens
    done
}

@test "data that does not fit in memory, read again and again: memory-thrash" {
    require root
    mount_storage rtt_us=500,stream_mbs=400
    with_memory_limit $((48 * MIB)) watch "${PLANT[@]}" stream "$MNT/large/data" 5
    assert_cause memory-thrash "$MNT/large"
}

@test "the same data read once is no thrashing" {
    require root
    mount_storage
    with_memory_limit $((48 * MIB)) watch "${PLANT[@]}" stream "$MNT/large/data"
    assert_cause single-stream
    assert_report 'all(.findings[]; .cause != "memory-thrash")'
}

@test "a job that is already running" {
    setup_storage
    start "${PLANT[@]}" jumps "$MNT/large/data" 9000
    await counter_is read -gt 2
    show --pid "$JOB" --for 1s
    assert_cause random-reads "$MNT/large"
    kill "$JOB"
    start sh -c '"$@"; true' sh "${PLANT[@]}" opens "$MNT/small" 0 80
    await counter_is open -gt 3
    show --pid "$JOB" --for 1m
    assert_cause slow-opens "$MNT/small"
    assert_report '.elapsed_seconds < 50'
}

@test "where the kernel hides system calls, as Yama does, it says so and still finds the cause" {
    # An ordinary user would mount in a user namespace, which hides more than Yama: wchan too.
    require private-mounts root
    setup_storage
    start "${PLANT[@]}" opens "$MNT/small"
    await counter_is open -gt 1
    with_private_mounts sh -c 'mount --bind /dev/null "/proc/$1/task/$1/syscall" &&
        "$HITHER" why --json --pid "$1" --for 1s' sh "$JOB" >report.json
    assert_cause slow-opens "$MNT/small"
    assert_report '.notes[0] | test("would not show")'
}

@test "under hither run, the record shows what is left" {
    setup_storage
    job --record record.json -- "${PLANT[@]}" writes "$MNT/out/sped"
    show record.json
    assert_cause small-writes "$MNT/out/sped"
}
