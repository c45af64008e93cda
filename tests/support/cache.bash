# shellcheck shell=bash
# What is in the cache at $HITHER_CACHE, seen from outside.

# The paths of the whole copies.
copies() {
    find "$HITHER_CACHE" -regextype posix-extended -type f -perm 0400 \
        -regex '.*/hither-v1/(.*/)?[0-9a-f]{32}' 2>/dev/null || true
}

count_copies() {
    copies | wc -l
}

# has_copies N: at least that many.
has_copies() {
    (($(count_copies) >= $1))
}

# is_cached NAME: some whole copy has the bytes of $BACKING/NAME.
is_cached() {
    copies | "$PYTHON" -IS "$SUPPORT/any_same.py" "$BACKING/$1"
}

assert_cached() {
    is_cached "$1" || fail "$1 is not in the cache"
}

assert_not_cached() {
    ! is_cached "$1" || fail "$1 is in the cache"
}

# The room that the cache takes on its disk. Files may vanish while du counts.
cache_bytes() {
    { du -s -B1 "$HITHER_CACHE" 2>/dev/null || true; } | cut -f1
}

# await_refusal NAME: until the helper has declined to fetch it, by the debug log in $WORK/log.
await_refusal() {
    await grep -q "refuse.*/$1" "$WORK/log"
}

export -f await_refusal copies count_copies has_copies is_cached assert_cached assert_not_cached cache_bytes

# warm NAME...: a job that reads these files, and stays until they are cached.
warm() {
    job -- bash -ec 'for name; do cat "$MNT/$name" >/dev/null; await is_cached "$name"; done' \
        warm "$@"
}

# Since the mount, the storage has sent next to no data.
assert_served_from_cache() {
    assert_counter read_bytes -le $((128 * KIB))
}
