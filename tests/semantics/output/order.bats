#!/usr/bin/env bats
# A marker never arrives before the data that was closed ahead of it.

load ../../support/helpers
load ../../support/output

# arrives_in_order SEED [MOUNT OPTION]
arrives_in_order() {
    use_share "rtt_us=1000${2:+,$2}"
    mkdir -p "$ARRIVED/a/b"
    start_upload "$PYTHON $BATS_TEST_DIRNAME/arrivals.py job $1 ."
    timeout 60 "$PYTHON" "$BATS_TEST_DIRNAME/arrivals.py" watch "$ARRIVED"
    finish_job 0
    assert "$(find "$ARRIVED" -type f | wc -l)" -eq 61
    assert_all_done
}

@test "files of all sizes, in new and old directories, appear in the order they were closed" { arrives_in_order 1; }
@test "files also appear in that order where directories cannot be renamed" { arrives_in_order 2 no_dir_rename; }

@test "a marker waits for a large file, and for one that fails, but earlier files do not" {
    use_share
    upload 'echo 1 >first; await holds first 1; fail_requests write ENOSPC "*"
            head -c 40M /dev/zero >data; touch DONE; mkdir DONE.d; await counter_is faults -ge 2
            assert -z "$(find "$ARRIVED" -name "DONE*")"; clear_faults
            await test -e "$ARRIVED/DONE"; cmp data "$ARRIVED/data"'
}

@test "what a new directory holds arrives up to a file that fails" {
    use_share
    fail_requests write EACCES '*/second'
    upload_fails 'mkdir "$WORK/d"; for name in first second third; do echo 1 >"$WORK/d/$name"; done; mv "$WORK/d" .'
    assert_arrived d d/first
}

@test "an empty marker waits for a file that has been added to since" {
    use_share
    fail_requests write EACCES '*'
    upload_fails 'echo 1 >rows; touch one.done; await_next_tick; echo 2 >>rows'
    assert_arrived
}

@test "a file that never settles goes along with a marker, and an open one holds up nothing" {
    use_share
    upload 'exec 7>log; echo open >&7; echo 1 >rows; touch one.done
            await eval "echo more >>rows; sleep 0.4; test -e \"\$ARRIVED/one.done\""
            assert "$(head -n1 "$ARRIVED/rows")" = 1; assert ! -e "$ARRIVED/log"'
}

@test "a marker in a directory of its own waits for its data, though their names are the same" {
    use_share
    mkdir -p "$ARRIVED"/{data,done}
    fail_requests change EACCES '*/data/2'
    upload_fails 'mkdir data done; for n in 1 2 3; do seq 99 >data/$n; echo ok >done/$n; done'
    assert_arrived data data/1 'done' done/1
}

@test "new directories that are alike and are filled by turns still take one rename each" {
    use_share
    mkdir -p made/{A,B,C,D}/0
    local n
    for n in .zarray {1..25}.0; do seq 99 | tee made/{A,B,C,D}/0/"$n" >/dev/null; done
    job --output "$TO" -- sh -c 'mv made/* "$0"' '{output}'
    assert_counter change -le $((104 * 3 + 50)) # create, sync and times
}

@test "within one tick of the clock, a marker with an older inode or in a deeper directory still waits" {
    use_share
    mkdir -p "$ARRIVED/deep"
    fail_requests change EACCES '*/data'
    echo 'import os
os.mkdir("deep")
manifest = os.open("deep/manifest", os.O_WRONLY | os.O_CREAT)
os.write(manifest, b"begun ")
with open("data", "w") as data:
    data.write("1")
os.write(manifest, b"data")
os.close(manifest)
os.symlink("../data", "deep/latest")' >job.py
    upload_fails '"$PYTHON" -IS "$WORK/job.py"'
    assert_has "$ERR" "not all output has arrived: $TO/data"
    assert -z "$(find "$ARRIVED" ! -type d)"
}

@test "taking notes of the order does not kill a job under ulimit -f" {
    use_share
    upload 'ulimit -f 1; for n in {1..200}; do : >"$n"; done'
    assert "$(find "$ARRIVED" -type f | wc -l)" -eq 200
}
