#!/usr/bin/env bats
# Where there is no helper the library passes straight through, and hither asks little of a node.

load ../../support/helpers

READER=$BUILD_DIR/tests/system/portability/reader
export READER

make_data() {
    noise $((2 * MIB)) data
    noise $((2 * MIB)) other/data
}

prepare() {
    mount_storage
    "$READER" "$MNT/data" >expected 2>/dev/null
    warm data
    remount_storage
}

assert_passed_through() {
    diff expected "$OUT"
    assert_counter read_bytes -ge $((2 * MIB))
    assert_lacks "$ERR" 'ld\.so|rror'
}

@test "with the address of a shared index that is gone, or with nonsense, as on another node" {
    prepare
    job -- printenv HITHER_SHM
    assert -s "$OUT"
    local address
    for address in "$(<"$OUT")" '' 0.0.0 ffffffffffffffffff.1.1 'not an address'; do
        remount_storage
        HITHER_SHM=$address LD_PRELOAD=$BUILD_DIR/lib/libhither.so "$READER" "$MNT/data" \
            >"$OUT" 2>"$ERR"
        assert_passed_through
    done
}

@test "with the number of a live shared index that is another's" {
    prepare
    job_script '[[ $HITHER_SHM == *.*.* ]]
                HITHER_SHM=${HITHER_SHM/.*./.1234.} "$READER" "$MNT/data"'
    assert_passed_through
}

@test "in a container with shared memory of its own" {
    require private-mounts
    prepare
    job_script 'with_private_mounts --ipc "$READER" "$MNT/data"'
    assert_passed_through
}

@test "in a container where the same path is another file" {
    require private-mounts
    prepare
    job_script 'cat "$MNT/data" >/dev/null
                with_private_mounts sh -c "mount --bind $MNT/other $MNT && cat $MNT/data"'
    assert_same_bytes "$OUT" "$BACKING/other/data"
}

@test "in a container without /proc" {
    require private-mounts
    prepare
    job_script 'with_private_mounts sh -c "mount -t tmpfs none /proc && $READER $MNT/data"'
    assert_passed_through
}

@test "hither needs neither /dev/fuse nor room in /dev/shm" {
    require private-mounts
    mount_storage
    mkdir dev
    with_private_mounts bash -ec '
        mount -t tmpfs -o mode=755 none dev
        for device in null urandom; do touch dev/$device; mount --bind {/,}dev/$device; done
        mkdir dev/shm
        mount -t tmpfs -o size=4k,ro none dev/shm
        mount --rbind dev /dev
        "$HITHER" run -- bash -ec "cat \"\$MNT/data\"; await is_cached data" >"$OUT" 2>"$ERR"'
    assert_same_bytes "$OUT" "$BACKING/data"
}

@test "where the system gives no shared memory, the job runs all the same" {
    require private-mounts root
    mount_storage
    with_private_mounts --ipc bash -ec '
        echo 0 >/proc/sys/kernel/shmmni
        "$HITHER" run -- cat "$MNT/data" >"$OUT" 2>"$ERR"'
    assert_same_bytes "$OUT" "$BACKING/data"
    assert_has "$ERR" 'running without a cache.*shared memory'
}

@test "in a user namespace where another's file looks like the user's own" {
    require root
    noise "$MIB" "$BACKING/theirs"
    chmod 644 "$BACKING/theirs"
    chown 61002 "$BACKING/theirs"
    wait_until_at_rest
    mount_storage
    unshare --map-user=65534 --map-group=65534 "$HITHER" stage "$MNT/theirs" 2>"$ERR"
    assert_cached theirs
}
