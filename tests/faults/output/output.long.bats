#!/usr/bin/env bats
# Output at length: many kills, a file over 4 GiB, and real file systems.

load ../../support/helpers
load ../../support/output
load ../../system/netfs/nodes

@test "SIGKILL at 200 seeded moments" {
    use_share rtt_us=3000,stream_mbs=20
    "$PYTHON" -B "$TESTS/faults/output/kills.py" "${FAULT_SEED-1000}" 200 3>&-
}

@test "a tree with a file over 4 GiB round-trips through --output" {
    use_share rtt_us=200,stream_mbs=2000,link_mbs=4000
    tree make 1 made --huge
    "$HITHER" run --output "$TO" -- cp -al made/. '{output}' 3>&-
    tree same made "$ARRIVED"
    rm -rf made "$ARRIVED"
}

# merges KIND: two nodes upload into one directory, and the cache then has nothing that is not so.
merges() {
    use_storage "$1"
    local node n=0 jobs=()
    for node in "$MNT" "$BACKING"; do
        tree make $((++n)) "made$n/both/$n"
        "$HITHER" run --cache "$FILE_DIR/cache-$1$n" --output "$node/out" -- \
            cp -a "made$n/." '{output}' 3>&- &
        jobs+=($!)
    done
    for n in "${jobs[@]}"; do wait "$n"; done
    for n in 1 2; do
        await tree same "made$n/both/$n" "$BACKING/out/both/$n" --times=seconds
        hither cache verify --json --cache "$FILE_DIR/cache-$1$n"
        assert_report '.damaged == 0 and .sound > 0'
    done
    assert -z "$(find "$BACKING" -name '.hither-*')"
}

@test "two MooseFS clients merge into one directory" { merges moosefs; }
@test "two CephFS clients merge into one directory" { merges cephfs; }
