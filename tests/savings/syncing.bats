#!/usr/bin/env bats
# The helper learns whether the disk took its copies without syncing each of them.

load ../support/helpers

FILES=200

make_data() {
    mkdir many
    head -c $((FILES * 100)) /dev/urandom | split -b 100 -a 3 -d - many/
}

@test "copies are written back by batch, with no fsync" {
    require strace
    [[ $(stat -f -c %T "$WORK") =~ ^(ext2/ext3|xfs|btrfs)$ ]] || skip 'needs ext4, XFS or Btrfs'
    mount_storage rtt_us=50
    traced -f --seccomp-bpf -o calls -e trace=fsync,fdatasync,syncfs,sync_file_range \
        "$HITHER" run -q -- bash -ec '
            read_all() { cat "$MNT"/many/* >/dev/null; has_copies "$0"; }
            await read_all
            await grep -qE "syncfs|WAIT_AFTER" calls' "$FILES"
    assert_lacks calls 'f(data)?sync\('
}
