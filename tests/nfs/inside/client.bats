#!/usr/bin/env bats
# What only the kernel's NFS client can show. The second client is the other node.

load ../../support/helpers

make_data() {
    noise $((2 * MIB)) big
}

@test "a second run's reads come from the cache" {
    mount_storage
    warm big
    assert_counter read_bytes -ge $((2 * MIB))
    remount_storage
    job -- cat "$MNT/big"
    assert_same_bytes "$OUT" "$BACKING/big"
    assert_served_from_cache
}

@test "--output delivers" {
    mount_storage
    noise $((300 * KIB)) made/top made/in/deep
    ln -s top made/link
    job --output "$MNT/out" -- cp -a made/. '{output}'
    diff -r --no-dereference made "$BACKING/out"
}
