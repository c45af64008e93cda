#!/usr/bin/env bats
# fio writes blocks that carry their own offsets and checksums, and verifies them.

load ../../support/helpers
load tools

# Four files of 16 MiB. Verifying repeats the writer's choice of offsets and sizes.
LAYOUT=(--name=blocks --numjobs=2 --nrfiles=2 --size=32m --rw=randwrite --bsrange=4k-128k
    --randseed=1 --verify=crc32c --verify_fatal=1 --verify_state_save=0 --fallocate=none)

make_data() {
    command -v fio >/dev/null || return 0 # the tests say what is missing
    mkdir rested
    fio "${LAYOUT[@]}" --directory=rested --output=/dev/null
    cp -r rested rewritten
    cp -r rested damaged
    printf damage | dd of=damaged/blocks.1.1 bs=1 seek=5000000 conv=notrunc status=none
}

setup_storage() {
    require fio
    mount_storage rtt_us=300
}

assert_verified() {
    assert_has "$OUT" 'READ: .* io=64\.[0-9]MiB'
}

# check_writing OPTION...
check_writing() {
    setup_storage
    job -- fio "${LAYOUT[@]}" --directory="$(mktemp -dp "$MNT")" "$@"
    assert_verified
}

# verify DIR OPTION...
verify() {
    job -- fio "${LAYOUT[@]}" --directory="$MNT/$1" --rw=randread "${@:2}"
    assert_verified
}

# check_at_rest OPTION...: from an empty cache, and from a full one.
check_at_rest() {
    setup_storage
    verify rested "$@"
    warm_dir rested
    remount_storage
    verify rested "$@"
    assert_served_from_cache
}

@test "writes and verifies with read and write" {
    check_writing --ioengine=sync
}

@test "writes and verifies with vectors, in threads" {
    check_writing --ioengine=pvsync2 --thread
}

@test "writes and verifies through maps" {
    check_writing --ioengine=mmap
}

@test "writes and verifies with POSIX AIO" {
    check_writing --ioengine=posixaio --iodepth=8
}

@test "verifies files at rest with read" {
    check_at_rest --ioengine=sync
}

@test "verifies files at rest with pread, in threads" {
    check_at_rest --ioengine=psync --thread
}

@test "verifies files at rest with vectors" {
    check_at_rest --ioengine=pvsync2
}

@test "verifies files at rest through maps" {
    check_at_rest --ioengine=mmap
}

@test "verifies files at rest with POSIX AIO" {
    check_at_rest --ioengine=posixaio --iodepth=8
}

@test "verifies files at rest with the kernel's AIO" {
    check_at_rest --ioengine=libaio --iodepth=8
}

@test "verifies files at rest with a cache that holds half of them" {
    setup_storage
    export HITHER_CACHE_SIZE=36M
    warm rested/blocks.0.0
    verify rested
    assert_share_cached 20
}

@test "rewrites cached files with a pattern, and reads that back" {
    setup_storage
    warm_dir rewritten
    local pattern=(--directory="$MNT/rewritten" --verify=pattern --verify_pattern=0xc0ffee11)
    job --recheck never -- bash -ec 'fio "$@"; fio "$@" --rw=randread' twice \
        "${LAYOUT[@]}" "${pattern[@]}"
    assert_verified
}

@test "would notice six wrong bytes in a cached file" {
    setup_storage
    warm_dir damaged
    job_exits 1 -- fio "${LAYOUT[@]}" --directory="$MNT/damaged" --rw=randread
    assert_has "$ERR" 'verify failed at file .*blocks\.1\.1'
    assert_share_cached 95
}
