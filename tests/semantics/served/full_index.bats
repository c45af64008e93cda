#!/usr/bin/env bats
# Jobs that use far more files than the shared index holds, which here is 64.

load ../../support/helpers

make_data() {
    local dir name
    for dir in many more; do
        mkdir "$dir"
        head -c $((200 * KIB)) /dev/urandom | split -b 1K - "$dir/"
    done
    noise $((64 * KIB)) inputs/{1..20} descriptor removed mapped swept polled written_{first,and_removed}
    noise "$KIB" linked/0
    for name in {1..150}; do ln linked/0 "linked/$name"; done
    noise $((8 * MIB)) large
    "$PYTHON" -c 'import sqlite3
sqlite3.connect("rows.db").executescript("CREATE TABLE rows (n); INSERT INTO rows VALUES (1)")'
}

# with_index CAPACITY ARGUMENT...: runs hither in $MNT.
with_index() {
    mount_storage rtt_us=200
    cd "$MNT" || return
    timeout -k 5 180 "$BUILD_DIR/tests/small_index" "$HITHER_CACHE" "$1" "$HITHER" "${@:2}" \
        >"$OUT" 2>"$ERR" 3>&- || fail "exit status $?"
}

# scenario NAME [CAPACITY]
scenario() {
    with_index "${2-64}" run -- "$PYTHON" -B "$BATS_TEST_DIRNAME/full_index.py" "$1"
}

# fetch_others N: reads the other files, and says whether the cache has N copies by now. The helper
# misses some each time, since so small an index forgets names before it gets to them.
fetch_others() {
    cat many/* more/* >/dev/null
    has_copies "$1"
}

# Reads the inputs, and says whether that took no bytes from the storage.
inputs_are_served() {
    local before
    "$PYTHON" -IS -c 'import os, sys
for name in sys.argv[1:]: os.posix_fadvise(os.open(name, 0), 0, 0, os.POSIX_FADV_DONTNEED)' inputs/*
    before=$(counter read_bytes)
    cat inputs/* >"$WORK/read"
    counter_is read_bytes -eq "$before"
}

assert_inputs_get_served() {
    await inputs_are_served
    (cd "$BACKING" && cat inputs/*) | cmp - "$WORK/read"
    local name
    for name in inputs/*; do assert_cached "$name"; done
}

is_running() {
    [[ $(ps -o state= -p "$1") == R ]]
}

export -f is_running fetch_others inputs_are_served assert_inputs_get_served wait_until_at_rest

@test "files are still cached after many others have been read" {
    with_index 64 run -- bash -ec 'await fetch_others 300
        assert_inputs_get_served'
}

@test "inputs are still cached after many files have been written and removed, and those are not" {
    with_index 64 run -- bash -ec 'mkdir written
        for name in {1..1500}; do echo "$name" >"written/$name"; done
        exec 5>written/last
        echo old >&5
        rm written/{1..700}
        assert_inputs_get_served
        wait_until_at_rest
        cat written/last written/1500 >/dev/null
        cat large >/dev/null
        await is_cached large
        assert_not_cached written/last
        assert_not_cached written/1500
        rm -r written'
}

@test "a descriptor on a copy follows a file that is moved and written after it was forgotten" {
    scenario descriptor
}

@test "the same if it was written before it was forgotten" {
    scenario written_first
}

@test "a descriptor never gives old bytes of a file that was written, removed and forgotten" {
    scenario written_and_removed
}

@test "a descriptor on the copy of a removed file stays readable after it was forgotten" {
    scenario removed
}

@test "a map of a copy shows a write to a file that was forgotten" {
    scenario mapped
}

@test "the same in a process that was stopped then, and only polls its map" {
    scenario polled
}

@test "an input gets descriptors and maps on its copy after many outputs have been locked" {
    scenario locks
}

@test "a map of a copy shows a write after many other maps have come and gone" {
    scenario many_maps 4096
}

@test "a descriptor whose name was forgotten has its file cached again" {
    scenario idle_original
}

@test "a transaction goes on to write after its database was forgotten" {
    scenario transaction
}

@test "stage makes a tree of more files than the index holds" {
    with_index 64 stage --tree "$MNT/many"
    diff -r "$BACKING/many" "$(<"$OUT")"
    assert "$(count_copies)" -eq 200
    chmod -R u+w "$HITHER_CACHE"
}

@test "stage takes a file with many hard links" {
    timeout 60 "$HITHER" stage -q --path "$BACKING" "$BACKING/linked"
    assert "$(count_copies)" -eq 151
}
