#!/usr/bin/env bats
# Each cause in the storage, planted on slowfs, must be seen, and be the first finding of its
# sample.

load ../../support/helpers
load ../../support/cgroup
load ../../support/samples
load why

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
    assert_seen open small
    assert_timed open 50
    assert_record '.elapsed > 50 * 0.008 and .work.files > 0'
    show_sample small-files
    assert_cause slow-opens /shared/small
    assert_report '.findings[0].evidence | test("^[56][0-9] opens waited")'
    assert_report '.findings[0].command | startswith("hither run -- /usr/bin/python3 -S")'
    assert_report '.findings[0].advice | test("hither pack.*hither stage --tree")'
    assert_report '.predicted_seconds > 0 and .predicted_seconds < .elapsed_seconds'
}

@test "the directory is found through a link and from the working directory" {
    setup_storage
    ln -s "$MNT" link
    watch "${PLANT[@]}" opens link/./small 0 60
    assert_seen open small
    show_sample through-a-link
    assert_cause slow-opens /shared/small
    watch env -C "$MNT/odd [*] name" "${PLANT[@]}" opens .
    assert_seen open 'odd [*] name'
    show_sample working-dir
    assert_cause slow-opens '/shared/odd [*] name'
}

@test "looks for missing files are counted, and only those are called missing" {
    setup_storage
    watch "${PLANT[@]}" misses "$MNT/small"
    assert_seen lookup small
    assert_timed lookup 150
    assert_record '.calls.lookup.futile_seconds > 0 and .calls.lookup.missing_count > 0'
    show_sample missing-files
    assert_cause slow-opens /shared/small
    assert_report '.findings[0].evidence | test("150 of those were for names that do not exist")'
    assert_report '.predicted_seconds > 0 and (.findings[0].command | startswith("hither run -- "))'
}

@test "after a pause of the server, the pause is blamed, and no missing file or search path" {
    mount_storage
    hang_requests lookup '*/small'
    start bash -c 'await counter_is faults -gt 0; await draft_shows ".work.stalled > 1"; clear_faults'
    PYTHONPATH=$MNT/out watch "${PLANT[@]}" opens "$MNT/small" 0 100
    assert_record '.work.longest_stall > 1 and .calls.open.missing_count == 0'
    show_sample a-pause
    assert_cause storage-saturated
    assert_report '.verdict | test("did not answer")'
    assert_report '.findings | tostring | test("PYTHONPATH|not exist|Its fastest") | not'
    assert_report '.findings[1].evidence | test("opens waited [2-5][.0-9]* ms each")'
}

@test "bytes that go through a pipe are not counted as read from files" {
    mount_storage
    watch sh -c 'tar -cz -C "$0" large | cat >/dev/null' "$MNT"
    assert_record '.work.read_bytes / 1048576 | . >= 64 and . < 66'
    assert_record '.work.written_bytes < 1048576'
}

@test "a throttled share is storage-saturated, and gets no estimate" {
    mount_storage link_mbs=3
    watch dd if="$MNT/large/data" of=/dev/null bs=64k count=64
    assert_seen read_stream large
    # Load can make a round trip seem long, but at most three quarters of the time are put down to it.
    assert_record '.outlook.is_known and .outlook.bandwidth < 4 * 3e6'
    show_sample throttled
    assert_cause storage-saturated /shared/large
    assert_report '.predicted_seconds == null and (.findings[0].evidence | test("only [23][.0-9]* MB/s"))'
}

@test "random-reads" {
    setup_storage
    watch "${PLANT[@]}" jumps "$MNT/large/data" 100
    assert_seen read_random large
    assert_record '.calls.read_small.count >= 100 and .calls.read_random.slow_count > 0'
    show_sample random-reads
    assert_cause random-reads /shared/large
}

@test "single-stream" {
    mount_storage
    watch "${PLANT[@]}" stream "$MNT/large/data"
    assert_seen read_stream large
    assert_record '.work.read_bytes >= 64 * 1048576 and .calls.read_stream.slow_count > 0'
    show_sample one-stream
    assert_cause single-stream /shared/large
}

@test "a static program is seen too, and is not sent to hither run" {
    require "$PROGRAMS/cat_static"
    mount_storage
    watch "$PROGRAMS/cat_static" "$MNT/large/data"
    assert_seen read_stream large
    assert_record '.metered == false and .work.unreachable > 0'
    show_sample static-program
    assert_cause single-stream /shared/large
    assert_report '.predicted_seconds == null and (.notes[0] | test("static"))'
}

@test "page-faults" {
    setup_storage
    watch "${PLANT[@]}" faults "$MNT/large/data" 100
    assert_seen fault large
    assert_record '.work.major_faults >= 100'
    show_sample page-faults
    assert_cause page-faults /shared/large
    assert_report '.predicted_seconds > 0'
}

