#!/usr/bin/env bats
# Files that are new, written, growing or open for writing. A plain run makes 1000 reads of each.

load ../support/helpers

export SCATTERED=$BATS_TEST_DIRNAME/scattered.py

make_data() {
    noise $((8 * MIB)) old
}

# assert_result HOW NAME: the job's first line is what the file gives on local disk.
assert_result() {
    assert "$(head -n 1 "$OUT")" = "$("$PYTHON" "$SCATTERED" "$1" "$BACKING/$2")"
}

# The long round trip gives the helper time, even on a busy machine.
check_new_file() {
    mount_storage rtt_us=10000
    noise $((8 * MIB)) "$BACKING/$1"
    job -- "$PYTHON" "$SCATTERED" "$1" "$MNT/$1"
    assert_result "$1" "$1"
    assert_counter read -lt 500
}

@test "a file that has just arrived is read ahead for pread" {
    check_new_file pread
}

@test "and for read" {
    check_new_file read
}

@test "and for a map" {
    check_new_file map
}

@test "a map of one that is too large to be read ahead waits for its copy" {
    load ../support/cgroup
    mount_storage
    head -c $((40 * MIB)) /dev/urandom >"$BACKING/large"
    with_memory_limit $((120 * MIB)) job -- "$PYTHON" "$SCATTERED" map "$MNT/large"
    assert_result map large
    assert_has "$ERR" 'mapped .* 100% of it from the cache'
}

@test "a file that the job holds open is cached once it has come to rest" {
    mount_storage
    noise $((8 * MIB)) "$BACKING/held"
    job -- "$PYTHON" "$SCATTERED" again "$MNT/held"
    assert_result pread held
    assert_cached held
}

@test "what one step has written is read ahead for the next, and then cached" {
    mount_storage rtt_us=10000
    job_script 'cp "$BACKING/old" "$MNT/step"
                "$PYTHON" "$SCATTERED" pread "$MNT/step"
                assert_counter read -lt 500
                "$PYTHON" "$SCATTERED" again "$MNT/step"'
    assert_result pread old
    assert_cached step
}

check_second_run() {
    mount_storage
    warm old
    remount_storage
    job -- "$PYTHON" "$SCATTERED" "$1" "$MNT/old"
    assert_result "$1" old
}

@test "a private, writable map comes from the cache" {
    check_second_run private
    assert_served_from_cache
}

@test "so do the reads of a file that is open for writing" {
    check_second_run writable
    assert_served_from_cache
}

@test "a shared, writable map does not, and the summary names the way out" {
    check_second_run shared
    assert_has "$ERR" "mapped for writing.*mode='r'"
    assert_lacks "$ERR" 'wrote straight'
}

@test "nor does an LMDB with its lock file" {
    "$PYTHON" -c 'import lmdb' || require python3-lmdb
    local script='import lmdb, sys; print(lmdb.open(sys.argv[1]).stat()["entries"])'
    "$PYTHON" -c "$script" "$BACKING/lmdb"
    wait_until_at_rest
    mount_storage
    job -- "$PYTHON" -c "$script" "$MNT/lmdb"
    assert_has "$ERR" 'LMDB .* lock file are read from the storage.*--frozen'
}

# while_growing NAME COMMAND...: another node appends a line to that file ten times a second.
while_growing() {
    local status=0
    mkdir "$BACKING/$1"
    { cat "$BACKING/old" && echo new; } >"$BACKING/$1/log"
    while sleep 0.1; do echo new >>"$BACKING/$1/log"; done 3>&- 4>&- &
    local writer=$!
    "${@:2}" || status=$?
    kill "$writer"
    return "$status"
}

@test "the start of a growing file is cached under --frozen, and its end is up to date" {
    mount_storage
    while_growing frozen job --frozen "$MNT/frozen" -- "$PYTHON" "$SCATTERED" again "$MNT/frozen/log"
    assert_result pread old
    assert "$(tail -n 1 "$OUT")" = "b'new\\n' True"
    assert_has "$ERR" ' [1-9][0-9]% of it from the cache'
}

@test "by default it is not" {
    mount_storage
    while_growing default job_script 'for _ in {1..4}; do
                                          "$PYTHON" "$SCATTERED" pread "$MNT/default/log"
                                          sleep 1
                                      done'
    assert_result pread old
    assert_has "$ERR" ', 0% of it from the cache;'
}
