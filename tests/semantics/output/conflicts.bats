#!/usr/bin/env bats
# Output never replaces, removes or mixes with what the job could not see.

load ../../support/helpers
load ../../support/output

# array DIR MODE SLICE VALUE: opens a Zarr array of four chunks, and sets some.
array() {
    "$PYTHON" -c "import sys, zarr
zarr.open(sys.argv[1], '$2', shape=4, chunks=1, dtype='u1')[$3] = $4" "$1"
}

assert_values() {
    assert "$("$PYTHON" -c 'import sys, zarr; print(*zarr.open(sys.argv[1], "r")[:])' "$1")" = "$2"
}

export -f array

@test "one file in the way holds all back, and the command that hither names delivers it" {
    use_share
    put last.pt 90 d/scores 1
    upload_fails 'touch last.pt; mkdir d; echo new >first; echo 1 >last.pt; echo 2 >>d/scores; echo new >d/later'
    assert_has "$ERR" "$TO is not empty"
    assert_has "$ERR" "left alone $TO/last.pt: it differs"
    assert_has "$ERR" "left alone $TO/d/scores: it differs"
    assert_arrived d d/scores last.pt
    hither_exits 1 recover --json
    assert_report '.outputs[0] | .newer_files == 2 and .waiting_files == 4'
    holds last.pt 90
    follow_advice "keep the job's"
    assert_arrived d d/later d/scores first last.pt
    holds last.pt 1
    assert_all_done
}

@test "a conflict is said while the job runs, stops all uploads, and may be discarded" {
    use_share
    put log old
    upload_fails 'exec 7>log; echo new >&7; echo 1 >checkpoint
                await grep -q "output is not arriving: $TO/log" "$ERR"'
    follow_advice drop
    assert_arrived log
    holds log old
    assert_all_done
}

@test "uploads go on once the job has removed what was in conflict" {
    use_share
    put lock theirs
    upload 'echo mine >lock; echo 1 >data; await grep -q "not arriving" "$ERR"
            rm lock; await holds data 1'
    holds lock theirs
}

@test "the same bytes are no conflict and are not sent, but give no right to replace or remove" {
    use_share
    put same 1 step 1
    noise $((40 * MIB)) "$ARRIVED/big"
    ln -s "$TO/same" "$ARRIVED/link"
    touch -d @1000000000 "$ARRIVED/same"
    upload 'echo 1 >same; cp "$ARRIVED/big" .; ln -s "$PWD/same" link'
    assert_counter write_bytes -eq 0
    assert "$(stat -c %Y "$ARRIVED/same")" -gt 1000000000
    upload 'echo 1 >same; echo 1 >then; await holds then 1; rm same'
    holds same 1
    upload_fails 'echo 1 >step; echo 1 >next; await holds next 1; echo 2 >step'
    holds step 1
}

@test "a name that another job takes during the upload is not replaced, in any kind of directory" {
    local kind name
    for kind in '' no_dir_rename; do
        for name in result new/deep/result; do
            use_share "$kind"
            hang_requests write '*'
            start_upload "mkdir -p new/deep; echo mine | tee $name new/later >/dev/null; touch DONE"
            await counter_is faults -ge 1
            put "$name" theirs
            clear_faults
            finish_job 125
            holds "$name" theirs
            assert_has "$ERR" "left alone $TO/$name"
            assert ! -e "$ARRIVED/DONE"
            follow_advice drop
            assert_all_done
            rm -r "$ARRIVED"
            unmount_storage
        done
    done
}

@test "an uploaded file that another has replaced is not replaced again, unless the bytes stayed" {
    use_share
    upload 'echo 1 >state; await holds state 1; put state 1; touch -d @1 "$ARRIVED/state"; echo 2 >state'
    holds state 2
    upload_fails 'echo 1 >best; await holds best 1; put best theirs; echo 2 >best'
    assert_has "$ERR" "left alone $TO/best: another has changed it"
    holds best theirs
}

@test "with copy-in, what another has changed or removed since is a conflict if the job touches it" {
    use_share
    put changed 1 wanted 1 removed 1 untouched 1 dropped 1
    upload_fails --output-copy-in 'put changed theirs wanted theirs untouched theirs; rm "$ARRIVED/removed"
                                 echo 2 | tee -a changed removed; rm wanted dropped'
    assert_has "$ERR" "left alone $TO/changed: another has changed it"
    assert_has "$ERR" "left alone $TO/wanted: the job removed it"
    assert_has "$ERR" "left alone $TO/removed: another has removed it"
    hither_exits 1 recover --json
    assert_report '.outputs[0].newer | sort == ["changed", "removed", "wanted"]'
    assert_arrived changed dropped untouched wanted
    holds changed theirs
    hither recover --force
    assert_arrived changed removed untouched
    holds changed $'1\n2'
    holds untouched theirs
}

