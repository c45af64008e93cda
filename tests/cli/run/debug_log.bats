#!/usr/bin/env bats
# --debug-log: a line for each decision, at no harm to the job.

load ../../support/helpers

make_data() {
    noise 1000000 data other
    noise 1000 small $'two\nlines \\ \e'
}

assert_whole_lines() {
    assert "$(grep -Ecv '^[-0-9]{10}T[:.0-9]{15}Z [0-9]+ [a-z]+ [a-z]+ [-a-z]+ [.0-9]+ /' "$1")" -eq 0
}

@test "it says what came from the cache, and why the rest did not" {
    mount_storage
    warm data
    job_script --debug-log log --skip '*/other' '
        cat "$MNT"/{data,other} "$BACKING/data" | wc -c; [[ ! -e $MNT/none ]]; ls "$MNT"'
    assert_whole_lines log
    assert_has log " read cache - [.0-9]+ $MNT/data\$"
    assert_has log " read storage skipped [.0-9]+ $MNT/other\$"
    assert_has log " stat storage missing [.0-9]+ $MNT/none\$"
    assert_has log " list storage listing [.0-9]+ $MNT\$"
    assert_lacks log "$BACKING"
}

@test "a path stays on its line" {
    mount_storage
    job --debug-log log -- cat "$MNT"/two*
    assert_whole_lines log
    grep -qF "$MNT/"'two\nlines \\ \x1b' log
}

@test "the variable names it too, it is added to, and it is private" {
    mount_storage
    echo earlier >log
    chmod 644 log
    HITHER_DEBUG_LOG=$WORK/log job -- cat "$MNT/data"
    assert "$(head -n 1 log)" = earlier
    assert_has log " open storage "
    assert "$(stat -c %a log)" = 600
}

@test "a log that cannot be opened is an error before the job starts" {
    assert_refused 'cannot write the debug log .*No such file' --debug-log none/log
    mkfifo fifo
    assert_refused 'cannot write the debug log' --debug-log fifo
}

@test "a log that cannot be written costs the job nothing, and is said to be incomplete" {
    mount_storage
    job --debug-log /dev/full -- cat "$MNT/data"
    assert_same_bytes "$OUT" "$BACKING/data"
    assert_has "$ERR" 'debug log /dev/full is incomplete: No space'
}

@test "the job gets no descriptor for it" {
    job -- ls /proc/self/fd
    mv "$OUT" without
    job --debug-log log -- ls /proc/self/fd
    diff without "$OUT"
}

@test "no line of many processes and threads is lost, torn or out of order" {
    mount_storage
    job --debug-log log -- "$PYTHON" -Sc '
import os, sys, threading
def look(name):
    for number in range(1500):
        os.access(f"{sys.argv[1]}/{name}-{number}", os.F_OK)
child = os.fork()
threads = [threading.Thread(target=look, args=(f"t{os.getpid()}x{n}",)) for n in range(3)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
child and os.wait()' "$MNT"
    assert_whole_lines log
    assert "$(grep -Ec ' stat (storage missing|cache -) .*/t[0-9]+x' log)" -eq 9000
    sed -En 's#.* stat (storage missing|cache -) .*/(t[0-9]+x)#\2#p' log | awk -F- '$2 != next_of[$1]++ { exit 1 }'
}

@test "a job that watches the log on the storage sees it grow" {
    mount_storage
    job_script --debug-log "$MNT/log" 'cat "$MNT/data" | wc -c; await grep -q "read .*/data$" "$MNT/log"'
    assert_whole_lines "$BACKING/log"
    rm "$BACKING/log"
}

@test "only a name that does not exist is called missing" {
    mount_storage
    job_script --debug-log log '[[ ! -e $MNT/data/below ]]; ! cat "$MNT"/{data/below,none}'
    assert_has log " stat storage failed [.0-9]+ $MNT/data/below\$"
    assert_has log " open storage failed [.0-9]+ $MNT/data/below\$"
    assert_has log " open storage missing [.0-9]+ $MNT/none\$"
}

@test "a small file that is in the cache is never said to be absent" {
    mount_storage rtt_us=5000
    warm small
    remount_storage
    job --debug-log log -- cat "$MNT/small"
    assert_has log " read .*/small\$"
    assert_lacks log first-read
}

@test "it shares a file with standard error, and neither overwrites the other" {
    mount_storage
    job_script --debug-log /dev/stderr '
        cat "$MNT/data" >/dev/null; await grep -q " read " /dev/stderr; echo last words >&2'
    assert_has "$ERR" '^last words$'
    assert_has "$ERR" '^hither: read '
    assert_has "$ERR" " open storage .*/data\$"
    assert_whole_lines <(grep -Ev '^(hither: |last words)' "$ERR")
}
