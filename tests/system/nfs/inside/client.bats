#!/usr/bin/env bats
# What only the kernel's NFS client can show. The second client is the other node.

load ../../../support/helpers

make_data() {
    noise $((2 * MIB)) big
    noise $((3 * MIB)) doomed/{1..4}
    noise "$MIB" kept/{by_rm,by_static}/{1..4}
    mkdir marker listing pipe lock
    local dir
    for dir in marker listing pipe lock; do echo old >"$dir/data"; done
    touch listing/busy lock/lock
}

# start_reader DIR WAIT: a job that has `data` from the cache, does WAIT, and reads it again.
# Between its last two reads it does nothing else by which it could learn of the change.
start_reader() {
    mkfifo ready
    SERVED=yes start_script "cd \"\$MNT/$1\"; exec 8>\"\$WORK/ready\"
        \"$BUILD_DIR/tests/semantics/traps/await_served\" data
        read -r before <data; echo >&8
        $2
        read -r after <data; echo \$before \$after"
    read -r -t 120 <>ready
    echo new 1<>"$BACKING/$1/data"
}

assert_reader_saw_it() {
    finish_job 0
    assert "$(<"$OUT")" = "old new"
}

@test "a second run's reads come from the cache" {
    mount_storage
    warm big
    assert_counter read_bytes -ge $((2 * MIB))
    remount_storage
    job -- cat "$MNT/big"
    assert_same_bytes "$OUT" "$BACKING/big"
    assert_served_from_cache
}

@test "a copy of a cached file within the mount is still made by the server" {
    [[ $NFS_VERS == 4.2 ]] || skip "NFSv$NFS_VERS has no such copy"
    mount_storage
    warm big
    SERVED=yes job_script "\"$BUILD_DIR/tests/semantics/traps/await_served\" mnt/big; cp mnt/big mnt/twin"
    assert_same_bytes "$BACKING/twin" "$BACKING/big"
    assert_counter write_bytes -eq 0
    assert_counter COPY -ge 1
}

# A file that is removed while a process of its node has it open stays, under a name like .nfs0123.
@test "a static program can remove the files that the job has closed, and their directory" {
    mount_storage
    job -- sh -ec 'head -c 200000 "$0"/* >/dev/null; busybox rm -r "$0"' "$MNT/doomed"
    assert ! -e "$MNT/doomed"
}

# reopen_and_remove DIR COMMAND...: the job reads until the helper keeps its descriptors.
reopen_and_remove() {
    job --cache-size 64K --lookahead off --debug-log log -- bash -ec '
        for name in "$0"/*; do
            until grep -q " open reuse .* $name\$" log; do
                ((SECONDS < 120))
                head -c 100 "$name"{,,,} >/dev/null
            done
        done
        "$@" "$0"' "$MNT/$1" "${@:2}"
    assert ! -e "$MNT/$1"
}

@test "kept descriptors leave no .nfs file in the way of a directory's removal" {
    mount_storage
    reopen_and_remove kept/by_rm rm -r
    reopen_and_remove kept/by_static busybox rm -r
}

@test "--output delivers" {
    mount_storage
    noise $((300 * KIB)) made/top made/in/deep
    ln -s top made/link
    job --output "$MNT/out" -- cp -a made/. '{output}'
    diff -r --no-dereference made "$BACKING/out"
}

@test "an open sees what the other node closed before it made a marker" {
    mount_storage
    start_reader marker 'until [[ -e done ]]; do :; done'
    touch "$BACKING/marker/done"
    ls "$MNT/marker" # or the client would remember for 30 s that there is none
    assert_reader_saw_it
}

@test "an open sees what the other node closed before it took a name from a listing" {
    mount_storage
    start_reader listing 'until names=(*) && [[ ${names[*]} == data ]]; do :; done'
    rm "$BACKING/listing/busy"
    assert_reader_saw_it
}

@test "an open sees what the other node closed before it wrote to a pipe" {
    mount_storage
    mkfifo changed
    exec 7<>changed
    start_reader pipe 'read -r <&7'
    echo >&7
    assert_reader_saw_it
}

@test "an open sees what the other node closed before it gave up a lock" {
    mount_storage
    exec 6<>"$BACKING/lock/lock" 7<>"$MNT/lock/lock"
    flock 6
    start_reader lock 'flock 7'
    flock -u 6
    assert_reader_saw_it
}
