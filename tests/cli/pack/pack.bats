#!/usr/bin/env bats
# `hither pack`.

load ../../support/helpers
load ../../support/output

@test "random trees round-trip through pack and stage --tree, and unzip and Python take them" {
    use_share rtt_us=300
    local seed
    for seed in {1..8}; do
        tree make "$seed" "$ARRIVED/$seed"
        hither pack --json "$TO/$seed"
        assert_report ".archive == \"$TO/$seed.zip\" and .files > 0"
        unzip -tq "$ARRIVED/$seed.zip"
        "$PYTHON" -IS "$BATS_TEST_DIRNAME/check_zip.py" "$ARRIVED/$seed.zip" "$ARRIVED/$seed"
        hither stage --tree "$TO/$seed.zip"
        tree same "$ARRIVED/$seed" "$(cat "$OUT")" --times=seconds --read-only
    done
    assert_no_leftovers
    hither cache clear --trees
}

@test "unzip gives back modes, times and links" {
    mkdir -p data/{empty,in} && noise 5000 data/in/café data/tool && ln -s in/café data/link
    chmod 750 data/tool && touch -d @1234567891 data/tool
    hither pack data/
    LC_ALL=C.UTF-8 unzip -q data.zip -d back
    tree same data back --times=seconds
}

@test "Zarr reads a packed store" {
    "$PYTHON" -Ic 'import zarr
zarr.open("plate.zarr", "w", shape=(40, 40), chunks=(4, 4), dtype="i4", dimension_separator="/")[:] = 7'
    hither pack --quiet plate.zarr
    assert ! -s "$ERR"
    "$PYTHON" -Ic 'import zarr
assert zarr.open(zarr.ZipStore("plate.zarr.zip", mode="r"), "r")[:].sum() == 40 * 40 * 7'
}

@test "names that differ only in their Unicode form stay apart" {
    local name
    for name in $'caf\xc3\xa9' $'cafe\xcc\x81'; do
        noise 100 "data/$name/$name" "data/$name.txt" "data/back\\$name"
        ln -s "$name" "data/$name.link"
    done
    hither pack data
    tar -C data --format=pax -cf c.tar .
    LC_ALL=C.UTF-8 tar -C data --format=pax -cf utf8.tar .
    for name in data.zip c.tar utf8.tar; do
        LC_ALL=C.UTF-8 hither stage --tree "$name"
        tree same data "$(cat "$OUT")" --times=seconds --read-only
    done
    hither cache clear --trees
}

@test "libarchive is not loaded by a command that needs none" {
    LD_DEBUG=files hither run -- true
    assert_has "$ERR" 'libjansson'
    assert_lacks "$ERR" 'libarchive|libxml2'
}

@test "--bwlimit does not make the writes small" {
    use_share
    noise $((2 * MIB)) "$ARRIVED/a"
    hither pack --bwlimit 2M "$TO"
    assert_counter write -le 6
    unzip -tq "$ARRIVED.zip"
}

@test "pack reads in parallel, writes in large pieces, and reads back from the server" {
    use_share rtt_us=20000
    noise 10000 "$ARRIVED"/{1..200}
    hither pack "$TO"
    assert_counter peak_reads -ge 8
    assert_counter write -le 20
    assert_counter read_bytes -ge $((2 * 2000000))
    assert "$(find "$ARRIVED" -type f | wc -l)" -eq 200
}

@test "an archive that exists stays unless forced, and is not packed into itself" {
    mkdir data elsewhere && echo 1 >data/file
    hither pack data data/all.zip
    hither_exits 1 pack data data/all.zip
    assert_has "$ERR" 'exists; give --force'
    hither pack --force data data/all.zip
    assert "$(unzip -Z1 data/all.zip)" = file
    hither pack data elsewhere
    assert -f elsewhere/data.zip
}

@test "failures name their cause, and leave nothing" {
    use_share
    noise $((3 * MIB)) "$ARRIVED"/{a,b}
    local fault
    for fault in "write ENOSPC *:cannot write $TO.zip: No space" "close EIO */.hither-*:cannot write" \
        "read EIO */b:cannot pack $TO/b: Input/output" 'read EIO */.hither-*:cannot write'; do
        read -r kind error glob <<<"${fault%%:*}"
        fail_requests "$kind" "$error" "$glob"
        hither_exits 1 pack "$TO"
        assert_has "$ERR" "${fault#*:}"
        clear_faults
        assert "$(ls -A "${ARRIVED%/*}")" = out
        remount_storage
    done
    mkfifo "$ARRIVED/pipe"
    hither_exits 1 pack "$TO"
    assert_has "$ERR" 'pipe: a zip cannot hold a FIFO'
    hither_exits 1 pack "$TO/a"
    hither_exits 1 pack missing
    hither_exits 2 pack "$TO" out.tar.gz
    hither_exits 2 pack
}

# start_packing KIND GLOB: until such a request hangs.
start_packing() {
    use_share
    noise $((5 * MIB)) "$ARRIVED/a"
    hang_requests "$@"
    # A shell has its background jobs ignore Ctrl-C.
    env --default-signal=INT "$HITHER" pack "$TO" 2>"$ERR" 3>&- &
    JOB=$!
    await counter_is faults -ge 1
}

@test "a file that changes while it is being read makes pack fail" {
    start_packing read '*/a'
    overwrite "${WORK##*/}/out/a"
    clear_faults
    finish_job 1
    assert_has "$ERR" 'a: it changed while'
    assert "$(ls -A "${ARRIVED%/*}")" = out
}

@test "a file that changes after its turn, or that was empty, makes pack fail too" {
    use_share
    local name
    for name in read empty; do
        noise 100 "$ARRIVED/read" && : >"$ARRIVED/empty"
        remount_storage
        hang_requests close '*/.hither-*'
        "$HITHER" pack "$TO" 2>"$ERR" 3>&- &
        JOB=$!
        await counter_is faults -ge 1
        echo more >>"$ARRIVED/$name"
        clear_faults
        finish_job 1
        assert_has "$ERR" "$name: it changed while"
        assert "$(ls -A "${ARRIVED%/*}")" = out
    done
}

@test "storage that gives back other bytes makes pack fail" {
    start_packing close '*/.hither-*'
    printf X | dd of="$(echo "${ARRIVED%/*}"/.hither-*)" bs=1 seek=1 conv=notrunc
    clear_faults
    finish_job 1
    assert_has "$ERR" 'other bytes than were written|changed while'
    assert "$(ls -A "${ARRIVED%/*}")" = out
}

@test "Ctrl-C leaves nothing" {
    start_packing read '*/a'
    kill -INT "$JOB"
    clear_faults
    finish_job 130
    assert "$(ls -A "${ARRIVED%/*}")" = out
}

@test "TERM leaves nothing" {
    start_packing write '*'
    kill -TERM "$JOB"
    clear_faults
    finish_job 143
    assert "$(ls -A "${ARRIVED%/*}")" = out
}
