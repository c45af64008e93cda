#!/usr/bin/env bats
# What others see of a job with --write-back, and when.

load ../../support/helpers
load ../../support/write_back
load others

announce() {
    "$PYTHON" "$BATS_TEST_DIRNAME/announce.py" "$HITHER" "$TO" "$ARRIVED" "$1" 3>&-
}

@test "a second client never sees a part of a file, or a marker before its data" {
    use_dir rtt_us=500
    check_order
}

@test "many jobs write into one tree, and make the same directories" {
    use_dir rtt_us=500
    check_many_jobs "$TO"
}

@test "a directory that another job has made meanwhile is shared with it" {
    use_dir
    start_writing 'exec 2>>"$WORK/job.log"; hold_uploads; "$PYTHON" "$PIPELINE" write . one 3'
    await grep -qs 'closed 3' job.log
    mkdir -p "$ARRIVED"/plate/{0/one/1,1,2/other}
    clear_faults
    finish_job 0
    "$PYTHON" "$PIPELINE" check "$ARRIVED" one 3
    assert -d "$ARRIVED/plate/2/other"
    assert_no_temporary_names
}

@test "a file is on the storage by the time that the job has told of it" {
    use_dir
    local way
    for way in pipe pipe_closed stdio stdout stdout_by_stdio connect datagram signal marker \
        marker_{dir,link,renamed,removed} status{,_on_storage} flush_of_all seek \
        unlock lock_closed memory child; do
        assert "$way $(announce "$way")" = "$way there"
    done
}

@test "a log tells of nothing, and does not wait" {
    use_dir
    local way
    for way in stderr log; do
        hold_uploads
        assert "$way $(announce "$way")" = "$way missing"
    done
}

