#!/usr/bin/env bats
# A file that the user may no longer read is not served, though its copy is still there.

load ../../support/helpers
load ../../support/users

make_data() {
    noise "$MIB" {mode,dir,owner,during,during-dir,own,own-dir,secret,root}/data
    noise 100 later/data
    chmod -R a+rX .
    chmod 600 {secret,root}/data
    is_available root || return 0 # each test then skips, in become_user
    chown -R "$USER_ID" own own-dir
    chown "$USER_ID" owner/data
    chmod 600 owner/data
}

# As a job's script: NAME cannot be opened, through libc or stdio, and `access` agrees.
assert_denied() {
    ! cat "$MNT/$1" >/dev/null 2>denied || fail "$1 was read" || return
    ! md5sum "$MNT/$1" 2>>denied || fail "$1 was read through stdio" || return
    assert "$(grep -c 'Permission denied' denied)" -eq 2 && assert ! -r "$MNT/$1"
}
export -f assert_denied

# revoked_between_runs NAME COMMAND...
revoked_between_runs() {
    become_user
    warm "$1"
    (cd "$BACKING" && "${@:2}")
    remount_storage
    job_script --recheck never "assert_denied $1"
    assert_cached "$1"
}

@test "a new run is denied a file whose mode has changed" {
    revoked_between_runs mode/data chmod 600 mode/data
}

@test "a new run is denied a file whose owner has changed" {
    revoked_between_runs owner/data chown "$OTHER_ID" owner/data
}

@test "a new run is denied an unchanged file whose directory has been closed" {
    revoked_between_runs dir/data chmod 700 dir
}

# revoked_during_run NAME COMMAND...: the client's own attributes last a second.
revoked_during_run() {
    become_user
    start_script --recheck 1s "cat \"\$MNT/$1\" >/dev/null
                               await is_cached $1
                               pause
                               assert_denied $1"
    await_pause
    (cd "$BACKING" && "${@:2}")
    sleep 2.1 # --recheck promises nothing sooner
    resume
    finish_job 0
}

@test "a run under way is denied the file after --recheck" {
    revoked_during_run during/data chmod 600 during/data
}

@test "a run under way is denied a file in a directory that has been closed" {
    revoked_during_run during-dir/data chmod 700 during-dir
}

@test "the job's own chmod of the file or its directory counts at once" {
    become_user
    job_script --recheck never '
        for name in own own-dir; do
            cat "$MNT/$name/data" >/dev/null
            await is_cached $name/data
        done
        chmod 000 "$MNT/own/data"
        assert_denied own/data
        chmod 000 "$MNT/own-dir"
        assert_denied own-dir/data'
}

@test "a file that was never readable shows its attributes, and is neither fetched nor served" {
    become_user
    job_script 'for _ in 1 2 3 4 5; do
                    assert "$(stat -c %s "$MNT/secret/data")" -eq $MIB
                    assert_denied secret/data
                done
                cat "$MNT/later/data" >/dev/null
                await is_cached later/data'
    assert "$(count_copies)" -eq 1
    assert_counter read_bytes -lt $((4 * KIB))
}

@test "a process that gives up its rights is not served what its parent read" {
    become_user
    HITHER=$WORK/bin/hither HITHER_CACHE=$WORK/root-cache job_script '
        cat "$MNT/root/data" >/dev/null
        await is_cached root/data
        "$PYTHON" -Sc "if True:
            import os, sys
            open(sys.argv[1]).close()
            os.setuid($OTHER_ID)
            try:
                open(sys.argv[1])
            except PermissionError:
                print(\"denied\", os.access(sys.argv[1], os.R_OK))" "$MNT/root/data"'
    assert "$(<"$OUT")" = 'denied False'
}
