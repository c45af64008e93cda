#!/usr/bin/env bats
# `hither run --output`, when nothing goes wrong.

load ../../support/helpers
load ../../support/output

@test "the job gets a local directory, in any argument and as a variable" {
    use_share
    job --output "$TO" -- sh -c 'echo "$1" | tee "$0/name" >name; stat -f -c %T "$0"' '{output}' 'a={output}:{output}/b'
    local dir
    dir=$(sed 's/.*://; s|/b$||' name)
    assert "$(cat name)" = "a=$dir:$dir/b"
    holds name "a=$TO:$TO/b"
    [[ $dir == "$HITHER_CACHE"/*/out ]]
    assert_lacks "$OUT" fuse
    assert_has "$ERR" "output goes to $TO by way of the folder $dir, which has room for [0-9]"
    assert_has "$ERR" "1 file .* arrived in $TO"
    assert_all_done
    job -- echo '{output}'
    assert "$(cat "$OUT")" = '{output}'
}

@test "random trees arrive with their names, bytes, modes, times, links and empty directories" {
    use_share rtt_us=300
    local seed
    for seed in {1..8}; do
        tree make "$seed" "tree$seed"
        job --output "$TO/$seed" -- cp -a "tree$seed/." '{output}'
        tree same "tree$seed" "$ARRIVED/$seed"
    done
    assert_all_done
}

@test "directories get their modes and times, holes stay holes, and links into the directory follow it" {
    use_share
    upload 'mkdir -p closed/in; echo x >closed/in/x; touch -d @1000000000 closed; chmod 550 closed
            truncate -s 1G sparse; echo end >>sparse; ln -s "$PWD/closed/in" latest; mkfifo pipe'
    assert "$(stat -c '%a %Y' "$ARRIVED/closed")" = '550 1000000000'
    assert "$(stat -c %s "$ARRIVED/sparse")" -eq $((1024 * MIB + 4))
    assert_counter write_bytes -lt "$MIB"
    assert "$(readlink "$ARRIVED/latest")" = "$TO/closed/in"
    assert_has "$ERR" 'FIFOs.* not uploaded'
    chmod u+w "$ARRIVED/closed"
}

@test "closed files arrive while the job runs, again if rewritten, and open ones do not" {
    use_share
    upload 'exec 7>open; echo half >&7
            echo one >file; await holds file one
            echo two >file; await holds file two
            assert ! -e "$ARRIVED/open"
            echo whole >&7; exec 7>&-; await holds open "$(cat open)"'
    assert_arrived file open
}

@test "a file that is mapped for writing is open, even in RAM where no timestamp shows the stores" {
    use_share
    echo 'import mmap, os, subprocess, sys
def wait_for(name):
    open(name, "w").close()
    subprocess.run(["bash", "-c", "await test -e $ARRIVED/" + name], check=True)
open("data", "wb").write(b"a" * 8192)
wait_for("first")
with open("data", "r+b") as file:
    data = mmap.mmap(file.fileno(), 0)
data[0] = data[0] + 1
wait_for("second")
assert open(os.environ["ARRIVED"] + "/data").read(1) == "a"
data.close()' >job.py
    upload "$PYTHON $WORK/job.py"
    assert "$(head -c2 "$ARRIVED/data")" = ba
    rm -r "$ARRIVED"
    remount_storage
    local memory
    memory=$(mktemp -d /dev/shm/hither-test.XXXXXX)
    upload --cache "$memory" "$PYTHON $WORK/job.py" || { rm -rf "$memory" && false; }
    rm -rf "$memory"
    assert_has "$ERR" 'that is RAM'
    assert "$(head -c2 "$ARRIVED/data")" = ba
}

@test "a temporary name that is renamed at once costs the server nothing" {
    use_share
    fail_requests lookup EIO '*partial*'
    fail_requests change EIO '*partial*'
    upload "$PYTHON"' -ISc "
import os, time
for n in range(40):
    began = time.monotonic()
    open(f\"{n}.partial\", \"w\").write(\"x\" * 1000)
    os.rename(f\"{n}.partial\", str(n))
    if time.monotonic() > began + 0.2:
        print(n)
    time.sleep(0.05)"'
    [[ ! -s $OUT ]] || skip "the job was held up before a rename"
    assert_counter faults -eq 0
    assert_counter write_bytes -eq 40000
}

@test "a new subtree takes one rename, and no request a file that is not needed" {
    use_share
    mkdir -p made/{a,b}/{1..5}
    for dir in made/*/*; do noise 100 "$dir"/{1..20}; done
    job --output "$TO" -- mv made '{output}'
    assert "$(find "$ARRIVED" -type f | wc -l)" -eq 200
    assert_counter change -le $((200 * 3 + 50)) # create, sync and times
}

@test "with --output-replace all else stays; only what the run uploaded and the job then removed goes" {
    use_share
    mkdir -p "$ARRIVED/shared"
    echo old | tee "$ARRIVED"/{kept,replaced,shared/kept} >/dev/null
    upload --output-replace 'mkdir shared own kind; echo new | tee replaced shared/mine own/a taken kind/a thing >/dev/null
            for name in replaced shared/mine own/a taken kind/a thing; do await holds $name new; done
            echo theirs >"$ARRIVED/taken"
            rm -r shared own taken kind thing; echo file >kind; mkdir thing; echo in >thing/in
            await test ! -e "$ARRIVED/own"'
    assert_arrived kept kind replaced shared shared/kept taken thing thing/in
    holds replaced new
    holds taken theirs
    holds kind file
}

@test "the job may remove its directory and make it again" {
    use_share
    upload 'echo 1 >first; await holds first 1; cd /; rm -r "$HITHER_OUTPUT"; mkdir "$HITHER_OUTPUT"
            echo 2 >"$HITHER_OUTPUT/second"'
    assert_arrived second
    assert_has "$ERR" '1 that the job removed went'
    upload 'echo 3 >third; await holds third 3; rm -r "$HITHER_OUTPUT"'
    assert_arrived second third
    assert_has "$ERR" 'removed its output folder'
}

@test "an old checkpoint goes only once the new one has arrived" {
    use_share
    upload 'echo 1 >ck1; await holds ck1 1; fail_requests write ENOSPC "*"; echo 2 >ck2; rm ck1
            await counter_is faults -ge 3; holds ck1 1; clear_faults
            await test ! -e "$ARRIVED/ck1"; holds ck2 2'
}

@test "a failed job's archive does not replace an earlier one" {
    use_share
    job_exits 1 --output "$TO.zip" -- sh -c 'echo first >"$0/a"; exit 1' '{output}'
    job --output "$TO.zip" --output-replace -- sh -c 'echo good >"$0/a"; mkdir "$0/d"; ln -s "$0/a" "$0/d/l"' '{output}'
    unzip -q "$ARRIVED.zip" -d back
    assert "$(cat back/d/l)" = good
    job_exits 1 --output "$TO.zip" --output-replace -- sh -c 'echo part >"$0/a"; exit 1' '{output}'
    assert_has "$ERR" "left alone $TO.zip: the job did not succeed"
    hither_exits 1 recover
    assert "$(unzip -p "$ARRIVED.zip" a)" = good
    hither recover --force
    assert "$(unzip -p "$ARRIVED.zip" a)" = part
}

@test "--output-last holds marks back until all else has arrived" {
    use_share
    hang_requests write '*/.hither-*'
    start_upload --output-last .zattrs --output-last '*.done' \
        'mkdir a; touch a/.zattrs all.done empty; await test -e "$ARRIVED/empty"; echo data >a/0'
    await counter_is faults -ge 1
    assert -z "$(find "$ARRIVED" -name .zattrs -o -name all.done)"
    clear_faults
    finish_job 0
    assert_arrived a a/.zattrs a/0 all.done empty
}

@test "jobs with caches of their own merge into one directory" {
    use_share
    local n jobs=()
    for n in {1..6}; do
        "$HITHER" run -q --cache "$WORK/cache$n" --output "$TO" -- bash -ec '
            cd "$HITHER_OUTPUT"; mkdir -p plate/{A,B}/{1,2}; echo same >plate/.zgroup
            for well in plate/*/*; do echo $0 | tee "$well/$0-"{a,b} >/dev/null; done' "$n" 3>&- &
        jobs+=($!)
    done
    for n in "${jobs[@]}"; do wait "$n"; done
    assert "$(find "$ARRIVED" -type f | wc -l)" -eq $((6 * 8 + 1))
    holds plate/B/2/6-b 6
    assert_no_leftovers
}

@test "a directory that another job makes first is merged into" {
    use_share
    hang_requests write '*/slow'
    start_upload 'mkdir -p "$WORK/new/"{both,mine}; echo 1 | tee "$WORK"/new/{both,mine}/{slow,b}
                    mv "$WORK/new" .'
    await counter_is faults -ge 1
    mkdir -p "$ARRIVED/new/both" && echo theirs >"$ARRIVED/new/both/theirs"
    clear_faults
    finish_job 0
    assert_arrived new new/both new/both/{b,slow,theirs} new/mine new/mine/{b,slow}
}

@test "--output-copy-in starts from what is there, and uploads only what changes" {
    use_share rtt_us=300
    tree make 3 "$ARRIVED/state"
    echo 1 | tee "$ARRIVED"/{step,dropped} >/dev/null
    ln -s "$TO/step" "$ARRIVED/latest"
    upload --output-copy-in 'tree same state "$ARRIVED/state"; echo 2 >>latest; rm dropped'
    holds step $'1\n2'
    assert ! -e "$ARRIVED/dropped"
    assert_counter write_bytes -eq 4
    assert "$(readlink "$ARRIVED/latest")" = "$TO/step"
    assert_lacks "$ERR" 'not empty'
    upload --output-copy-in --output-prune 'rm -rf state'
    assert_arrived latest step
}

@test "a failed job's output is uploaded, and its status stands" {
    use_share
    job_exits 3 --output "$TO" -- sh -c 'echo so far >"$HITHER_OUTPUT/log"; exit 3'
    holds log 'so far'
    job_exits 127 --output "$TO" -- no-such-program
    assert_all_done
}

@test "TERM reaches the job, and what it then writes is uploaded" {
    use_share
    start_upload 'trap "echo saved >checkpoint; exit 143" TERM; pause'
    await_pause
    kill -TERM "$JOB"
    finish_job 143
    holds checkpoint saved
    assert_all_done
}

@test "the next step reads uploaded files from the cache, at once, and where knows of them" {
    use_share
    noise $((3 * MIB)) big
    upload 'mkdir d; cp "$WORK/big" d/one; cp "$WORK/big" d/two; head -c 1M "$WORK/big" >top'
    assert "$(count_copies)" -eq 3
    remount_storage
    job -- cat "$TO/d/one" "$TO/top"
    assert_same_bytes "$OUT" big "$ARRIVED/top"
    assert_served_from_cache
    hither where --json "$TO"
    assert_report '.nodes[0].fraction == 1'
    hither cache verify --json
    assert_report '.sound == 3'
}

@test "an uploaded file that another node then changes is not served from the cache" {
    use_share
    noise "$MIB" big
    upload 'cp "$WORK/big" data'
    overwrite "${WORK##*/}/out/data"
    remount_storage
    job -- cat "$TO/data"
    assert_same_bytes "$OUT" "$ARRIVED/data"
}

@test "output is neither cleared nor evicted, and the cache gives way to it" {
    require private-mounts
    use_share rtt_us=200
    noise $((4 * MIB)) "${ARRIVED%/*}"/in/{1..6}
    wait_until_at_rest
    mkdir small
    export HITHER_CACHE=$WORK/small/cache HITHER_CACHE_SIZE=60M
    with_private_mounts bash -ec 'mount -t tmpfs -o size=64m none small
        "$HITHER" stage "${TO%/*}/in"
        assert "$(count_copies)" -eq 6
        "$HITHER" run --output "$TO" -- bash -ec "
            head -c 16M /dev/urandom >\$HITHER_OUTPUT/a
            await eval \"! has_copies 5\"
            head -c 30M /dev/urandom >\$HITHER_OUTPUT/b
            \"\$HITHER\" cache clear"' 2>"$ERR" 3>&-
    assert "$(cat "$ARRIVED"/{a,b} | wc -c)" -eq $((46 * MIB))
}

@test "--bwlimit holds the upload back" {
    use_share
    start_upload --bwlimit 20K 'head -c 50M /dev/zero >big'
    await has_lost_job
    await counter_is write_bytes -gt 0
    await stop_upload
    finish_job 125
    assert_counter write_bytes -lt $((2 * MIB))
    assert_no_leftovers
    hither recover --bwlimit 1G
    assert "$(stat -c %s "$ARRIVED/big")" -eq $((50 * MIB))
}

@test "a long link into the job's directory stays whole in an archive" {
    use_share
    local long
    long=$(printf '/%0200d' {1..12})
    job --output "$TO.zip" -- sh -c 'ln -s "$0$1" "$0/link"' '{output}' "$long"
    assert "$(unzip -p "$ARRIVED.zip" link)" = ".$long"
}

@test "NAME.zip is one archive, made with a few requests, that Zarr opens" {
    use_share
    job --output "$TO.zip" -- "$PYTHON" -c '
import sys, zarr
zarr.open(sys.argv[1], "w", shape=(20, 20), chunks=(1, 2), dimension_separator="/")[:] = 7' '{output}'
    assert $(($(counter lookup) + $(counter change) + $(counter write) + $(counter read))) -lt 60
    assert_has "$ERR" '201 files'
    "$PYTHON" -c '
import sys, zarr
assert zarr.open(zarr.ZipStore(sys.argv[1], mode="r"), "r")[:].sum() == 2800' "$ARRIVED.zip"
    assert_all_done
}

@test "what cannot work is refused before the job starts" {
    use_share
    touch "$ARRIVED"
    assert_refused 'cannot write output to .*Not a directory' --output "$TO"
    rm "$ARRIVED" && remount_storage
    fail_requests change EDQUOT '*/.hither-*'
    assert_refused 'cannot write output to .*quota' --output "$TO"
    assert_refused 'goes with --output' --output-last x
    assert_refused 'goes with --output' --bwlimit 1M
    assert_refused 'goes with --output' --output-replace
    assert_refused 'not an archive' --output "$TO.zip" --output-copy-in
}

@test "an ordinary user's output arrives, and is private meanwhile" {
    # shellcheck source=../../support/users.bash
    source "$SUPPORT/users.bash"
    become_user
    export TO=$MNT/user ARRIVED=$BACKING/user
    mkdir -m 777 "$ARRIVED"
    upload 'echo x >file; chmod 444 file; ln -s file link'
    holds file x
    assert -z "$(spool)"
    assert "$(stat -c %a "$HITHER_CACHE/output-v1")" = 700
}
