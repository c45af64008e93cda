#!/usr/bin/env bats
# Faults at length: hundreds of kills, every system call, real disks, and real limits.

load ../support/helpers
load faults
load ../support/cgroup
load ext4
load kills
load sweep

make_data() {
    make_kill_data
    make_sweep_data
    noise $((2 * MIB)) {cached,fresh}/data
    noise $((4 * MIB)) stack/{1..80}
    mkdir many
    head -c $((6000 * 100)) /dev/urandom | split -b 100 -a 4 -d - many/
}

@test "the helper is killed 100 times" {
    FAULT_SEED=${FAULT_SEED-2} kill_rounds helper 100
}

@test "hither run is killed 40 times" {
    FAULT_SEED=${FAULT_SEED-3} kill_rounds hither 40
}

@test "a process of the job is killed 40 times" {
    FAULT_SEED=${FAULT_SEED-4} kill_rounds reader 40
}

@test "all three are killed at once, 20 times" {
    FAULT_SEED=${FAULT_SEED-5} kill_rounds everything 20
}

@test "the command or its helper is killed before each of its calls on the cache" {
    make_used_cache
    sweep hither kill mmap {whole,partial,tiny,new}/data
}

@test "any one call of the command or its helper fails" {
    make_used_cache
    sweep hither "$(errno EIO)" mmap {whole,partial,tiny,new}/data
}

@test "from any call on, all calls of the command and its helper fail" {
    make_used_cache
    sweep hither "$(errno ENOSPC)+" mmap {whole,partial,tiny,new}/data
}

@test "any one call in the job fails, on a copy that is being filled" {
    make_used_cache
    sweep job "$(errno EIO)" pread,fread,sendfile,mmap {partial,new}/data
}

@test "from any call on, the job finds the cache's file system corrupt" {
    make_used_cache
    sweep job "$(errno EUCLEAN)+" "mmap,$ALL_WAYS" short/data
}

@test "the cache's disk turns read-only while files are half read" {
    on_ext4 'hang_requests read /fresh/data
             start_script "\"\$VERIFY\" -p read cached/data &
                           \"\$VERIFY\" mmap,\$ALL_WAYS fresh/data
                           wait \$!"
             await counter_is faults -ge 1
             await are_waiting 1
             turn_disk_read_only
             clear_faults
             finish_reading 0
             assert_has "$ERR" "Read-only file system"'
}

@test "the cache's disk fails its reads while files are half read" {
    on_ext4 'start_halfway "$SEEN_WAYS" cached/data
             fail_disk_reads
             finish_reading 0
             assert_counter faults -ge 1
             assert_cache_was_used'
}

@test "the stated limit: a page of a mapped copy that the disk fails to read is a SIGBUS" {
    on_ext4 'ulimit -c 0
             start_halfway mmap cached/data
             fail_disk_reads
             finish_reading $((128 + $(kill -l BUS)))'
}

@test "a copy that the disk has failed to read is not handed out again" {
    on_ext4 'fail_disk_reads
             job -- "$VERIFY" read,getc,mmap cached/data
             assert_counter faults -ge 1'
}

@test "the cache's file system shuts down while files are half read" {
    on_ext4 'start_halfway "$SEEN_WAYS" {cached,fresh}/data
             shut_disk_down
             finish_reading 0
             assert_cache_was_used'
}

@test "a copy whose writing back failed is never served" {
    on_ext4 'fail_requests write EIO /disk.img
             job -- "$VERIFY" mmap fresh/data
             write_back 0
             await counter_is faults -ge 1
             await is_disk_idle
             clear_faults
             drop_pages
             job -- "$VERIFY" "$ALL_WAYS" fresh/data'
}

@test "a copy that was cut short when its disk dropped out, with no reboot, is never served" {
    on_ext4 'fill fresh/data
             write_back $((2 * MIB - 1)) # which gives the copy its full size on the disk
             await is_disk_idle
             shut_disk_down
             umount "$DISK"
             mount_disk
             job -- "$VERIFY" "$ALL_WAYS" fresh/data'
}

@test "a cache in RAM does not get a job killed that uses three quarters of its memory limit" {
    require root private-mounts
    mount_storage
    mkdir "$HITHER_CACHE"
    cat >hungry.py <<'END'
import os, subprocess
names = [f"stack/{n}" for n in range(1, 81)]
subprocess.run([os.environ["VERIFY"], "read,mmap", *names[:20]], check=True)
ballast = b"x" * (150 << 20)
subprocess.run([os.environ["VERIFY"], "read,mmap", *names], check=True)
END
    with_memory_limit $((200 * MIB)) privately '
        mount -t tmpfs -o size=2G,mode=700 none "$HITHER_CACHE"
        job -- "$PYTHON" -IS hungry.py
        assert "$(cache_bytes)" -le $((20 * MIB))'
    assert_cache_was_used
    assert_has "$ERR" 'It is in RAM'
}

# So small a grant of memory gets the smallest shared index, which cannot hold all these files.
@test "caching goes on when the shared index is full, and the job still sees its own writes" {
    mount_storage rtt_us=50
    SLURM_MEM_PER_NODE=64 job_script --cache-size 1GiB '
        "$VERIFY" mmap cached/data
        cd "$BACKING"
        "$VERIFY" read,mmap many/*
        "$VERIFY" "$ALL_WAYS" {cached,fresh}/data
        await are_cached fresh/data
        for name in many/{0000,0001,5999}; do
            head -c 100 /dev/urandom 1<>"$MNT/$name"
            cmp "$MNT/$name" "$name"
        done'
    assert_cache_was_used
    assert "$(count_copies)" -gt 3000
}

@test "a run that finds no free place on the shared index runs all the same" {
    mount_storage
    local run runs=()
    mkfifo gate
    for run in {1..254}; do
        "$HITHER" run -q -- sh -c 'exec <gate; echo -n . >>waiting; read -r _ || true' 3>&- 7>&- &
        runs+=($!)
        ((run > 1)) || exec 7>gate
    done
    await are_waiting 254
    job -- "$VERIFY" "$ALL_WAYS" fresh/data 7>&-
    assert_has "$ERR" 'too many runs'
    exec 7>&-
    for run in "${runs[@]}"; do wait "$run"; done
    fill fresh/data
}