@test "a database that was copied in keeps its journal until it has arrived itself, and no longer" {
    use_share
    put db half db-journal undo old 1
    upload --output-copy-in 'exec 7>>db 8>log; echo whole >&7; rm db-journal old
        echo 1 >a; await holds a 1; echo 1 >b; await holds b 1; holds db-journal undo
        exec 7>&-; await test ! -e "$ARRIVED/db-journal"; holds db "$(cat db)"; holds old 1'
    assert_arrived a b db log
}

@test "an array that is written anew is not mixed with old chunks, though no file differs" {
    use_share
    array "$ARRIVED/plate/a" w 2: 7
    upload_fails 'array plate/a w :2 1; await grep -q "not arriving" "$ERR"'
    assert_has "$ERR" "left alone $TO/plate/a/[23]: it would stay"
    hither_exits 1 recover
    assert_values "$ARRIVED/plate/a" '0 0 7 7'
    follow_advice "have the job's alone"
    assert_values "$ARRIVED/plate/a" '1 1 0 0'
    assert_all_done
}

@test "jobs may add chunks to one array, and write it anew if they saw it or leave nothing old" {
    use_share
    array "$ARRIVED/a" w 2: 7
    upload 'array a a :2 1'
    assert_values "$ARRIVED/a" '1 1 7 7'
    upload 'array a w : "[1, 1, 7, 7]"'
    upload --output-copy-in 'array a w :1 5'
    assert_values "$ARRIVED/a" '5 0 0 0'
}

@test "an array that the search at the start missed counts as written anew" {
    use_share
    local deep
    deep=$(printf 'd/%.0s' {1..20})a
    put "$deep/.zarray" {} "$deep/3" old bare/3 old
    upload_fails "mkdir -p $deep; echo {} >$deep/.zarray; echo new >$deep/0"
    assert_has "$ERR" "left alone $TO/$deep/3"
    upload_fails 'mkdir bare; echo {} >bare/.zarray; echo new >bare/0'
    assert_has "$ERR" "left alone $TO/bare/3"
}

@test "a job that clears its whole directory to start again does not leave old files among the new" {
    use_share
    put old/part 1
    upload_fails 'cd /; rm -r "$HITHER_OUTPUT"; mkdir "$HITHER_OUTPUT"; echo 2 >"$HITHER_OUTPUT/new"'
    assert_arrived old old/part
    follow_advice "have the job's alone"
    assert_arrived new
}

@test "an archive replaces another only with --output-replace" {
    use_share
    echo earlier >"$ARRIVED.zip"
    TO=$TO.zip upload_fails 'echo 1 >a'
    assert_has "$ERR" "$TO.zip exists"
    assert "$(cat "$ARRIVED.zip")" = earlier
    follow_advice "keep the job's"
    TO=$TO.zip upload --output-replace 'echo 2 >a'
    assert "$(unzip -p "$ARRIVED.zip" a)" = 2
    assert_all_done
}

@test "a failed job uploads no --output-last file, nor does recover, nor in an archive" {
    use_share
    local fail=(--output-last .zattrs -- sh -c 'cd "$0"; echo {} >.zattrs; echo 1 >0.0; exit 3' '{output}')
    job_exits 3 --output "$TO" "${fail[@]}"
    assert_has "$ERR" "did not upload $TO/.zattrs: the job did not succeed"
    hither_exits 1 recover
    assert_arrived 0.0
    follow_advice deliver
    assert_arrived .zattrs 0.0
    job_exits 3 --output "$TO.zip" "${fail[@]}"
    assert ! -e "$ARRIVED.zip"
}

@test "hither says so when a rerun writes the same bytes" {
    use_share
    put a 1 b 1
    upload 'echo 1 | tee a b'
    assert_has "$ERR" "$TO already holds what the job left: 2 files"
}

@test "the advice to move a file away spares one that was moved before" {
    use_share
    put top second top.old first
    upload_fails 'mkdir top; echo 1 >top/a'
    follow_advice "have the job's"
    assert_arrived top top.old top.old2 top/a
    holds top.old first
}

@test "the advice to force warns that it would upload a failed job's marker" {
    use_share
    put a old
    job_exits 1 --output "$TO" --output-last DONE -- sh -c 'cd "$0"; echo new >a; touch DONE; false' '{output}'
    assert_has "$ERR" 'the job did not succeed, and --force also uploads'
}
