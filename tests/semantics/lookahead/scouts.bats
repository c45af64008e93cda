#!/usr/bin/env bats
# A scout has no effect but hints. In each test a scout does something that the job does not, and
# the job then checks all that it could have harmed. See deeds.c.

load ../../support/helpers
load ../../support/cgroup
load lookahead

make_data() {
    noise "$MIB" {model,held}/data.bin marks/{done,handler}.bin
}

EAGER=(--lookahead eager --cache-size 64K --debug-log log)

assert_unharmed() {
    assert "$(<"$OUT")" = once
    assert_lacks log handler.bin
    assert -e "$BACKING/held/data.bin"
}

run_deeds() {
    is_mounted || mount_storage rtt_us=500
    rm -f log alive file stream mapped large protected flock posix ofd
    job "${EAGER[@]}" -- "$DEEDS" "$@"
    assert_unharmed
}

# scout_does DEED [STEP...]
scout_does() {
    run_deeds "$@"
    assert_has log " hint fetch .*/marks/done.bin"
}

# beside_scout [STEP...]: the job makes its checks while a scout spins. The helper soon ends such a
# scout, so on a busy machine a run may pass without showing that, and then does not count.
beside_scout() {
    for _ in {1..10}; do
        scout_does spin "$@"
        [[ ! -e alive ]] || return 0
    done
    fail "no scout outlasted the checks"
}

# Leaves the job paused, with its id in $PROCESS and that of its spinning scout in $SCOUT.
start_with_scout() {
    mount_storage rtt_us=500
    start_script "${EAGER[@]}" "exec \"\$DEEDS\" spin pause $*"
    await_pause
    PROCESS=$(pgrep -P "$JOB" -x deeds)
    SCOUT=$(pgrep -n -P "$PROCESS" -x hither-scout)
}

@test "it writes to shared maps: anonymous, of files, System V, and one that was read-only" {
    scout_does write_maps
    scout_does punch_map
}

@test "it seeks and reads on the job's descriptors" {
    scout_does move_offsets
}

@test "it writes to files, cuts them and changes their modes" {
    scout_does write_files
}

@test "it creates, renames, removes and links" {
    scout_does change_names
    scout_does make_link
}

@test "it flushes the job's buffers, or exits with them full" {
    scout_does flush_streams
    scout_does exit
}

@test "it writes to a pipe and to a socket" {
    scout_does send_bytes
}

@test "it reads a pipe or a socket, or shuts one down" {
    scout_does read_pipe
    scout_does read_socket
    scout_does shut_socket
}

@test "it unlocks and closes the job's locked files" {
    scout_does unlock
}

@test "while it runs, a close still ends a pipe and frees each kind of lock, and wait finds no child" {
    beside_scout
}

@test "it does not hold a lock through a private map that the job has given up" {
    beside_scout unmap
}

@test "it takes no number from the job's descriptors" {
    scout_does nothing numbers
}

@test "it signals the job" {
    scout_does signal_job
    scout_does signal_thread
}

@test "it forks, or starts a program" {
    scout_does start_child
    scout_does start_program
}

@test "it gets past a mutex that another thread holds" {
    scout_does take_mutex
}

@test "it crashes or aborts, with no core and none of the job's handlers" {
    ulimit -Sc hard
    scout_does crash
    scout_does abort
    assert -z "$(find . -maxdepth 1 -name 'core*')"
}

@test "a program that the job goes on as has no child and gets no SIGCHLD" {
    beside_scout exec
    scout_does nothing exec
}

@test "signals that reach it run none of the job's handlers" {
    start_with_scout
    kill -USR1 "$SCOUT"
    kill -SEGV "$SCOUT"
    await has_ended "$SCOUT"
    resume
    finish_job 0
    assert_unharmed
}

@test "it allocates without end, and nothing is killed for memory" {
    mount_storage rtt_us=500
    with_memory_limit $((200 * MIB)) start_and_outlast_hoarder
}

start_and_outlast_hoarder() {
    start_script "${EAGER[@]}" 'exec "$DEEDS" hoard pause'
    await_pause
    await eval '! pgrep -r R,S,D -P "$(pgrep -P "$JOB" -x deeds)" -x hither-scout'
    resume
    finish_job 0 && assert_unharmed && assert_has log " hint fetch .*/marks/done.bin"
}

@test "it gives way to a job that then nearly fills its memory" {
    mount_storage rtt_us=500
    FILL_MIB=170 with_memory_limit $((200 * MIB)) scout_does hoard
    assert_unharmed
    assert_has log " hint fetch .*/marks/done.bin"
}

@test "none starts in a job that has nearly filled its memory" {
    mount_storage rtt_us=500
    BEFORE_MIB=170 with_memory_limit $((200 * MIB)) run_deeds hoard unproven
    assert_unharmed
    assert_has log " scout refuse "
    assert_lacks log " scout start "
}

@test "where seccomp is refused, it runs none of the job's code" {
    refuse seccomp
    run_deeds change_names unproven
    assert_has log " scout start "
    assert_lacks log done.bin
}

@test "without close_range it holds no pipe or lock either, and closes nothing of the job's" {
    refuse close_range
    beside_scout
    scout_does unlock
    scout_does move_offsets
}

@test "without close_range it takes no number from the job's descriptors either" {
    refuse close_range
    scout_does nothing numbers
}

@test "without unshare it works as ever" {
    refuse unshare
    beside_scout
}

@test "it ends when the helper is killed, and the job goes on" {
    start_with_scout
    kill -KILL "$(pgrep -P "$JOB" -x hither-helper)"
    await has_ended "$SCOUT"
    resume
    finish_job 0
    assert_unharmed
}

@test "it ends when the job is killed" {
    start_with_scout
    kill -KILL "$PROCESS"
    finish_job 137
    await has_ended "$SCOUT"
}

@test "not even a zombie is left after exit" {
    start_with_scout
    resume
    finish_job 0
    assert ! -e "/proc/$SCOUT"
}

@test "nor after _exit" {
    start_with_scout _exit
    resume
    finish_job 0
    assert ! -e "/proc/$SCOUT"
}
