#!/usr/bin/env bats
# A job with --write-back sees what a plain run would. semantics/differential has random programs.

load ../../support/helpers
load ../../support/write_back
load others

@test "real tools give the results of a plain run" {
    use_dir rtt_us=200
    check_tools
}

@test "the job works with its files while none of them can arrive" {
    use_dir
    echo old >"$ARRIVED/kept"
    echo old >"$ARRIVED/gone"
    start_writing 'exec 2>>"$WORK/job.log"; hold_uploads
        "$PYTHON" -c "import os; os.makedirs(\"a/b/c\")"
        echo one >a/b/c/file; echo two >>a/b/c/file; mv a/b/c/file a/b/moved
        echo new >kept; rm gone; chmod 600 a/b/moved
        cat a/b/moved kept; stat -c "%s %a" a/b/moved; test ! -e gone -a ! -e a/b/c/file -a -d a/b/c
        echo through'
    await grep -q through "$OUT"
    assert "$(xargs <"$OUT")" = 'one two new 8 600 through'
    assert_arrived_shown a gone kept
    clear_faults
    finish_job 0
    assert_arrived a a/b a/b/c a/b/moved kept
    assert "$(cat "$ARRIVED"/{a/b/moved,kept} | xargs)" = 'one two new'
}

assert_arrived_shown() {
    assert "$(find "$ARRIVED" -mindepth 1 -name '.hither-*' -prune -o -printf '%P\n' | sort | xargs)" = "$*"
}

@test "a file keeps its inode number and its times when it arrives" {
    use_dir
    write_back 'echo data >file; before=$(stat -c "%d %i %y %z" file)
        sync file; assert -e "$ARRIVED/file"
        assert "$(stat -c "%d %i %y %z" file)" = "$before"
        assert "$(ls -i | xargs)" = "$(stat -c "%i %n" file)"'
}

@test "a file that is held open is handed over, and its writers go on sharing their offset" {
    use_dir
    write_back 'exec 5>held; echo one >&5
        (await test -e "$ARRIVED/held"; echo two >&5; /bin/echo three >&5)
        echo four >&5
        assert "$(xargs <"$ARRIVED/held")" = "one two three four"'
    assert_written_back 1
}

@test "a process that outlives the job goes on writing its file" {
    use_dir
    mkfifo go
    write_back 'exec 5>late; echo early >&5; (read -r <"$WORK/go"; echo late >&5) &>/dev/null &'
    assert "$(cat "$ARRIVED/late")" = early
    echo >go
    await grep -q late "$ARRIVED/late"
    assert "$(xargs <"$ARRIVED/late")" = 'early late'
}

@test "a reader of the old file sees it rewritten, also through a child that has let go" {
    use_dir
    echo old >"$ARRIVED/file"
    write_back 'exec 5<file; echo new >file; assert "$(cat <&5)" = new
        exec 6>shared 7<shared; (sync shared; echo first >&6; exec 6>&- 7<&-; echo second >shared)
        assert "$(cat <&7)" = second'
}

@test "links and other spellings lead to what is pending" {
    use_dir
    ln -s "$TO" link
    ln -s "$TO/dir/file" dangling
    write_back 'mkdir dir; echo data >dir/file
        assert "$(cat "$WORK/link/dir/file" ../out/dir/file "$WORK/dangling" | xargs)" = "data data data"
        echo more >"$WORK/link/dir/other"; assert "$(realpath dir/../dir/other)" = "$TO/dir/other"'
}

@test "the job's own uploads end what the cache knew of a file and its directory" {
    mkdir -p "$BACKING/${WORK##*/}/out"
    echo old >"$BACKING/${WORK##*/}/out/file"
    wait_until_at_rest
    use_share
    write_back --write-back "$TO" --recheck never 'is_read() { cat file >/dev/null; is_cached "${WORK##*/}/out/file"; }
        await is_read
        echo new >file; echo new >other; sync; assert "$(cat file other | xargs)" = "new new"'
    assert_written_back 2
}

@test "modes follow the umask and a default ACL, and errors are those of the storage" {
    use_share
    unmount_storage
    load ../../support/users
    become_user
    mkdir "$ARRIVED" "$ARRIVED/closed"
    chown "$USER_ID:$USER_ID" "$ARRIVED"
    write_back --write-back "$TO" 'echo >usual; (umask 077; echo >private); chmod 400 usual
        if echo >usual || echo >closed/file || echo >missing/file || echo >usual/file; then exit 1; fi'
    assert "$(stat -c %a "$ARRIVED"/{usual,private} | xargs)" = '400 600'
    assert "$(sed -n 's/^bash.*: //p' "$ERR" | xargs -d '\n')" = \
        'Permission denied Permission denied No such file or directory Not a directory'
    assert_written_back 2
}

@test "a new file gets the rights of a default ACL" {
    mkdir shared
    # The entries for the owner, the group and others: rwx, rwx and nothing.
    setfattr -n system.posix_acl_default -v 0x0200000001000700ffffffff04000700ffffffff20000000ffffffff shared
    job_script --path "$WORK/shared" --write-back "$WORK/shared" 'umask 022; echo >shared/file
        assert "$(stat -c %a shared/file)" = 660'
    assert "$(stat -c %a shared/file)" = 660
    assert_written_back 1
}

has_no_python() {
    ! pgrep -P "$JOB" python >/dev/null
}

@test "bytes that are written past the wrappers during a handover arrive too" {
    use_dir
    hold_uploads
    start_writing 'exec "$PYTHON" -c "
import ctypes, os, time
libc = ctypes.CDLL(\"libc.so.6\")  # whose own functions are not wrapped
fd = os.open(\"file\", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
os.write(fd, b\"seen \")
while not os.path.exists(\"$WORK/go\"):
    time.sleep(0.01)
libc.write(fd, b\"unseen\", 6)
libc._exit(0)"'
    await counter_is faults -ge 1
    touch go
    await has_no_python
    clear_faults
    finish_job 0
    assert "$(<"$ARRIVED/file")" = 'seen unseen'
}

@test "libc's own calls find a pending directory" {
    use_dir
    write_back '"$PYTHON" -c "
import ctypes, os
libc = ctypes.CDLL(None)
os.makedirs(\"a/b/c\")
assert libc.mkdtemp(ctypes.create_string_buffer(b\"a/b/c/XXXXXX\"))
open(\"file\", \"w\").close()
assert libc.ftok(b\"file\", 1) != -1"
        echo >.hither-notes; assert "$(ls -A | xargs)" = ".hither-notes a file"'
}

@test "a low limit on descriptors stops neither the job nor the uploads" {
    use_dir rtt_us=200
    (
        ulimit -n 64
        write_back 'for n in {1..100}; do echo $n >$n; done
            "$PYTHON" -c "
import itertools
files = []
try:
    for n in itertools.count():
        files.append(open(f\"open{n}\", \"wb\", 0))
except OSError:
    for file in files:
        file.write(b\"x\")"'
    )
    assert -z "$(find "$ARRIVED" -type f -empty)"
    assert_written_back 100
}
