# shellcheck shell=bash
# Slow shared storage: $BACKING, as slowfs shows it at $MNT.

SLOWFS=$BUILD_DIR/tests/slowfs

# mount_storage [OPTIONS]: for instance `mount_storage rtt_us=10000,block_size=4194304`.
# shellcheck disable=SC2120 # the tests pass the options
mount_storage() {
    require fuse
    storage_options=${1-}
    mkdir -p "$MNT"
    # bats waits for all who hold its descriptors, so the daemon must not.
    "$SLOWFS" "$BACKING" "$MNT" -o "owner=$$,faults=$WORK/faults${1:+,$1}" 3>&- 4>&- ||
        cannot_mount
}

cannot_mount() {
    [[ ${CI-} == true ]] || skip "FUSE does not mount here"
    fail "slowfs did not mount"
}

is_mounted() {
    grep -qF " $MNT " /proc/self/mounts
}

unmount_storage() {
    is_mounted || return 0
    cd "$WORK" || return
    fusermount3 -uq "$MNT" || fusermount3 -uz "$MNT"
}

# A client that has cached nothing, with its counters at zero.
remount_storage() {
    unmount_storage
    mount_storage "$storage_options"
}

# counter NAME: since the mount, the requests of one kind (lookup, open, read, list, write, change,
# lock), read_bytes, write_bytes, peak_reads (the most at one time) or faults.
counter() {
    local all
    all=" $(getfattr --absolute-names --only-values -n user.slowfs.stats "$MNT")"
    [[ $all =~ \ $1=([0-9]+) ]] || fail "no counter $1 in:$all" || return
    echo "${BASH_REMATCH[1]}"
}

# counter_is NAME -ge 5: quiet, for `await`.
counter_is() {
    test "$(counter "$1")" "$2" "$3"
}

# assert_counter NAME -lt 5
assert_counter() {
    counter_is "$@" || fail "the storage's $1 is $(counter "$1"), not $2 $3"
}

# fail_requests KIND ERRNO GLOB: for instance `fail_requests read EIO '*.bin'`.
# The glob is matched against the path from the mount's root, such as /dir/name.
fail_requests() {
    echo "$1 $("$PYTHON" -Sc "import errno; print(errno.$2)") $3" >>"$WORK/faults"
}

# hang_requests KIND GLOB: until clear_faults.
hang_requests() {
    echo "$1 hang $2" >>"$WORK/faults"
}

clear_faults() {
    rm -f "$WORK/faults"
}

export -f counter counter_is assert_counter fail_requests hang_requests clear_faults

# In kernelnfs's guest, the storage is the kernel's NFS client instead.
if [[ ${NFS_EXPORT-} ]]; then
    # shellcheck source=kernelnfs/storage.bash
    source "$SUPPORT/kernelnfs/storage.bash"
fi
