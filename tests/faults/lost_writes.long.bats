#!/usr/bin/env bats
# The cache's disk loses the bytes of new copies while the run that made them goes on.

load ../support/helpers
load faults
load ext4

make_data() {
    noise $((2 * MIB)) {cached,fresh}/data
    noise $((8 * KIB)) many/{1..100}
}

is_filled_or_failed() {
    "$VERIFY" read "$@" || exit
    has_copies $(($# + 1)) || grep -q EIO "$WORK/calls"
}

# are_given_up SOUND: since the failure, the helper has tried to remove every copy but that one.
are_given_up() {
    local copy tried
    tried=$(sed 1,/EIO/d "$WORK/calls" | grep unlinkat) || return
    for copy in "${1%/*/*}"/??/*; do
        [[ $copy == "$1" || $tried == *"${copy##*/}"* ]] || return
    done
}

# A failed writeback may also make the disk read-only, so that the copies cannot be removed. The job
# therefore waits until the helper has tried, and only then lets their pages leave memory.
read_across_failure() {
    source "$FAULTS/ext4.bash"
    local sound
    sound=$(copies)
    await is_filled_or_failed "$@"
    await are_given_up "$sound"
    clear_faults
    drop_pages
    "$VERIFY" read,mmap "$@"
}

export -f is_filled_or_failed are_given_up read_across_failure

assert_never_served() {
    require strace
    export NAMES=$*
    on_ext4 'fail_requests write EIO /disk.img
             strace -f --seccomp-bpf -o "$WORK/calls" -e trace=sync_file_range,unlinkat \
                 "$HITHER" run -- bash -ec "read_across_failure $NAMES" 2>"$ERR"
             assert_has "$ERR" "Input/output error|Read-only"'
}

@test "one copy, which is checked by itself" {
    assert_never_served fresh/data
}

@test "many copies, which are written back together" {
    assert_never_served many/{1..100}
}
