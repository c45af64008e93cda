#!/usr/bin/env bats
# Many runs at once on one cache.

load ../support/helpers
load ../faults/faults

make_data() {
    noise $((3 * MIB)) {a,b,c,d,e,f,g,h}/data
    noise $((50 * KIB)) small/{1..8}
}

# sixteen_runs SIZE_IN_MIB NAME...: each reads all of these, starting with another.
sixteen_runs() {
    local run runs=() names=("${@:2}") ways=(read pread fread mmap)
    mount_storage "log=$WORK/reads"
    for run in {0..15}; do
        names=("${names[@]:1}" "${names[0]}")
        OUT=out.$run ERR=err.$run job --cache-size "$1MiB" -- bash -ec \
            'echo -n . >>waiting; await test -e go; "$VERIFY" "$@"
             echo -n . >>waiting; await test -e enough' - "${ways[run % 4]},read" "${names[@]}" &
        runs+=($!)
    done
    await are_waiting 16
    touch go
    await is_within_size_until_all_have_read "$1"
    "$HITHER" status --json >status.json
    touch enough
    for run in "${runs[@]}"; do wait "$run" || fail "$(cat err.*)"; done
    assert ! -e too-large
    assert "$(cache_bytes)" -le $(($1 * MIB))
    assert_no_block_fetched_twice
}

is_within_size_until_all_have_read() {
    (($(cache_bytes) <= $1 * MIB)) || touch too-large
    are_waiting 32
}

# The server's log shows which blocks were fetched past the page cache, which jobs never do. A fetch
# that runs ahead of a job's stream goes through the page cache, so it shows only in the total.
assert_no_block_fetched_twice() {
    assert "$(jq '.runs | length' status.json)" -eq 16
    assert "$(jq '[.runs[].fetched_bytes] | add' status.json)" -gt 0
    assert "$(jq '[.runs[].fetched_bytes] | add' status.json)" -le $((8 * (3 * MIB + 50 * KIB)))
    awk '$1 == "direct" {
             for (at = $2; at < $2 + $3; at += 4096)
                 if (++fetches[$4, at] == 2 && at % 131072 == 0) print $4, "at", at
         }' reads >twice
    [[ ! -s twice ]] || fail "fetched twice: $(<twice)"
}

@test "sixteen runs whose data just fits fetch each block once" {
    sixteen_runs 26 {a,b,c,d,e,f,g,h}/data small/{1..8}
    are_cached {a,b,c,d,e,f,g,h}/data small/{1..8}
}

@test "sixteen runs on a cache a third of their data's size keep to it, and fetch no block twice" {
    sixteen_runs 8 {a,b,c,d,e,f,g,h}/data small/{1..8}
    ERR=<(cat err.*) assert_cache_was_used
}
