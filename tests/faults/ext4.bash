# shellcheck shell=bash
# A real file system for the cache, on a device that can be made to fail: ext4, in an image that
# lies on slowfs. The functions after `on_ext4` are for its script.

# on_ext4 SCRIPT: the cache is at $DISK, and holds cached/data.
on_ext4() {
    require root mkfs.ext4 losetup private-mounts
    rm -f "$BACKING/disk.img"
    mkfs.ext4 -q -b 4096 -E lazy_itable_init=0,lazy_journal_init=0 "$BACKING/disk.img" 64M \
        >/dev/null
    mount_storage rtt_us=100
    export DISK=$WORK/disk HITHER_CACHE=$WORK/disk/cache
    mkdir "$DISK"
    privately 'source "$FAULTS/ext4.bash"
               mount_disk
               fill cached/data
               sync -f "$DISK"'$'\n'"$1"
}

# With dioread_lock, the default before Linux 5.6, a lost write leaves the old bytes and no error.
mount_disk() {
    mount -o loop,errors=remount-ro,dioread_lock "$MNT/disk.img" "$DISK"
}

disk_device() {
    basename "$(findmnt -no SOURCE "$DISK")"
}

# As memory pressure would, sooner or later.
drop_pages() {
    local file
    for file in $(find "$HITHER_CACHE"/hither-v1/copies-* -type f) "$MNT/disk.img"; do
        dd if="$file" iflag=nocache count=0 status=none
    done
}

fail_disk_reads() {
    drop_pages
    fail_requests read EIO /disk.img
}

turn_disk_read_only() {
    echo test >"/sys/fs/ext4/$(disk_device)/trigger_fs_error"
    ! touch "$DISK/probe" 2>/dev/null || fail "the disk can still be written"
}

# EXT4_IOC_SHUTDOWN, which flushes the journal and not the data.
shut_disk_down() {
    "$PYTHON" -Sc 'import fcntl, os, struct, sys
fcntl.ioctl(os.open(sys.argv[1], os.O_RDONLY), 0x8004587D, struct.pack("I", 1))' "$DISK"
}

# write_back OFFSET: starts on the copies' pages from there on, as the kernel would in its own time
# and order. It does not wait, since that would take the error that is meant for hither.
write_back() {
    copies | xargs "$PYTHON" -Sc 'import ctypes, os, sys
span = ctypes.c_int64(int(sys.argv[1])), ctypes.c_int64(0)
for path in sys.argv[2:]:
    ctypes.CDLL(None).sync_file_range(os.open(path, os.O_RDONLY), *span, 2)' "$1"
}

is_disk_idle() {
    local reads writes
    read -r reads writes <"/sys/block/$(disk_device)/inflight"
    ((reads + writes == 0))
}
