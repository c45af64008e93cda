#!/usr/bin/env bats
# Output when things go wrong, and `hither recover`.

load ../../support/helpers
load ../../support/output

WRITE='mkdir -p d/e; for name in top d/1 d/2 d/e/3; do echo $name >$name; done'

assert_written() {
    assert_arrived d d/1 d/2 d/e d/e/3 top
    holds d/e/3 d/e/3
    holds top top
    assert_all_done
}

# store_order_v1 SPOOL
store_order_v1() {
    jq --arg to "$TO" --argjson type $((16#$(stat -f -c %t "$MNT"))) \
        '.destination = $to | .storage_type = $type' "$TESTS/fixtures/output/order-v1" >"$1/order"
}

# survives KIND ERRNO GLOB: the run gives up, or is told to, and recover finishes.
survives() {
    use_share
    start_upload "pause; $WRITE"
    await_pause
    fail_requests "$@"
    resume
    await has_lost_job
    await counter_is faults -ge 2
    await stop_upload
    finish_job 125
    assert_has "$ERR" "finish with: hither recover $(spool)"
    assert -z "$(find "$ARRIVED" -name '.hither-*' -prune -o -type f -size -1c -print)"
    clear_faults
    hither recover
    assert_written
}

@test "a full share: it retries, gives up, keeps the data and names the command" {
    use_share
    fail_requests write ENOSPC '*'
    upload_fails "$WRITE"
    assert_counter faults -ge 8
    assert_has "$ERR" "not all output has arrived: $TO/.*: No space left on device"
    assert_has "$ERR" '4 files .* wait on this node'
    assert -z "$(find "$ARRIVED" -type f)"
    clear_faults
    hither recover "$(sed -n 's/.*finish with: hither recover //p' "$ERR")"
    assert_written
    hither recover
    assert_has "$ERR" 'no output waits'
}

@test "EIO from writes" { survives write EIO '*'; }
@test "EIO from creates, syncs and renames" { survives change EIO '*'; }
@test "EIO from lookups" { survives lookup EIO '*/out/*'; }
@test "EIO from the last rename alone" { survives change EIO '*/out/[dt]*'; }
@test "an error that only the close reports" { survives close EDQUOT '*'; }

@test "a share that recovers by itself needs no help" {
    use_share
    upload 'fail_requests write EIO "*"; '"$WRITE"'; await counter_is faults -ge 2; clear_faults'
    assert_written
}

@test "a share that hangs does not keep hither from exiting" {
    use_share
    hang_requests write '*'
    start_upload "$WRITE"
    await has_lost_job
    await counter_is faults -ge 1
    await stop_upload
    finish_job 125
    clear_faults
    hither recover
    assert_written
}

@test "SIGKILL at seeded moments loses nothing, and shows nothing half uploaded" {
    use_share rtt_us=3000,stream_mbs=20
    "$PYTHON" -B "$BATS_TEST_DIRNAME/kills.py" 1 24 3>&-
}

@test "an uploader that is killed is replaced" {
    use_share
    upload 'echo top >top; await holds top top; pkill -KILL -P $PPID -x hither-upload; '"$WRITE"
    assert_written
}

@test "later runs mention waiting output, and recover lists it and finds it without --cache" {
    use_share
    abandon "$WRITE"
    job -q -- true
    assert_has "$ERR" "output for $TO waits on this node"
    HITHER_CACHE=$WORK/other job -- true
    assert_has "$ERR" "output for $TO waits on this node"
    hither cache clear
    hither recover --list
    assert_has "$OUT" "for +$TO"
    SLURMD_NODENAME=login HITHER_CACHE=$WORK/other hither recover --json
    assert_report '.outputs == [] and (.other_nodes | length) == 1'
    HITHER_CACHE=$WORK/other hither recover --json
    assert_report '.outputs[0] | .state == "arrived" and .files == 4 and .destination == env.TO'
    assert_written
    job -q -- true
    assert ! -s "$ERR"
}

@test "a job that runs on is left alone" {
    use_share
    start_upload "$WRITE; pause; echo late >late"
    await_pause
    hither recover --json
    assert_report '.outputs[0].state == "running"'
    job -q -- true
    assert ! -s "$ERR"
    kill -KILL "$JOB"
    finish_job 137
    hither_exits 1 recover "$(spool)"
    resume
    await has_no_running_output
    hither recover
    holds late late
}

@test "after --output-replace a newer file is not overwritten unless forced, and is named either way" {
    use_share
    mkdir "$ARRIVED" && echo older >"$ARRIVED/older"
    fail_requests write EIO '*'
    abandon --output-replace --output-last mark 'echo mine | tee newer newer-wal same older mark'
    clear_faults
    await_next_tick
    echo theirs >"$ARRIVED/newer" && echo mine >"$ARRIVED/same"
    hither_exits 1 recover --json
    assert_report '.outputs[0] | .state == "waiting" and .newer == ["newer"]'
    assert_has "$ERR" "left alone $TO/newer"
    assert_arrived newer older same
    holds newer theirs
    holds older older
    hither recover --force
    assert_has "$ERR" "replaced $TO/newer"
    holds newer mine
    holds older mine
    holds mark mine
    assert_all_done
}

@test "--discard drops what has not arrived, and needs a name" {
    use_share
    fail_requests write EIO '*'
    abandon "$WRITE"
    hither_exits 2 recover --discard
    hither_exits 1 recover --discard "$(spool)x"
    hither_exits 1 recover mistyped
    hither recover --discard "$(spool)"
    assert_all_done
}

@test "what was removed from the share meanwhile is uploaded again, but a missing share is not made" {
    use_share
    abandon "$WRITE; await holds d/e/3 d/e/3"
    unmount_storage
    mkdir -p "$TO"
    hither_exits 1 recover
    assert_has "$ERR" 'is the share mounted'
    rm -r "${TO%/*}" "$ARRIVED/d"
    mount_storage
    hither recover
    assert_written
}

@test "what a cleaner takes from the local directory stays on the share" {
    use_share
    abandon "$WRITE; await holds top top"
    touch -d '1 hour ago' "$(spool)/job"
    rm "$(spool)/files/out/top"
    hither recover
    assert_written
}

@test "a purged scratch directory is said, and takes nothing from the share" {
    use_share
    upload_fails "$WRITE"'; await holds top top; await holds d/e/3 d/e/3; rm -r "$HITHER_CACHE"'
    assert_has "$ERR" 'removed while in use'
    assert_arrived d d/1 d/2 d/e d/e/3 top
    hither_exits 1 recover
    assert_has "$ERR" 'is gone'
    hither recover
}

@test "a name that is in the way, a file beside the directory and a lasting writer are not lost" {
    use_share
    mkdir -p "$ARRIVED/top/theirs"
    upload_fails "touch top; $WRITE"'; echo log >"$HITHER_OUTPUT.log"'
    assert_has "$ERR" "left alone $TO/top: only one .* is a folder"
    assert_has "$ERR" "run: mv -T $TO/top $TO/top.old && hither recover $(spool)"
    assert_arrived top top/theirs
    hither_exits 1 recover --force
    assert_has "$ERR" "$TO/top: Is a directory"
    rm -r "$ARRIVED/top" && remount_storage
    hither_exits 1 recover
    assert_has "$ERR" 'out.log: it is not inside the output folder'
    mv "$(spool)/files/out.log" .
    hither recover
    assert_written

    upload_fails 'exec 7>log; echo early >&7; (pause; echo late >&7) >/dev/null 2>&1 & await test -e "$WORK/paused"'
    assert_has "$ERR" 'log: a process that has outlived the job'
    holds log early
    resume
    await grep -q late "$(spool)/files/out/log"
    hither recover
    holds log $'early\nlate'
}

@test "what has arrived is cleared away, though its killed uploader is slow to let go" {
    use_share
    local box=$HITHER_CACHE/output-v1/0123456789ab.done
    mkdir -p "$box/files/out"
    exec 7<"$box" && flock 7
    "$HITHER" recover 2>"$ERR" 3>&- 7<&- &
    JOB=$!
    await eval 'readlink "/proc/$JOB"/fd/{3..6} | grep -q "[.]done$"'
    exec 7<&-
    finish_job 0
    assert -z "$(spool)"
}

@test "an archive is recovered, but not over another run's" {
    use_share
    TO=$TO.zip abandon "$WRITE"
    echo other >"$ARRIVED.zip"
    hither_exits 1 recover
    assert_has "$ERR" "left alone $TO.zip"
    hither recover --force
    assert "$(unzip -p "$ARRIVED.zip" d/e/3)" = d/e/3
    assert_all_done
}

@test "waiting output of format 1 is finished, and a damaged one is kept" {
    use_share
    local box=$HITHER_CACHE/output-v1/0123456789ab
    mkdir -p "$box/files/out" "$ARRIVED/.hither-0123456789ab-4"
    (cd "$box/files/out" && eval "$WRITE")
    hither_exits 1 recover
    assert_has "$ERR" 'does not say where its files go'
    store_order_v1 "$box"
    tr '\n' '\0' <"$TESTS/fixtures/output/journal-v1" >"$box/journal"
    hither recover
    assert_has "$ERR" 'this node has restarted'
    assert_written
}

@test "waiting output of format 1 does not replace what its job could not see" {
    use_share
    local box=$HITHER_CACHE/output-v1/0123456789ab
    put top older
    mkdir -p "$box/files/out"
    (cd "$box/files/out" && eval "$WRITE")
    store_order_v1 "$box"
    hither_exits 1 recover
    assert_arrived top
    follow_advice "keep the job's"
    assert_written
}
