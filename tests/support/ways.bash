# shellcheck shell=bash
# The check that every way of getting at a file has to pass.

# check_way NAME COMMAND...: the command copies $MNT/NAME to stdout. It gets the right bytes from
# an empty cache, its reading fills the cache, and then it gets them with no help from the storage.
check_way() {
    local name=$1
    shift
    mount_storage

    job -- "$@"
    assert_same_bytes "$OUT" "$BACKING/$name"

    job -- bash -ec '"${@:2}"; await is_cached "$1"' linger "$name" "$@"
    assert_same_bytes "$OUT" "$BACKING/$name"

    remount_storage
    job -- "$@"
    assert_same_bytes "$OUT" "$BACKING/$name"
    assert_served_from_cache
}
