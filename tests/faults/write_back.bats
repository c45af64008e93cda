#!/usr/bin/env bats
# --write-back when the storage fails, the local disk fills, or processes are killed.

load ../support/helpers
load ../support/write_back
load faults
load write_back

@test "a full quota reaches the job, ends the run with 125, and loses nothing" {
    use_dir
    fail_requests write EDQUOT '*'
    start_writing '"$PYTHON" "$PIPELINE" write . one 1
        has_failed() { ! echo >"$1" || { rm "$1"; false; }; }
        await has_failed probe'
    await grep -q 'Disk quota exceeded' "$ERR"
    await grep -q 'probe: Disk quota exceeded\|probe.: Disk quota exceeded' "$ERR"
    await eval '! pgrep -P "$JOB" -x bash >/dev/null' # or the TERM could end the job itself
    await stop_upload
    finish_job 125
    assert_has "$ERR" 'finish with: hither recover '
    clear_faults
    assert_recovered 1
    assert -z "$(spool)"
}

@test "what has not arrived is not announced, and a task under hither env fails" {
    use_dir
    fail_requests write EACCES '*'
    local status=0
    bash -c 'eval "$("$HITHER" env)"
        sh -c "echo data >$TO/file; touch $WORK/done; true"' 2>"$ERR" 3>&- || status=$?
    assert "$status" -eq 125
    assert ! -e 'done'
    assert_has "$ERR" '^hither: what this program wrote has not all arrived'
    await has_no_running_output
    clear_faults
    hither recover
    assert "$(<"$ARRIVED/file")" = data
}

