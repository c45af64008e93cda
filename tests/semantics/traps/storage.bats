#!/usr/bin/env bats
# The quirks of a network file system's client and of the disk under the cache, and the stated
# limits that they lead to. These are about hither's own workings, so they have no plain twin.

load ../../support/helpers
load traps

make_data() {
    noise $((300 * KIB)) {buffered,timeout,tick,device,inode,evicted,full,lost,revoked,unseen,racing}/data
    noise $((4 * MIB)) newcomer/data
    noise 100 crowd/{1..200}
    mkdir slow
    truncate -s $((96 * MIB)) slow/movie
    noise $((300 * KIB)) pieces/{1..18}/piece
}

# As in a second write within one tick of the storage's clock, only ctime may give this away.
overwrite_keeping_mtime() {
    touch -r "$BACKING/$1" times
    overwrite "$1"
    touch -r times "$BACKING/$1"
}

# pin_pages FILE: keeps the kernel from reclaiming its pages until unpin_pages. 0x2000 is MAP_LOCKED.
pin_pages() {
    python3 -c 'import mmap, os, signal, sys
pages = mmap.mmap(os.open(sys.argv[1], os.O_RDONLY), 0, mmap.MAP_SHARED | 0x2000, mmap.PROT_READ)
os.mkdir("pinned")
signal.pause()' "$1" 3>&- &
    pinner=$!
    await test -e pinned
}

unpin_pages() {
    kill "$pinner"
    wait "$pinner" || true
}

@test "old pages that the client keeps under new attributes stay out of the cache" {
    mount_storage
    cat "$MNT/buffered/data" >old
    exec 7<"$MNT/buffered/data"
    pin_pages "$MNT/buffered/data"
    overwrite_keeping_mtime buffered/data
    wait_until_at_rest
    cat "$MNT/buffered/data" >kept
    unpin_pages
    assert_same_bytes kept old
    job_script 'cat "$MNT/buffered/data" >/dev/null; await has_copies 1' 7<&-
    exec 7<&-
    assert_cached buffered/data
}

@test "reading ahead does not put old bytes back into a page whose write is under way" {
    check_alone racing map_scenarios read_ahead_during_a_write
}

@test "a check sees a change that the client's cached attributes hide" {
    HITHER_RECHECK=0 check_alone timeout change_scenarios attributes_within_timeout
}

@test "a file is not cached while its next change could fall in the same tick" {
    mount_storage
    overwrite_keeping_mtime tick/data
    SERVED=yes job -- "$TRAPS/await_served" "$MNT/tick/data"
    assert $(($(date +%s) - $(stat -c %Z "$BACKING/tick/data"))) -ge 2
}

@test "a copy outlives the mount's device number" {
    mount_storage
    warm device/data
    local before
    before=$(stat -c %d "$MNT")
    mount_storage # on top, so that the first number stays taken
    job_script 'cat "$MNT"/device/data{,}; stat -c %d - <"$MNT/device/data" >device'
    assert_same_bytes "$OUT" "$BACKING"/device/data{,}
    assert_served_from_cache
    assert "$(<device)" = "$(stat -c %d "$MNT")"
    assert "$(<device)" != "$before"
    unmount_storage
}

@test "a file that inherits an evicted copy's inode is not taken for it" {
    [[ $(stat -f -c %T .) == @(ext*|xfs) ]] || skip "this disk may never use an inode twice"
    check_alone inode change_scenarios inode_of_evicted_copy
}

@test "a map outlives the eviction of its copy" {
    check_alone evicted change_scenarios map_of_evicted_copy
    HITHER_CACHE_SIZE=4400KiB warm newcomer/data
    assert_not_cached evicted/data
    await test -e intact
}

@test "a cache in RAM that others fill raises no SIGBUS" {
    require private-mounts
    mount_storage
    mkdir "$HITHER_CACHE"
    with_private_mounts bash -ec '
        mount -t tmpfs -o size=32M,mode=700 none "$HITHER_CACHE"
        "$HITHER" run --cache-size 16MiB --cache-reserve 0 -- bash -ec "$0" >"$OUT" 2>"$ERR"' '
        SERVED=yes "$TRAPS/await_served" "$MNT/full/data"
        cat /dev/zero >"$HITHER_CACHE/filler" || true
        cat "$MNT"/crowd/{1..200}
        "$PROGRAMS/read_by" mmap_shared "$MNT"/{full,newcomer}/data'
    assert_same_bytes "$OUT" "$BACKING"/crowd/{1..200} "$BACKING"/{full,newcomer}/data
}

@test "what the job asks for does not queue behind read-ahead that is stuck" {
    mount_storage
    job_script 'exec 5< <(dd if="$MNT/slow/movie" bs=1M status=none)
                head -c 8M <&5 >/dev/null
                hang_requests read /slow/movie
                cat <&5 >/dev/null &
                await counter_is faults -ge 1
                cat "$MNT"/pieces/{1..18}/piece
                kill $!
                clear_faults'
    assert_same_bytes "$OUT" "$BACKING"/pieces/{1..18}/piece
}

@test "a child that inherits the copy of a removed file sees the original, and cannot lock it" {
    check_alone lost change_scenarios heir_of_lost_file
}

@test "a descriptor whose original may no longer be opened keeps its version, and takes no lock" {
    check_alone revoked change_scenarios rights_revoked
}

@test "a lock that is taken past the wrappers lands on the copy" {
    check_alone unseen change_scenarios unseen_lock
}
