#!/usr/bin/env bats
# The cache is on a disk of 400 MiB, of which a quota allows 20. statfs does not show that.

load ../../../support/helpers

make_data() {
    noise $((4 * MIB)) {a,b,c,d}/data
}

# assert_keeps_to_quota TYPE: 0 for the user's, 1 for the group's.
assert_keeps_to_quota() {
    export DISK=$WORK/disk HITHER_CACHE=$WORK/disk/cache
    mkdir "$DISK"
    mkfs.ext4 -q -O quota -E lazy_itable_init=1,lazy_journal_init=1 image 400M
    mount -o loop,usrquota,grpquota image "$DISK"
    "$PYTHON" -Sc 'import ctypes, struct, sys
Q_SETQUOTA, QIF_BLIMITS = 0x800008, 1
limits = struct.pack("8QI4x", 20 * 1024, *[0] * 7, QIF_BLIMITS)
command = ctypes.c_uint(Q_SETQUOTA << 8 | int(sys.argv[1]))
sys.exit(ctypes.CDLL(None).quotactl(command, sys.argv[2].encode(), 0, limits))' \
        "$1" "$(findmnt -no SOURCE "$DISK")"
    mount_storage
    job_script 'cat "$MNT"/{a,b,c,d}/data >/dev/null
                await has_copies 1
                assert "$(cache_bytes)" -le $((11 * MIB))
                head -c 17M /dev/zero >"$DISK/out"
                await eval "((\$(cache_bytes) <= 3 * MIB))"'
    umount "$DISK"
}

@test "a user's quota" {
    assert_keeps_to_quota 0
}

@test "a group's quota" {
    assert_keeps_to_quota 1
}