@test "each kind of request fails for a while, at each kind of name" {
    use_dir rtt_us=200
    local kind glob
    for kind in write change lookup close; do
        for glob in '*/.hither-*-?' '*/.hither-*/*/5' '*/one-1' '*/one-0.checkpoint'; do
            [[ $kind == change || $glob == */.hither-* ]] || continue
            rm -rf "${ARRIVED:?}"/*
            remount_storage
            start_writing 'exec 2>>"$WORK/job.log"; hold_uploads; "$PYTHON" "$PIPELINE" write . one 3'
            await grep -qs 'closed 3' job.log
            fail_requests "$kind" EIO "$glob"
            sed -i 1d faults
            await has_met_fault
            "$PYTHON" "$PIPELINE" check "$ARRIVED" one 0
            clear_faults
            finish_job 0
            "$PYTHON" "$PIPELINE" check "$ARRIVED" one 3
            assert_no_temporary_names
            rm job.log
        done
    done
}

has_met_fault() {
    has_ended "$JOB" || counter_is faults -ge 1
}

@test "after a SIGKILL at seeded moments, recover gives what the job had closed" {
    use_dir rtt_us=500
    local round
    RANDOM=16
    for round in 1 2 3 4; do
        rm -rf "${ARRIVED:?}"/*
        remount_storage
        start_writing 'exec "$PYTHON" "$PIPELINE" write . one 900 0.02'
        await has_closed $((1 + RANDOM % 40))
        ((round % 2)) || await counter_is write -ge $((1 + RANDOM % 100))
        kill_run
        assert_recovered "$(stages_closed)"
    done
}

@test "a file that was open at the kill does not replace the one before it" {
    use_dir
    echo old >"$ARRIVED/last.pt"
    start_writing 'exec 2>>"$WORK/job.log"; hold_uploads; echo whole >closed
        exec 5>last.pt; printf ha >&5; echo ready; sleep 600'
    await grep -q ready "$OUT"
    kill_run
    clear_faults
    await has_no_running_output
    hither recover
    assert_has "$ERR" "^hither: left out $TO/last.pt, which the job had not closed"
    assert "$(cat "$ARRIVED"/{closed,last.pt} | xargs)" = 'whole old'
}

@test "recover does not replace or remove what another has written since" {
    use_dir
    echo old | tee "$ARRIVED"/{replaced,removed} >/dev/null
    start_writing 'exec 2>>"$WORK/job.log"; hold_uploads; echo ours >new; echo ours >replaced
        rm removed; echo ready; sleep 600'
    await grep -q ready "$OUT"
    kill_run
    clear_faults
    await has_no_running_output
    echo theirs | tee "$ARRIVED"/{new,replaced,removed} >/dev/null
    hither_exits 1 recover
    assert "$(grep -c 'left alone .*: another has written it' "$ERR")" -eq 3
    assert "$(cat "$ARRIVED"/* | xargs)" = 'theirs theirs theirs'
    hither recover --list --json
    assert_json "$OUT" '.outputs[0] | .state == "waiting" and .waiting_files == 2'
    hither recover --force
    assert "$(cat "$ARRIVED"/* | xargs)" = 'ours ours'
}

@test "recover accepts a marker that was made, but not given its time" {
    use_dir
    start_writing 'exec 2>>"$WORK/job.log"; hold_uploads; echo data >data; : >marker; echo ready; sleep 600'
    await grep -q ready "$OUT"
    kill_run
    clear_faults
    await has_no_running_output
    touch -d tomorrow "$ARRIVED/marker"
    hither recover
    assert_arrived data marker
}

@test "if only the uploader is killed, the job is told, and its files arrive at the end" {
    use_dir
    start_writing 'exec 2>>"$WORK/job.log"; hold_uploads; echo data >file; echo ready
        await test ! -e "$WORK/faults"; if cat file; then exit 1; fi'
    await grep -q ready "$OUT"
    pkill -KILL -P "$JOB" -x hither-upload
    clear_faults
    finish_job 0
    assert_has job.log 'Input/output error'
    assert "$(<"$ARRIVED/file")" = data
}

@test "an open that never returned to the job does not empty the file, even with --force" {
    use_dir
    echo old >"$ARRIVED/last.pt"
    start_writing 'exec 2>>"$WORK/job.log"; exec 5>last.pt; echo ready; sleep 600'
    await grep -q ready "$OUT"
    kill_run
    await has_no_running_output
    chmod 1600 "$(spool)"/files/out/* # as the uploader makes it
    hither recover --force
    assert "$(<"$ARRIVED/last.pt")" = old
}

@test "files arrive while the job goes on, and so does one that it keeps open" {
    use_dir
    start_writing 'echo data >closed; exec 5>open; echo line >&5; sleep 600'
    await test -s "$ARRIVED/closed"
    await test -s "$ARRIVED/open"
    kill_run
}

@test "a job writes more than the local disk holds" {
    require private-mounts
    use_dir rtt_us=100,stream_mbs=1000
    noise $((30 * MIB)) large
    privately 'mkdir "$HITHER_CACHE"; mount -t tmpfs -o size=24m,mode=700 none "$HITHER_CACHE"
        job_script "cd \"\$TO\"; cp \"\$WORK/large\" copied; head -c 30M \"\$WORK/large\" >streamed
            for n in {0..9}; do dd if=\"\$WORK/large\" of=part.\$n bs=3M skip=\$n count=1 status=none; done"'
    assert_same_bytes "$ARRIVED/copied" large
    assert_same_bytes "$ARRIVED/streamed" large
    assert_same_bytes large "$ARRIVED"/part.*
    assert_written_back 3
}

@test "a call on the spool fails, or its caller is killed" {
    require_sabotage
    use_dir rtt_us=100,cache_s=0
    sweep_spool hither kill 67
    sweep_spool hither "$(errno ENOSPC)" 61
    sweep_spool job "$(errno ENOSPC)" 17
}

@test "a removal that makes room arrives before the file that needs it" {
    require private-mounts
    mkdir small
    privately 'mount -t tmpfs -o size=10m none small; head -c 7M /dev/zero >small/old
        job_script --path "$WORK/small" --write-back "$WORK/small" \
            "cd small; echo >note; rm old; head -c 7M /dev/zero >new"
        assert "$(ls small | xargs)" = "new note"'
    assert_written_back 2
}

@test "a job that is told of a full quota can save its work elsewhere, clean up and go on" {
    use_dir
    echo old >"$ARRIVED/old"
    fail_requests write EDQUOT '*'
    write_back '"$PYTHON" -c "
import errno, os
open(\"stuck\", \"w\").write(\"data\")
try:
    os.listdir()
except OSError as error:
    assert error.errno == errno.EDQUOT
    open(\"$WORK/rescued\", \"w\").write(\"data\")
    os.remove(\"stuck\")
    os.remove(\"old\")
    os.remove(\"$WORK/faults\")
    open(\"new\", \"w\").write(\"data\")"'
    assert -s rescued
    assert_arrived new
}

@test "output that tells of a file which never arrives goes to the standard error" {
    use_dir
    fail_requests write EACCES '*'
    "$HITHER" run -- sh -c 'echo data >"$TO/file"; echo ready' 2>"$ERR" 3>&- | cat >"$OUT"
    assert "${PIPESTATUS[0]}" -eq 125
    assert ! -s "$OUT"
    assert_has "$ERR" '^ready$'
}

@test "a spool in stored format 2 is still delivered" {
    use_dir
    local box=$HITHER_CACHE/output-v1/0123456789ab stored=$TESTS/fixtures/output name
    (umask 077 && mkdir -p "$box/files/out")
    sed "s|/shared/out|$TO|; s|6f1d0c52[^\"]*|$(</proc/sys/kernel/random/boot_id)|" \
        "$stored/order-v2" >"$box/order"
    sed "s|/shared/out|$TO|" "$stored/changes-v2" | xargs -d '\n' printf '\0%s\0' >"$box/changes"
    for name in 2 9 b d; do
        echo "$name" >"$box/files/out/$name"
    done
    chmod 700 "$box"/files/out/{2,9,b}
    printf old | tee "$ARRIVED"/{replaced,removed} >/dev/null
    touch -d @1700000000 "$ARRIVED"/*
    hither recover "$box"
    assert_has "$ERR" "^hither: left out $TO/unfinished"
    assert "$(cd "$ARRIVED" && grep -r . | sort | xargs -d '\n')" = 'closed:b dir/a file:9 replaced:2'
    assert "$(stat -c %a "$ARRIVED/dir/a file")" = 640
    assert ! -e "$box"
}

@test "under hither env, a rewritten file that its program removes to make room stays removed" {
    use_dir
    echo old >"$ARRIVED/file"
    fail_requests write EDQUOT '*'
    cat >clean_up.py <<'END'
import os

os.chdir(os.environ["TO"])
if os.fork() == 0:
    open("file", "w").write("data")
    try:
        os.listdir()
    except OSError:
        os.remove("file")
    os._exit(0)
os.wait()
END
    bash -ec 'eval "$("$HITHER" env)"; "$PYTHON" clean_up.py' 2>"$ERR" 3>&-
    assert ! -e "$ARRIVED/file"
}
