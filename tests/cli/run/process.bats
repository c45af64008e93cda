#!/usr/bin/env bats
# `hither run` stands in for the job as `env` and `timeout` do.

load ../../support/helpers

make_data() {
    noise "$MIB" data
}

# check_signal NAME: sent to hither alone, it reaches the job, which decides how to end.
check_signal() {
    SIGNAL=$1 start_script 'trap "echo got $SIGNAL; exit 42" "$SIGNAL"; pause'
    await_pause
    kill -s "$1" "$JOB"
    finish_job 42
    assert "$(<"$OUT")" = "got $1"
}

@test "the job's exit status passes through" {
    local status
    for status in 0 1 42 125 255; do
        job_exits "$status" -- sh -c "exit $status"
    done
}

@test "a command that is not found gives 127 and one line" {
    job_exits 127 -- no-such-command
    assert "$(wc -l <"$ERR")" -eq 1
    assert_has "$ERR" '^hither: .*no-such-command'
}

@test "a command that cannot be run gives 126 and one line" {
    touch not-executable
    job_exits 126 -- ./not-executable
    assert "$(wc -l <"$ERR")" -eq 1
    assert_has "$ERR" '^hither: .*not-executable'
}

@test "death by signal N gives 128+N" {
    job_exits 143 -- sh -c 'kill -TERM $$'
    job_exits 137 -- sh -c 'kill -KILL $$'
}

@test "death by SIGINT is passed on as such, so that a calling loop stops" {
    "$PYTHON" - <<'PYTHON'
import os, signal, subprocess
signal.signal(signal.SIGINT, signal.SIG_DFL)
status = subprocess.call([os.environ["HITHER"], "run", "--", "sh", "-c", "kill -INT $$"])
assert status == -signal.SIGINT, status
PYTHON
}

@test "TERM reaches the job" {
    check_signal TERM
}

@test "USR1 reaches the job" {
    check_signal USR1
}

@test "USR2 reaches the job" {
    check_signal USR2
}

@test "a job that carries on after a warning signal still has its helper" {
    mount_storage
    start_script 'trap "touch warned" USR1; pause; cat "$MNT/data"; await is_cached data'
    await_pause
    local helper
    helper=$(pgrep -P "$JOB" -x hither-helper)
    kill -USR1 "$JOB" "$helper" # Slurm signals every process of the step
    await test -e warned
    resume
    finish_job 0
}

@test "TERM ends a job that does not catch it, and the helper with it" {
    start_script pause
    await_pause
    local helper
    helper=$(pgrep -P "$JOB" -x hither-helper)
    kill -TERM "$JOB"
    finish_job 143
    await has_ended "$helper"
}

@test "ignored and blocked signals are inherited as they are" {
    trap '' HUP
    grep -E '^Sig(Ign|Blk)' /proc/self/status >expected
    "$HITHER" run -q -- grep -E '^Sig(Ign|Blk)' /proc/self/status >"$OUT"
    # Signals 32 and 33 are glibc's own, and it takes them over in any process that starts a thread.
    masks() { while read -r name mask; do echo "$name $((0x$mask & ~(3 << 31)))"; done <"$1"; }
    diff <(masks expected) <(masks "$OUT")
}

@test "stdin, stdout and stderr are the job's" {
    noise "$MIB" input
    job -q -- sh -c 'cat; echo complaint >&2' < <(cat input)
    assert_same_bytes "$OUT" input
    assert "$(<"$ERR")" = complaint
}

@test "stdin that the job does not read is left for the next command" {
    { job -- true && cat >rest; } < <(echo unread)
    assert "$(<rest)" = unread
}

@test "the job runs with stdin closed" {
    "$HITHER" run -q -- sh -c 'test ! -e /proc/$$/fd/0 && echo closed' <&- >"$OUT"
    assert "$(<"$OUT")" = closed
}

@test "the job inherits the caller's descriptors, and none of hither's" {
    ls /proc/self/fd >expected 7</dev/null
    "$HITHER" run -q -- env -u LD_PRELOAD ls /proc/self/fd >"$OUT" 7</dev/null
    diff expected "$OUT"
}

@test "arguments, environment, directory and umask pass through" {
    umask 027
    GREETING='two words' job -- sh -c 'printf "[%s]" "$@" "$GREETING" "$(pwd)" "$(umask)"' \
        name '' --cache 'a b' -q
    assert "$(<"$OUT")" = "[][--cache][a b][-q][two words][$WORK][0027]"
}

@test "an existing LD_PRELOAD is kept" {
    LD_PRELOAD=libutil.so.1 job -- cat /proc/self/maps
    assert_has "$OUT" '/libutil[.-]'
    assert_has "$OUT" '/libhither\.so'
}

@test "one run inside another" {
    job_exits 7 -- "$HITHER" run -- sh -c 'echo inner; exit 7'
    assert "$(<"$OUT")" = inner
}
