#!/usr/bin/env bats
# The cache's disk fills, turns read-only or loses its files, before a run or in the middle of it.

load ../support/helpers
load faults

make_data() {
    noise $((2 * MIB)) {cached,fresh}/data
    noise $((24 * MIB)) large/data
}

# on_own_disk SCRIPT: the cache is on a disk of 32 MiB at $DISK, and holds cached/data.
on_own_disk() {
    require private-mounts
    mount_storage
    export DISK=$WORK/disk HITHER_CACHE=$WORK/disk/cache HITHER_CACHE_SIZE=1GiB
    mkdir "$DISK"
    privately 'mount -t tmpfs -o size=32M,nr_inodes=64 none "$DISK"
               fill_disk() { cat /dev/zero >"$DISK/filler" 2>/dev/null || true; }
               fill cached/data'$'\n'"$1"
}

@test "the disk fills in the middle of a run, and is used again once there is room" {
    on_own_disk 'start_script "pause; \"\$VERIFY\" \$ALL_WAYS {cached,fresh}/data"
                 await_pause
                 fill_disk
                 resume
                 finish_job 0
                 rm "$DISK/filler"
                 fill {cached,fresh}/data'
}

@test "the disk fills between setting room aside and writing" {
    on_own_disk 'hang_requests read /fresh/data
                 start_script "\"\$VERIFY\" mmap,\$ALL_WAYS fresh/data"
                 await counter_is faults -ge 1
                 fill_disk
                 clear_faults
                 finish_job 0
                 assert_has "$ERR" "ran out of room"
                 rm "$DISK/filler"
                 fill fresh/data'
}

@test "the disk fills while files are half read" {
    on_own_disk 'start_halfway "$ALL_WAYS" {cached,fresh}/data
                 fill_disk
                 await eval "! is_cached cached/data"
                 finish_reading 0
                 assert_cache_was_used'
}

@test "the disk has no more inodes, so the cache gives up its own" {
    on_own_disk 'touch "$DISK"/{1..64} 2>/dev/null || true
                 job_script "\"\$VERIFY\" \$ALL_WAYS {cached,fresh}/data
                             await eval \"! is_cached cached/data\""
                 assert_not_cached fresh/data'
}

@test "the disk is full before there is a cache on it" {
    on_own_disk 'rm -r "$HITHER_CACHE"
                 fill_disk
                 job -- "$VERIFY" "$ALL_WAYS" fresh/data
                 assert_has "$ERR" "No space left"'
}

@test "the disk is read-only from the start" {
    on_own_disk 'mount -o remount,bind,ro "$DISK"
                 job -- "$VERIFY" "$ALL_WAYS" {cached,fresh}/data
                 assert_has "$ERR" "Read-only"'
}

@test "the cache is deleted while files are half read" {
    mount_storage
    fill cached/data
    start_halfway "$ALL_WAYS" {cached,fresh}/data
    await eval 'rm -rf "$HITHER_CACHE" 2>/dev/null'
    finish_reading 0
    assert_cache_was_used
    assert_recovers {cached,fresh}/data
}

@test "the cache is deleted, and another run makes it anew, while files are half read" {
    mount_storage
    fill cached/data
    start_halfway "$ALL_WAYS" {cached,fresh}/data
    await eval 'rm -rf "$HITHER_CACHE" 2>/dev/null'
    OUT=second.out ERR=second.err fill {cached,fresh}/data
    finish_reading 0
    assert_recovers {cached,fresh}/data
}

@test "a run that joins after the copies were deleted has all of the cache's room" {
    export HITHER_CACHE_SIZE=28MiB
    mount_storage
    hold_shm
    fill large/data
    copies | xargs rm -f
    fill large/data
}

@test "a run that joins after the directory of copies was deleted is served" {
    mount_storage
    hold_shm
    fill cached/data
    rm -r "$HITHER_CACHE"/hither-v1/copies-*
    fill {cached,fresh}/data
}

cut_copies_short() {
    local copy
    for copy in $(copies); do
        chmod u+w "$copy"
        truncate -s 4096 "$copy"
        chmod u-w "$copy"
    done
}

@test "a copy is cut short while it is half read" {
    mount_storage
    local way
    for way in ${SEEN_WAYS//,/ }; do # each alone, or the first to notice would warn the others
        fill cached/data
        start_halfway "$way" cached/data
        cut_copies_short
        finish_reading 0
        assert_cache_was_used
    done
    fill cached/data
}

@test "a copy is cut short between runs" {
    mount_storage
    fill cached/data
    cut_copies_short
    job -- "$VERIFY" "$ALL_WAYS" cached/data
    fill cached/data
}

@test "a copy, whole or partial, has a hole where a write was lost" {
    mount_storage
    fill cached/data
    cache_in_part large/data
    local copy mode
    for copy in "$HITHER_CACHE"/hither-v1/copies-*/??/*; do
        mode=$(stat -c %a "$copy")
        touch -r "$copy" times
        chmod u+w "$copy"
        fallocate --punch-hole --offset 640KiB --length 4KiB "$copy"
        touch -r times "$copy"
        chmod "$mode" "$copy"
    done
    job -- "$VERIFY" pread,mmap {cached,large}/data
}

@test "the index is garbage" {
    mount_storage
    fill cached/data
    noise 64 "$HITHER_CACHE/hither-v1/index"
    assert_recovers cached/data
}

@test "a limit on the size of files is too low for the copies" {
    mount_storage
    (ulimit -f 1024 && job -- "$VERIFY" read,mmap,fread large/data)
    assert_has "$ERR" 'File too large'
    fill large/data
}