@test "small-writes" {
    setup_storage
    watch "${PLANT[@]}" writes "$MNT/out"
    assert_timed change 40
    assert_timed write 40
    show_sample small-writes
    assert_cause small-writes /shared/out
    assert_report '.findings[0].command | startswith("hither run --write-back /shared/out -- /usr")'
    assert_report '.predicted_seconds == null'
}

@test "sync" {
    setup_storage
    watch "${PLANT[@]}" syncs "$MNT/out/log"
    assert_seen sync out
    assert_timed sync 100
    show_sample syncs
    assert_cause sync /shared/out
    assert_report '.findings[0] | (.advice | test("--output")) and .command == "hither probe /shared/out"'
}

@test "SQLite's round trips: lock-wait, which hither run helps" {
    setup_storage
    watch "${PLANT[@]}" queries "$MNT/locked/db"
    assert_seen lock locked
    assert_timed lock 39
    show_sample sqlite-queries
    assert_cause lock-wait /shared/locked
    assert_report '.predicted_seconds > 0'
}

@test "a lock that another holds: lock-wait, which it does not" {
    setup_storage
    start flock "$MNT/locked/file" bash -c 'touch held; await draft_shows ".seconds.lock > 0.5"'
    await test -e held
    watch "${PLANT[@]}" lock "$MNT/locked/file"
    assert_seen lock locked
    assert_timed lock 1
    show_sample held-lock
    assert_cause lock-wait /shared/locked
    assert_report '.predicted_seconds == null and (.findings[0].evidence | test("held the lock"))'
}

write_until_it_is_waited_for() {
    {
        printf '%s\n' 'begin exclusive;' '.system touch held'
        await draft_shows '.seconds.lock > 0.5'
        echo 'commit;'
    } | sqlite3 db
}

@test "SQLite's sleeps while another writes: lock-wait" {
    cp "$BACKING/locked/db" db
    start write_until_it_is_waited_for
    await test -e held
    watch sqlite3 -cmd '.timeout 100000' db 'insert into t values (1)'
    assert_record '.work.refused_locks >= 3 and any(.folders[]; .path == env.WORK and .seconds.lock > 0)'
    show_sample sqlite-busy
    assert_cause lock-wait
    assert_report '.findings[0] | .folder == "/home/ada" and (.evidence | test("held the lock"))'
}

@test "a commit for each row: sync" {
    mount_storage
    watch sqlite3 "$MNT/out/db" "create table t(x); $(printf 'insert into t values (%d);' {1..20})"
    assert_timed sync 20
    show_sample sqlite-commits
    assert_cause sync /shared/out
}

@test "one large file is no small write, and removing files is not writing them" {
    mount_storage
    watch cp "$BACKING/large/data" "$MNT/out/copy"
    assert_seen write out
    show_sample large-write
    assert_cause single-stream /shared/out
    noise 1 "$BACKING"/out/doomed/{1..150}
    watch rm -r "$MNT/out/doomed"
    assert_timed change 150
    show_sample removes
    assert_report '.findings[0].command | test("hither run") | not'
}

@test "a job that streams both ways is advised on the slower way, and never to write back its input" {
    mount_storage
    watch sh -c 'dd if="$0/large/data" of=/dev/null bs=1M count=8; cp "$1" "$0/out/both"' "$MNT" "$BACKING/large/data"
    assert_record '.work.read_bytes >= 8 * 1048576'
    show_sample mostly-writing
    assert_cause single-stream /shared/out
    assert_report '.findings[0].command | startswith("hither run --write-back /shared/out -- ")'
    remount_storage
    head -c 16M "$BACKING/large/data" >part
    watch sh -c 'wc -l "$0/large/data"; cp part "$0/out/some"' "$MNT"
    show_sample mostly-reading
    assert_cause single-stream /shared/large
    assert_report '.findings[0].command | startswith("hither run -- ")'
}

@test "no estimate is given for names alone, which may not be predictable, or for a static program" {
    require "$PROGRAMS/cat_static"
    mount_storage
    watch stat "$MNT"/small/{100..399}
    assert_timed lookup 300
    show_sample names-alone
    assert_cause slow-opens
    assert_report '.predicted_seconds == null'
    watch sh -c 'cat "$0/small/000"; "$1" "$0/large/data"; true' "$MNT" "$PROGRAMS/cat_static"
    assert_record '.metered and .work.unreachable > 0'
    show_sample static-in-a-script
    assert_report '.predicted_seconds == null and any(.notes[]; test("static"))'
}

