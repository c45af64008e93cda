#!/usr/bin/env bats
# What hither keeps is the user's alone, and it accepts no directory that is not.

load ../../support/helpers
load ../../support/users

make_data() {
    noise $((2 * MIB)) data
    chmod -R a+rX .
}

# Leaves a job paused with the file cached. It reads that again when resumed.
start_with_cached_file() {
    start_script 'cat "$MNT/data" >/dev/null
                  await is_cached data
                  echo "$HITHER_SHM" >address
                  pause
                  cat "$MNT/data"'
    await_pause
}

finish_with_right_bytes() {
    resume
    finish_job 0
    assert_same_bytes "$OUT" "$BACKING/data"
}

@test "an ordinary user's job is served from the cache" {
    become_user
    warm data
    remount_storage
    job -- cat "$MNT/data"
    assert_same_bytes "$OUT" "$BACKING/data"
    assert_served_from_cache
}

@test "cache, notes and the shared index are private, whatever the umask" {
    become_user
    umask 0
    start_with_cached_file
    assert "$(shm_rights address)" = "600 $USER_ID"
    finish_with_right_bytes
    assert -n "$(find "$HITHER_STATE" -type f)"
    assert -z "$(find "$HITHER_CACHE" "$HITHER_STATE" -perm /077 -o ! -uid "$USER_ID")"
    assert -z "$(shm_rights address)"
}

@test "the job's umask is its own" {
    mount_storage
    umask 027
    job -- sh -c umask
    assert "$(<"$OUT")" = 0027
}

@test "a umask that denies the owner does not keep the cache from working" {
    become_user
    umask 0777
    job_script 'cat "$MNT/data" >/dev/null; await is_cached data'
}

@test "no port is opened" {
    mount_storage
    start_with_cached_file
    local pid network
    network=$(awk 'FNR > 1 { print "socket:[" $10 "]" }' /proc/net/{tcp,udp}*)
    network+=$(awk 'NF > 7 { print "\nsocket:[" $7 "]" }' /proc/net/unix) # those with a name
    for pid in "$JOB" $(pgrep -P "$JOB"); do
        readlink "/proc/$pid/fd/"* >>descriptors || true
    done
    assert_has descriptors "$HITHER_CACHE"
    assert -z "$(grep -Fx "${network:-none}" descriptors | grep .)"
    finish_with_right_bytes
}

@test "another user's program that inherits the variables reads from the storage" {
    become_user
    start_with_cached_file
    remount_storage
    as "$OTHER_ID" env HITHER_SHM="$(<address)" LD_PRELOAD="$WORK/lib/libhither.so" \
        cat "$MNT/data" >other.out 2>other.err
    assert_same_bytes other.out "$BACKING/data"
    assert ! -s other.err
    assert_counter read_bytes -ge $((2 * MIB))
    finish_with_right_bytes
}

@test "a cache directory of another user's is refused" {
    become_user
    install -d -o "$OTHER_ID" -m 755 "$HITHER_CACHE"
    assert_refused 'belongs to another user'
    chmod 700 "$HITHER_CACHE"
    assert_refused 'belongs to another user'
}

@test "a cache whose inner directory or index is another user's is refused" {
    become_user
    job -- true
    local part
    for part in "$HITHER_CACHE"/hither-v1{,/index,/copies-*}; do
        chown "$OTHER_ID" "$part"
        assert_refused 'belongs to another user'
        chown "$USER_ID" "$part"
    done
}

@test "a cache that others may write to, at any level, is refused" {
    job -- true
    local part who
    for part in "$HITHER_CACHE"{,/hither-v1{,/index,/copies-*}}; do
        for who in g o; do
            chmod "$who+w" "$part"
            assert_refused 'other users may write to it'
            chmod "$who-w" "$part"
        done
    done
}

@test "a cache that has been replaced by a link, at any level, is refused" {
    job -- true
    local part
    for part in "$HITHER_CACHE"{,/hither-v1{,/index,/copies-*}}; do
        mv "$part" elsewhere
        ln -s "$WORK/elsewhere" "$part"
        assert_refused 'symbolic link'
        rm "$part"
        mv elsewhere "$part"
    done
}

@test "a link in the cache's place is refused even with a trailing slash or dot" {
    mkdir -m 700 elsewhere
    ln -s elsewhere "$HITHER_CACHE"
    assert_refused 'symbolic link' --cache "$HITHER_CACHE/"
    assert_refused 'symbolic link' --cache "$HITHER_CACHE/./"
    assert -z "$(ls -A elsewhere)"
}

@test "a default directory that another user has taken is passed over" {
    require local-disk
    become_user
    unset HITHER_CACHE
    install -d -m 1777 scratch
    install -d -o "$OTHER_ID" -m 777 "scratch/hither-$USER_ID"
    SLURM_TMPDIR=$WORK/scratch job_script \
        'cat "$MNT/data"; HITHER_CACHE=$TMPDIR await is_cached data'
    assert -z "$(ls -A "scratch/hither-$USER_ID")"
}

@test "look-alikes put in the cache's place during a run are not served" {
    become_user
    start_with_cached_file
    cp -a "$HITHER_CACHE" forged
    local copy
    copy=$(HITHER_CACHE=forged copies)
    noise $((2 * MIB)) "$copy"
    touch -r "$BACKING/data" "$copy"
    chown -R "$OTHER_ID" forged
    chmod -R a+rX forged
    mv "$HITHER_CACHE" aside
    ln -s forged "$HITHER_CACHE"
    finish_with_right_bytes
}
