# shellcheck shell=bash
# support/storage.bash on the kernel's NFS client, for tests that run in kernelnfs's guest.
#
# Their directories lie in the export. While the storage is mounted, $MNT is $BACKING as one client
# has it, and $BACKING itself is seen through the other client.

export TEST_TMPDIR=$NFS_EXPORT

# The round trip is the guest's, whatever the options say.
# shellcheck disable=SC2120 # the tests pass the options
mount_storage() {
    [[ ${1-} =~ ^(rtt_us=[0-9]+)?$ ]] || skip "only slowfs has $1"
    local dir=${BACKING#"$NFS_EXPORT"}
    mkdir -p "$MNT"
    nfs-cold a
    mount --bind "$NFS_A$dir" "$MNT"
    mount --bind "$NFS_B$dir" "$BACKING"
    export HITHER_SKIP=$BACKING # a job that looks there wants the truth
}

unmount_storage() {
    is_mounted || return 0
    cd "$WORK" || return
    umount -i --lazy "$MNT" "$BACKING"
}

remount_storage() {
    unmount_storage
    mount_storage
}

# counter NAME: since the mount, read_bytes, write_bytes, or the requests of one kind, such as COPY.
counter() {
    local row=$1 column=2
    case $1 in
    read_bytes) row=bytes column=6 ;;
    write_bytes) row=bytes column=7 ;;
    esac
    awk -v mount="$NFS_A" -v row="$row:" -v column="$column" '
        $1 == "device" { ours = $5 == mount }
        ours && $1 == row { print $column; found = 1 }
        END { exit !found }' /proc/self/mountstats || fail "NFS has no counter $1"
}

export -f counter