@test "a storage that hangs is said not to answer" {
    mount_storage
    hang_requests read '*'
    start cat "$MNT/small/007"
    await counter_is faults -gt 0
    attach 2s
    assert_record '.work.longest_stall > 0 and any(.folders[]; .path == env.MNT + "/small")'
    show_sample no-answer
    assert_cause storage-saturated /shared/small
    assert_report '.predicted_seconds == null and (.verdict | test("did not answer"))'
}

# assert_each_of_ten SAMPLE CAUSE [DIR]
assert_each_of_ten() {
    local file
    ten_at_once records
    use_sample "$1" records
    for file in records/*; do
        show "$file"
        assert_cause "${@:2}"
    done
}

@test "ten jobs on a server with two slots: storage-saturated" {
    mount_storage slots=2,rtt_us=4000
    assert_each_of_ten ten-on-two-slots storage-saturated /shared/small
}

@test "a saturated server is also found among 1500 idle processes, which are slow to look through" {
    mount_storage slots=2,rtt_us=4000
    # They end with the test, which holds their input open.
    local idle file
    exec {idle}> >(for _ in {1..1500}; do cat <&0 & done >/dev/null 2>&1 3>&- 4>&-; : >crowded)
    await test -e crowded
    assert_each_of_ten ten-among-the-idle storage-saturated /shared/small

    # Others who never stop waiting must be counted, however short the look.
    remount_storage
    hang_requests open '*'
    for file in "$MNT"/small/00{0..3}; do start cat "$file"; done
    await counter_is faults -ge 4
    attach 2s
    assert_record '.work.other_waiters >= 3'
    exec {idle}>&-
}

@test "the same jobs on a server with room do not saturate it" {
    mount_storage rtt_us=10000
    assert_each_of_ten ten-with-room slow-opens
}

@test "data that does not fit in memory, read again and again: memory-thrash" {
    require root
    mount_storage rtt_us=500,stream_mbs=400
    with_memory_limit $((48 * MIB)) watch "${PLANT[@]}" stream "$MNT/large/data" 5
    assert_record '.memory | .limit == 48 * 1048576 and .evicted > 0 and .refaulted > 0'
    show_sample thrashing
    assert_cause memory-thrash /shared/large
}

@test "data that does not fit in memory and is read once is no thrashing" {
    require root
    mount_storage
    with_memory_limit $((48 * MIB)) watch "${PLANT[@]}" stream "$MNT/large/data"
    assert_seen read_stream large
    show_sample too-large-read-once
    assert_cause single-stream
    assert_report 'all(.findings[]; .cause != "memory-thrash")'
}

@test "a job that is already running" {
    setup_storage
    start "${PLANT[@]}" forever jumps "$MNT/large/data" 9000
    await counter_is read -gt 2
    attach 1s
    assert_seen read_random large
    show_sample already-running
    assert_cause random-reads /shared/large
}

@test "the children of a running job are watched too, and the watch ends with them" {
    setup_storage
    start bash -c '"$@" & await draft_shows ".seconds.open > 0.2"; kill $!' \
        bash "${PLANT[@]}" forever opens "$MNT/small"
    await counter_is open -gt 3
    attach 1h
    assert_seen open small
    show_sample already-running-child
    assert_cause slow-opens /shared/small
}

@test "where the kernel hides system calls, as Yama does, it says so and still finds the cause" {
    # An ordinary user would mount in a user namespace, which hides more than Yama: wchan too.
    require private-mounts root
    setup_storage
    start "${PLANT[@]}" forever opens "$MNT/small"
    await counter_is open -gt 1
    with_private_mounts sh -c 'mount --bind /dev/null "/proc/$1/task/$1/syscall" &&
        "$HITHER" why --json --record record.json --pid "$1" --for 1s' sh "$JOB" >report.json
    assert_report '.notes[0] | test("would not show")'
    assert_seen open small
    show_sample calls-hidden
    assert_cause slow-opens /shared/small
}

@test "under hither run, the record shows what is left" {
    setup_storage
    job --record record.json -- "${PLANT[@]}" writes "$MNT/out/sped"
    assert_record '.sped_up and any(.folders[]; .mount == env.MNT and .seconds.change > 0)'
    show_sample under-hither-run
    assert_cause small-writes /shared/out/sped
}

# These two were recorded on the kernel's NFSv4.2 client, in support/kernelnfs, as cat read 300 files.
@test "on NFS, the mount's counters are the evidence, and an idle server is not called overloaded" {
    show "$TESTS/fixtures/records/nfs-idle.json"
    assert_cause slow-opens /shared/small
    assert_report '.findings | length == 1 and (.[0].evidence | test("868 NFS requests.*2.8 ms at the server"))'
    show "$TESTS/fixtures/records/nfs-pause.json"
    assert_cause storage-saturated /shared/small
    assert_report '(.verdict | test("did not answer")) and .predicted_seconds == null'
}
