#!/usr/bin/env bats
# Where output waits, jobs on several nodes, and destinations that lack a rename or have ACLs.

load ../../support/helpers
load ../../support/output

# given [VARIABLE=VALUE...] -- COMMAND...: prints the directory that the command is given.
given() {
    local variables=()
    while [[ $1 != -- ]]; do variables+=("$1") && shift; done
    env "${variables[@]}" "$HITHER" run --output "$TO" "$@" '{output}' 2>"$ERR" 3>&-
}

assert_given_local_dir() {
    local dir
    dir=$(given "$@")
    [[ $dir == "$HITHER_CACHE"/* ]] || fail "the job was given '$dir'"
}

@test "a job that may spread over nodes writes to the destination itself, and hither says why" {
    use_share
    printf 'a\na\nb\n' >two && printf 'a\na\n' >one
    local variable
    for variable in SLURM_JOB_NUM_NODES=2 PBS_NODEFILE=two 'LSB_MCPU_HOSTS=a 4 b 4' NHOSTS=3; do
        assert "$(given "$variable" -- echo)" = "$TO"
        assert_has "$ERR" "writes straight to $TO, since its allocation has several nodes"
    done
    assert "$(given OMPI_COMM_WORLD_SIZE=4 -- echo)" = "$TO"
    for variable in SLURM_JOB_NUM_NODES=1 PBS_NODEFILE=one 'LSB_MCPU_HOSTS=a 4 ' NHOSTS=1; do
        assert_given_local_dir "$variable" -- echo
    done
    assert_given_local_dir SLURM_JOB_NUM_NODES=2 SLURM_STEP_NODELIST=a SLURMD_NODENAME=a -- echo
    assert_all_done
}

@test "a job whose command or script names a launcher writes to the destination itself" {
    use_share
    printf '#!/bin/sh\n# not by ssh\nfalse && /usr/bin/mpirun x\necho "$1"\n' >job.sh
    chmod +x job.sh
    assert "$(given -- ./job.sh)" = "$TO"
    assert_has "$ERR" 'since it uses mpirun'
    assert "$(given -- bash -e job.sh)" = "$TO"
    assert_given_local_dir SLURM_JOB_NUM_NODES=1 -- ./job.sh
    assert "$(given SLURM_JOB_NUM_NODES=1 -- sh -c 'true||ssh x; echo "$0"')" = "$TO"
    assert_given_local_dir -- sh -c ': sshfs; echo "$0"'
}

@test "with an archive or --output-last, such a job gets a directory on the share" {
    use_share
    export SLURM_JOB_NUM_NODES=2
    local other_node='echo "$PWD/1" >"$BACKING${PWD#"$MNT"}/rank1"; touch DONE'
    TO=$TO.zip upload "$other_node"
    assert "$(unzip -p "$ARRIVED.zip" rank1)" = "$TO.zip/1"
    job_exits 1 --output "$TO" --output-last DONE -- bash -ec 'cd "$HITHER_OUTPUT"; '"$other_node; false"
    holds rank1 "$TO/1"
    assert ! -e "$ARRIVED/DONE"
    unmount_storage
    hither_exits 1 recover --force
    mount_storage
    hither recover --force
    assert_arrived DONE rank1
    assert_all_done
}

@test "by default output waits where it outlasts the job's scratch" {
    use_share
    unset HITHER_CACHE
    mkdir scratch
    fail_requests write EACCES '*'
    SLURM_TMPDIR=$WORK/scratch upload_fails 'echo 1 >a'
    assert_has "$ERR" "by way of the folder $TMPDIR/"
    assert_lacks "$ERR" 'deleted with'
    rm -r scratch
    clear_faults
    hither recover "$TMPDIR"/hither-*/output-v1/*
    holds a 1
    SLURM_JOB_ID=7 upload --cache "$TMPDIR/given" true
    assert_has "$ERR" "by way of the folder $TMPDIR/given/.*deleted with the job's scratch"
}

# delivers MOUNT_OPTION
delivers() {
    use_share "rtt_us=300,$1"
    tree make 2 made
    job --output "$TO/tree" -- cp -a made/. '{output}'
    tree same made "$ARRIVED/tree"
    upload 'echo 1 >file; await holds file 1; echo "$PWD" >file; await holds file "$TO"
            head -c 33M /dev/zero >big'
    assert "$(stat -c %s "$ARRIVED/big")" -eq $((33 * MIB))
    upload_fails 'echo other >file'
    holds file "$TO"
    follow_advice "keep the job's"
    holds file other
    TO=$TO.zip upload 'echo 1 >a'
    TO=$TO.zip upload --output-replace 'echo 2 >a'
    assert "$(unzip -p "$ARRIVED.zip" a)" = 2
    assert_all_done
}

@test "output arrives where nothing can be renamed" { delivers no_rename; }
@test "output arrives where only files can be renamed" { delivers no_dir_rename; }

@test "where there is no rename, no part of a file stays, and no marker passes it" {
    use_share no_rename
    fail_requests write EACCES '*/data'
    upload_fails 'echo 1 >data; echo ok >DONE'
    assert_arrived
    clear_faults
    remount_storage
    hang_requests write '*/data'
    "$HITHER" recover 2>"$ERR" 3>&- &
    JOB=$!
    await counter_is faults -ge 1
    assert_arrived data
    kill -KILL "$JOB"
    finish_job 137
    clear_faults
    hither recover
    holds data 1
    assert_arrived DONE data
}

@test "files get the rights that a plain run gives them under default ACLs" {
    echo 'import os, struct, sys
def give(dir, other):
    entries = (1, 7, -1), (2, 7, 12345), (4, 5, -1), (16, 7, -1), (32, other, -1)
    os.setxattr(dir, "system.posix_acl_default",
                struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries))
if sys.argv[1] == "give":
    give(sys.argv[2], 0)
else:
    os.chdir(sys.argv[2])
    for top, dirs, files in sorted(os.walk(".")):
        for path in sorted(f"{top}/{name}" for name in dirs + files):
            print(path, oct(os.stat(path).st_mode), [os.getxattr(path, key) for key in sorted(os.listxattr(path))])' >acl.py
    local script='mkdir -p team/new; cd team; echo 1 | tee a new/b new/c key open; chmod 600 key; chmod 666 open'
    local place mask
    for place in .:022 .:077 team:022; do
        mask=${place#*:} place=${place%:*}
        mkdir -p {plain,uploaded}/"$place"
        "$PYTHON" acl.py give "plain/$place" || skip "this file system has no ACLs"
        "$PYTHON" acl.py give "uploaded/$place"
        (umask "$mask" && cd plain && eval "$script")
        (umask "$mask" && TO=$WORK/uploaded upload "$script")
        "$PYTHON" acl.py show plain >expected
        assert_has expected 'new/b .*\[b.+\]'
        "$PYTHON" acl.py show uploaded | diff expected -
        rm -r plain uploaded
    done
}
