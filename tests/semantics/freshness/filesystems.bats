#!/usr/bin/env bats
# What hither may rely on with each kind of file system. slowfs stands in for them.

load ../../support/helpers
load ../../faults/faults

make_data() {
    local name
    for name in alone shared older small tree mount; do
        noise $((300 * KIB)) "$name"/{data,spare}
    done
    truncate -s 4K small/{data,spare}
    mkdir archive
    for name in data spare; do tar -cf "archive/$name.tar" -C tree --transform=s/.*/x/ "$name"; done
    touch -d 2001-01-01 {alone,shared,older,small,tree,mount}/{data,spare} archive/*
    noise "$MIB" {plain,moved,dated,lagging}/data
    noise $((16 * MIB)) large/data
    noise $((3 * MIB)) held/{1..4}
    touch -d '1 minute ago' dated/data moved
}

# The client, too, takes a twin for the same file for as long as it has the pages.
drop_client_pages() {
    dd if="$MNT/$1" iflag=nocache count=0 status=none
}

assert_read_anew() {
    job_script "cat \"\$MNT/$1/data\"; await is_cached $1/data; cat \"\$MNT/$1/data\""
    assert_same_bytes "$OUT" "$BACKING/$1"/{data,data}
}

assert_stays_warm() {
    rm -rf "$HITHER_STATE"
    remount_storage
    job -- cat "$MNT/$1"
    assert_same_bytes "$OUT" "$BACKING/$1"
    assert_served_from_cache
}

@test "where ctime is only mtime, a twin that is moved into place between runs is read" {
    mount_storage subtype=unheard-of,no_ctime
    warm alone/data
    mv "$BACKING"/alone/{spare,data}
    remount_storage
    assert_read_anew alone
}

@test "without a true ctime, a twin in the same inode is read while another run keeps the shared index" {
    mount_storage subtype=unheard-of,no_ctime
    hold_shm
    local name
    for name in shared small; do
        warm "$name/data"
        cp -p "$BACKING/$name"/{spare,data}
        drop_client_pages "$name/data"
        assert_read_anew "$name"
    done
}

@test "without a true ctime, a run is served from its own copies and from those of a later run" {
    mount_storage subtype=unheard-of,no_ctime
    start_script 'cat "$MNT/older/data"; await is_cached older/data; pause; cat "$MNT/older/data"'
    await_pause
    cp -p "$BACKING"/older/{spare,data}
    drop_client_pages older/data
    OUT=second.out ERR=second.err assert_read_anew older
    local before
    before=$(counter read_bytes)
    drop_client_pages older/data
    resume
    finish_job 0
    assert_same_bytes <(tail -c $((300 * KIB)) "$OUT") "$BACKING/older/data"
    assert_counter read_bytes -eq "$before"
}

@test "without a true ctime, a tree is made anew, and stage says what it takes to use its copies" {
    mount_storage subtype=unheard-of,no_ctime
    "$HITHER" stage "$MNT/tree" 2>"$ERR"
    assert_has "$ERR" 'fetch it again unless .* --frozen'
    HITHER_CACHE=$WORK/other "$HITHER" stage --frozen "$MNT/tree" "$MNT/tree" 2>"$ERR"
    assert_lacks "$ERR" 'fetch it again'
    "$HITHER" stage -q --tree "$MNT/tree"
    "$HITHER" stage -q --tree "$MNT/archive/data.tar"
    cp -p "$BACKING"/tree/{spare,data}
    cp -p "$BACKING"/archive/{spare,data}.tar
    remount_storage
    assert_same_bytes "$("$HITHER" stage -q --tree "$MNT/tree")/data" "$BACKING/tree/spare"
    assert_same_bytes "$("$HITHER" stage -q --tree "$MNT/archive/data.tar")/x" "$BACKING/tree/spare"
}

@test "an unknown file system stays warm if the file shows a true ctime" {
    mount_storage subtype=unheard-of
    warm dated/data
    assert_stays_warm dated/data
}

@test "an unknown file system stays warm if a directory above the file shows a true ctime" {
    mount_storage subtype=unheard-of
    warm moved/data
    assert_stays_warm moved/data
}

@test "an unknown file system stays warm if a file of an earlier run showed a true ctime" {
    mount_storage subtype=unheard-of
    warm plain/data dated/data
    assert_stays_warm plain/data
}

@test "evidence does not pass to another file system at the same place" {
    mount_storage subtype=unheard-of
    warm dated/data
    unmount_storage
    mount_storage subtype=unheard-of,no_ctime
    warm mount/data
    cp -p "$BACKING"/mount/{spare,data}
    drop_client_pages mount/data
    assert_read_anew mount
}

@test "sshfs is not believed, whatever it shows" {
    mount_storage subtype=sshfs
    warm dated/data
    remount_storage
    job -- cat "$MNT/dated/data"
    assert_counter read_bytes -ge "$MIB"
}

@test "where a descriptor serves one read at a time, reads side by side get their own" {
    mount_storage subtype=rclone
    hang_requests read /large/data
    "$HITHER" stage -q "$MNT/large/data" 3>&- &
    await counter_is open -ge 2
    clear_faults
    wait $!
    assert_cached large/data
}

# assert_released SCRIPT: which reads from $MNT/held, and then lists the links in $FDS unseen.
assert_released() {
    require "$PROGRAMS/links_static"
    is_mounted || mount_storage subtype=sshfs
    job_script 'FDS=/proc/$(pgrep -P $PPID -x hither-helper)/fd; export FDS; '"$1"
    assert_has "$OUT" hither-v1
    assert_lacks "$OUT" "$MNT"
}

@test "where an open file cannot be removed, the helper holds none when an unseen program starts" {
    local read='head -c 200000 "$MNT"/held/* >/dev/null'
    assert_released "$read"'; "$PROGRAMS/links_static" "$FDS"'
    assert_released "$read"'; PATH=$PROGRAMS:$PATH env links_static "$FDS"'
    assert_released "$read"'; env -i ls -l "$FDS/"'
    assert_released '"$PYTHON" -Sc "import glob, os, sys
for name in glob.glob(sys.argv[1] + \"/held/*\"): open(name, \"rb\").read(200000)
os.waitpid(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)" \
        "$MNT" "$PROGRAMS/links_static" "$FDS"'
}

@test "the helper holds no file open when a reader ends whose parent is unseen" {
    assert_released 'LD_PRELOAD= PRELOAD=$LD_PRELOAD sh -c \
        "LD_PRELOAD=\$PRELOAD head -c 200000 \$MNT/held/* >/dev/null; ls -l \$FDS/"'
}

@test "the helper goes on once the job reads again" {
    require "$PROGRAMS/cat_static"
    mount_storage subtype=sshfs
    job_script 'head -c 200000 "$MNT"/held/1 >/dev/null
                "$PROGRAMS/cat_static" /dev/null
                cat "$MNT/held/2" >/dev/null
                await is_cached held/2'
}

# The server's clock is an hour behind and counts whole seconds, so two writes get one stamp.
@test "a file that only seems at rest, by a clock that is behind, is not kept within its tick" {
    mount_storage no_ctime
    local began
    touch -d "@$((EPOCHSECONDS - 3600))" "$BACKING"/{lagging/data,lagging,.}
    began=${EPOCHREALTIME/./}
    "$HITHER" stage -q "$MNT/lagging/data"
    assert $((${EPOCHREALTIME/./} - began)) -ge 1000000 # which no load can make shorter
    assert_cached lagging/data
}
