#!/usr/bin/env bats
# The stat and access families, and errors, are what they would be without hither.

load ../../support/helpers

make_data() {
    noise $((2 * MIB)) big tool
    noise 3000 small dir/inner
    touch empty
    chmod 640 big
    chmod 755 tool
    touch -d '2001-02-03 04:05:06.789' big
    ln -s big link
    ln -s nowhere dangling
}

# Each path twice, since the first sight of a file in a run always goes to the storage.
check_descriptions() {
    local names=(big tool small empty link dangling dir dir/inner missing big/ big/below)
    local paths=("${names[@]/#/$MNT/}" "${names[@]/#/$MNT/}")
    "$PROGRAMS/describe" "${paths[@]}" >expected
    job -- "$PROGRAMS/describe" "${paths[@]}"
    diff expected "$OUT"
}

@test "attributes and errors with an empty cache" {
    mount_storage
    check_descriptions
}

@test "attributes and errors of cached files are the originals'" {
    mount_storage block_size=$((4 * MIB))
    warm big tool small dir/inner
    remount_storage
    check_descriptions
    assert_has "$OUT" "blksize=$((4 * MIB)) "
}

@test "a cached file is opened and examined again and again without the storage" {
    mount_storage
    warm big
    remount_storage
    local paths
    mapfile -t paths < <(yes "$MNT/big" | head -n 200)

    job -- "$PROGRAMS/describe" "${paths[@]}"
    assert_counter open -lt 50
    assert "$(grep -c "size=$((2 * MIB)) " "$OUT")" -ge 200
}

@test "a read error of the storage reaches the job" {
    mount_storage
    fail_requests read EIO /big
    job_exits 1 -- cat "$MNT/big"
    assert_has "$ERR" 'big: Input/output error'
    assert "$(count_copies)" -eq 0
}

@test "a cached file that may no longer be opened is refused in a new run" {
    mount_storage
    warm big
    fail_requests open EACCES /big
    job_exits 1 -- cat "$MNT/big"
    assert_has "$ERR" 'big: Permission denied'
}
