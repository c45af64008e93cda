#!/usr/bin/env bats
# What `hither why` does to the job, to its record and to the user's files.

load ../../support/helpers
load ../../support/samples
load ../../support/users
load why

make_data() {
    noise 2000 small/{00..59} $'<script>\e[31m\n'/{00..39}
}

@test "the job keeps its input, its output and its status, and the report fits a screen" {
    mount_storage rtt_us=8000
    why_exits 7 --record record.json -- sh -c 'cat; "$@"; exit 7' \
        sh "${PLANT[@]}" opens "$MNT/small" <<<hello
    assert "$(<"$OUT")" = hello
    assert_has "$ERR" '^This job '
    assert_has "$ERR" 'failed, with status 7'
    use_sample failed-job record.json
    why_exits 0 record.json
    assert_has "$OUT" '^This job lost'
    assert "$(wc -l <"$OUT")" -le 24
}

@test "with --json too, the report is on stderr" {
    why_exits 0 --json -- echo hello
    assert "$(<"$OUT")" = hello
    cp "$ERR" report.json
    assert_report '.exit_status == 0 and .command == "echo hello"'
}

@test "a program that is not found leaves no record" {
    why_exits 127 --record record.json -- no-such-program
    why_exits 126 --record records/ -- /
    assert ! -e record.json
    assert -z "$(ls records)"
    record record.json true
    cp record.json before
    why_exits 127 --record record.json -- no-such-program
    cmp before record.json
}

@test "drafts leave the record's directory as it was, for a job that archives it" {
    mkdir dir
    record dir/record.json bash -c 'before=$(stat -c %y dir)
        await draft_shows ".elapsed > 0" dir/record.json; assert "$(stat -c %y dir)" = "$before"'
}

@test "what a worker did is counted though it leaves by _exit, or crashes" {
    mount_storage
    local ending status
    for ending in 'os._exit(0):0' 'os.abort():134'; do
        status=${ending##*:}
        (ulimit -c 0 && why_exits "$status" --record record.json -- "$PYTHON" -Sc "import os, sys
for name in sys.argv[1:]: os.open(name, os.O_RDONLY)
${ending%:*}" "$MNT"/small/*)
        assert_timed open 60
        assert "$(jq -c '[.finished, .exit_status]' record.json)" = "[true,$status]"
    done
}

@test "the record survives a time limit: TERM, and then KILL for all" {
    start "$HITHER" why --record termed -- sleep 600
    await draft_shows '.elapsed > 0' termed
    kill "$JOB"
    finish_job 143
    assert "$(jq -c '[.finished, .exit_status]' termed)" = '[true,143]'

    start setsid "$HITHER" why --record killed -- sleep 600
    await draft_shows '.elapsed > 0' killed
    kill -KILL -- "-$JOB"
    finish_job 137
    show killed
    assert_report '.finished == false and .elapsed_seconds > 0.9 and (.notes[0] | test("killed"))'
}

@test "an orphan is still watched, and is reaped" {
    mount_storage rtt_us=8000
    watch bash -c '("$@" & echo $! >orphan); await test ! -e "/proc/$(<orphan)"' \
        bash "${PLANT[@]}" opens "$MNT/small"
    assert_seen open small
}

@test "a record is private, and holds only allowed variables" {
    API_TOKEN=swordfish OMP_NUM_THREADS=3 record record.json \
        bash -c 'await draft_shows ".settings != [] and .elapsed > 0"'
    assert "$(stat -c %a record.json)" = 600
    assert_lacks record.json 'swordfish|API_TOKEN'
    assert "$(jq -r '.settings[] | select(.name == "OMP_NUM_THREADS").value' record.json)" = 3
}

@test "hither run writes a record too, and takes HITHER_RECORD" {
    job --record one.json -- sleep 0.1
    HITHER_RECORD=records/ job_exits 3 -- sh -c 'exit 3'
    show one.json
    assert_report '.command == "sleep 0.1"'
    show records
    assert_report '.exit_status == 3'
}

@test "--record and --html replace only their own kind, and say so before the job starts" {
    echo precious >data
    record record.json true
    record record.json true
    why_exits 125 --record data -- touch started
    assert_has "$ERR" 'data is not a record'
    why_exits 125 --record missing/record -- touch started
    why_exits 125 --html missing/page.html -- touch started
    why_exits 1 --html record.json record.json
    assert_refused 'not a record' --record data
    assert ! -e started
    assert "$(<data)" = precious
    show record.json
}

@test "a cut-off, foreign, newer or huge record gets one line" {
    record record.json true
    head -c 200 record.json >short
    sed 's/"version":1/"version":2/' record.json >newer
    truncate -s 1T huge
    local pair
    for pair in 'short:cut off' "$HITHER:not a hither record|too large" 'newer:newer hither' \
        'huge:too large' 'gone.json:No such file' "python3:goes after '--'"; do
        why_exits 1 "${pair%%:*}"
        assert_has "$ERR" "^hither: cannot read .*(${pair#*:})"
        assert "$(wc -l <"$ERR")" -eq 1
    done
}

@test "a record of format 1 opens whole" {
    show "$TESTS/fixtures/records/v1.json"
    assert_cause slow-opens
    assert_report '.host == "node17" and .findings[0].folder == "/shared/tiles"'
    assert_report '.predicted_seconds > 0 and (.findings[0].evidence | test("954 opens"))'
}

@test "a wrong command line says what is wrong" {
    why_exits 2
    why_exits 2 --for 1s record.json
    why_exits 2 --pid 1 record.json
    why_exits 2 --pid none
    why_exits 2 --record new.json record.json
    why_exits 125 --record same --html same -- true
    why_exits 125 --html dir/ -- true
    why_exits 2 --pid 1 --for 0
    why_exits 125 --jsno -- true
    assert_has "$ERR" "did you mean '--json'"
    why_exits 1 --pid 4194305
    assert_has "$ERR" 'no process 4194305'
    mkdir empty
    why_exits 1 empty
    assert_has "$ERR" 'holds no records'
}

@test "paths and arguments stay text, in the page and on the terminal" {
    mount_storage rtt_us=8000
    why_exits 0 --html page.html -- "${PLANT[@]}" opens "$MNT"/*script* 0 99
    assert_has page.html '&lt;script&gt;'
    assert_lacks page.html $'<script|\e|src=|href=|url\\('
    assert_has page.html '<svg'
    assert_lacks "$ERR" $'\e'
}

@test "an ordinary user is told what the kernel hides of another's process" {
    become_user
    start sleep 600
    await waits_in nanosleep
    show --pid "$JOB" --for 0.3s
    assert_report '.findings == [] and (.verdict | test("hid")) and (.notes[0] | test("would not show"))'
}

@test "an ordinary user gets the library's timings where the kernel hides their own job" {
    become_user
    cp "$BATS_TEST_DIRNAME/plants.py" .
    unmount_storage
    mount_storage allow_other,rtt_us=8000
    watch "$PYTHON" -S plants.py hidden opens "$MNT/small"
    assert_report 'any(.notes[]; test("timings alone"))'
    assert_seen open small
    HITHER=$BUILD_DIR/bin/hither show_sample timings-alone
    assert_report '.parts.opens > 0.1 and any(.findings[]; .folder == "/shared/small")'
}