@test "what the job has synced or locked is on the storage" {
    use_dir
    write_back '"$PYTHON" -c "
import fcntl, os
for name, act in dict(fsync=os.fsync, flock=lambda fd: fcntl.flock(fd, fcntl.LOCK_EX),
                      posix=lambda fd: fcntl.lockf(fd, fcntl.LOCK_EX)).items():
    for number in range(3):
        open(f\"before_{name}_{number}\", \"w\").close()
    with open(name, \"wb\", 0) as file:
        file.write(b\"data\")
        act(file.fileno())
        assert open(f\"$ARRIVED/{name}\").read() == \"data\"
        assert os.path.exists(f\"$ARRIVED/before_{name}_2\")
        assert name != \"flock\" or os.system(\"flock -n $ARRIVED/flock true\")
"'
    assert_written_back 12
}

@test "of two runs that make the same lock, only one succeeds" {
    use_dir
    local run runs=()
    for run in 1 2; do
        "$HITHER" run -q --cache "$WORK/cache.$run" -- "$PYTHON" -c '
import os, sys
os.chdir(sys.argv[1])
os.makedirs("tasks", exist_ok=True)
for number in range(20):
    for take in (lambda: os.mkdir(f"task{number}"), lambda: os.mkdir(f"tasks/{number}.lock"),
                 lambda: open(f"tasks/{number}", "x").close()):
        try:
            take()
            print("taken", file=sys.stderr)
        except FileExistsError:
            pass
    with open("shared", "a") as file:
        file.write("line\n")' "$TO" 2>>taken 3>&- &
        runs+=($!)
    done
    wait "${runs[0]}"
    wait "${runs[1]}"
    assert "$(grep -o taken taken | wc -l)" -eq 60
    assert "$(wc -l <"$ARRIVED/shared")" -eq 40
}

@test "under hither env, a task's files are on the storage when it has ended" {
    use_dir
    bash -ec 'eval "$("$HITHER" env)"
        "$PYTHON" "$PIPELINE" write "$TO" one 3; test -e "$ARRIVED/markers/one-2"
        "$PYTHON" -c "import os; open(\"$TO/unclosed\", \"wb\", 0).write(b\"x\"); os._exit(0)"
        test -s "$ARRIVED/unclosed"' 2>"$ERR" 3>&-
    "$PYTHON" "$PIPELINE" check "$ARRIVED" one 3
    assert_counter write -le 25 # one for each file, where a plain run mostly needs two
    await is_spool_gone
}

is_spool_gone() {
    [[ -z $(spool) ]]
}

@test "nothing is deferred while a static program could look" {
    use_dir
    mkfifo fifo
    write_back 'exec 6> >("$PROGRAMS/cat_static" "$WORK/fifo" >/dev/null); exec 5>"$WORK/fifo"
        echo data >file; read -r line <"$ARRIVED/file"'
}

@test "a reader that has gone breaks the job's pipe" {
    use_dir
    "$HITHER" run -q -- yes | head -1 >"$OUT"
    assert "${PIPESTATUS[0]}" -eq 141
    "$HITHER" run -q -- sh -c 'echo >"$TO/file"; echo one; echo two >&2; echo three' 2>&1 | xargs >"$OUT"
    assert "$(<"$OUT")" = 'one two three'
}

@test "a lock that another node holds keeps out a job that opens the file with >" {
    use_dir
    echo 1234 >"$ARRIVED/guard"
    exec 8<"$ARRIVED/guard"
    flock 8
    local use
    for use in '! flock -n 9' 'echo 5678 >&9; ! flock -n 9' :; do
        write_back "exec 8<&- 9>guard; $use"
        assert /dev/fd/8 -ef "$ARRIVED/guard"
        assert_written_back 1
    done
}

@test "what is added to a file that was reopened does not show before a file that it tells of" {
    use_dir
    hang_requests change '*/data'
    start_writing '"$PYTHON" -c "
open(\"index\", \"w\").write(\"start \")
with open(\"index\", \"a\") as index:
    open(\"data\", \"w\").write(\"data\")
    index.write(\"data\")"'
    await counter_is faults -ge 1
    assert "$(<"$ARRIVED/index")" = 'start '
    clear_faults
    finish_job 0
    assert "$(<"$ARRIVED/index")" = 'start data'
}

@test "a file that is renamed after its marker is there under one of its names" {
    use_dir
    hang_requests change '*/final'
    start_writing 'echo data >data; echo >marker; mv data final'
    await counter_is faults -ge 1
    assert -e "$ARRIVED/marker" -a -s "$ARRIVED/data"
    clear_faults
    finish_job 0
    assert_arrived final marker
}

@test "a line waits for a file that has been rewritten since" {
    use_dir
    "$HITHER" run -q -- bash -c 'echo one >"$TO/file"; echo saved; sleep 0.03; echo two >"$TO/file"; sleep 1' |
        { read -r && cat "$ARRIVED/file"; } >"$OUT"
    assert -s "$OUT"
}

@test "under hither env, a program that has crashed does not undo what the shell wrote next" {
    use_dir
    bash -c 'eval "$("$HITHER" env)"
        sh -c "echo crashed >$TO/state; kill -KILL \$\$" || echo retried >"$TO/state"' 2>"$ERR" 3>&-
    await is_spool_gone
    assert "$(<"$ARRIVED/state")" = retried
}

# The data cannot appear, so a marker that is there has overtaken it.
start_workers() {
    rm -rf "${ARRIVED:?}"/*
    mkdir "$ARRIVED"/{1,2}
    remount_storage
    hang_requests change '*/1/data'
    start_writing "\"\$PYTHON\" '$BATS_TEST_DIRNAME/contact.py' $*"
    await counter_is faults -ge 1
}

@test "workers that have not been in contact do not wait for each other's files" {
    use_dir
    start_workers none
    await test -s "$ARRIVED/2/done"
    clear_faults
    finish_job 0
}

@test "a worker's marker waits for the data of another that it has heard from" {
    use_dir
    local way
    for way in pipe semaphore signal exit kill eventfd lock {private,open,pending}_file pending_dir; do
        start_workers "$way"
        assert "$way $(ls "$ARRIVED/2")" = "$way "
        clear_faults
        finish_job 0
        assert_written_back 2
    done
}

@test "what a worker adds to its marker waits for such data too" {
    use_dir
    start_workers pipe append
    assert "$(<"$ARRIVED/2/done")" = 'started '
    clear_faults
    finish_job 0
    assert "$(<"$ARRIVED/2/done")" = 'started done'
}
