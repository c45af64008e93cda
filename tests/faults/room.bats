#!/usr/bin/env bats
# The cache gives way to a job that needs its disk, and keeps to limits that statfs does not show.

load ../support/helpers
load ../support/cgroup
load faults

make_data() {
    noise $((8 * MIB)) {a,b,c,d,e,f}/data
}

# on_scratch SCRIPT: the cache and $DISK share 64 MiB, of which a/data to c/data take 24.
on_scratch() {
    require private-mounts
    mount_storage
    export DISK=$WORK/disk HITHER_CACHE=$WORK/disk/cache
    mkdir "$DISK"
    privately 'mount -t tmpfs -o size=64M none "$DISK"
               "$HITHER" stage -q "$MNT"/{a,b,c}/data
               has_copies 3'$'\n'"$1"
}

# With the helper gone, nothing is evicted ahead of the job.
end_helper() {
    local helper
    helper=$(pgrep -P "$PPID" -x hither-helper)
    kill -KILL "$helper"
}

export -f end_helper

@test "a write that finds the cache in its way is made whole, even with no helper" {
    on_scratch 'for call in "assert os.write(fd, data) == len(data)" \
                            "assert os.pwrite(fd, data, 0) == len(data)" \
                            "while data: data = data[os.writev(fd, [data]):]" \
                            "os.posix_fallocate(fd, 0, len(data))"; do
                    "$HITHER" stage -q "$MNT"/{a,b,c}/data
                    has_copies 3
                    CODE="import os; data = os.urandom(1 << 20) * 60
fd = os.open(\"$DISK/out\", os.O_WRONLY | os.O_CREAT)
$call" job_script "end_helper; \"\$PYTHON\" -Sc \"\$CODE\""
                    assert "$(stat -c %s "$DISK/out")" -eq $((60 * MIB))
                    rm "$DISK/out"
                done'
}

@test "a writer lets go of the evicted copies that it has open or mapped" {
    cat >job.py <<'END'
import ctypes, os, sys
mnt, disk, backing = sys.argv[1:]
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
held, mapped = os.open(mnt + "/a/data", os.O_RDONLY), os.open(mnt + "/b/data", os.O_RDONLY)
address = libc.mmap(None, 8 << 20, 1, 1, mapped, ctypes.c_long(0))
os.close(mapped)
with open(disk + "/out", "wb", 0) as out:
    for _ in range(62):
        assert out.write(bytes(1 << 20)) == 1 << 20
assert os.read(held, 8 << 20) == open(backing + "/a/data", "rb").read()
assert ctypes.string_at(address, 8 << 20) == open(backing + "/b/data", "rb").read()
END
    on_scratch 'job -- "$PYTHON" -S job.py "$MNT" "$DISK" "$BACKING"'
}

@test "so does another process that only computes" {
    cat >job.py <<'END'
import mmap, os, sys
mnt, disk, backing = sys.argv[1:]
view = mmap.mmap(os.open(mnt + "/a/data", os.O_RDONLY), 0, prot=mmap.PROT_READ)
state = mmap.mmap(-1, 1)
if os.fork() == 0:
    while state[0] == 0:
        pass
    try:
        written = os.write(os.open(disk + "/out", os.O_WRONLY | os.O_CREAT), bytes(62 << 20))
    finally:
        state[0] = 2
    os._exit(written != 62 << 20)
state[0] = 1
while state[0] == 1:
    pass
assert os.wait()[1] == 0
assert view[:] == open(backing + "/a/data", "rb").read()
END
    on_scratch 'job -- "$PYTHON" -S job.py "$MNT" "$DISK" "$BACKING"'
}

@test "a write fails as usual once the cache has nothing left, and for no other disk's sake" {
    on_scratch 'mkdir other
                mount -t tmpfs -o size=1M none other
                job_exits 1 -- dd if=/dev/zero of=other/out bs=1M count=2
                assert_has "$ERR" "No space left"
                job_exits 1 -- dd if=/dev/zero of=/dev/full count=1
                job_exits 1 -- fallocate -l 1T "$DISK/out"
                has_copies 3
                job_exits 1 -- dd if=/dev/zero of="$DISK/out" bs=1M count=70
                assert_has "$ERR" "No space left"
                assert "$(count_copies)" -eq 0'
}

@test "the cache stays ahead of a writer that hither cannot see, also with data that is in use" {
    on_scratch 'start_script "cat \"\$MNT\"/{a,b,c}/data >/dev/null; pause"
                await_pause
                head -c 30M /dev/zero >"$DISK/out"
                await eval "! has_copies 3"
                resume
                finish_job 0'
}

@test "the cache leaves inodes to the job" {
    on_scratch 'mount -o remount,nr_inodes=200 "$DISK"
                start_script pause
                await_pause
                touch "$DISK"/{1..200} 2>/dev/null || true
                await eval "! has_copies 3"
                resume
                finish_job 0'
}

# The job reads more than its limit of 40 MiB at $SCRATCH, and then uses most of that itself.
assert_keeps_to_limit() {
    mount_storage
    HITHER_CACHE=$SCRATCH/cache
    job_script 'cat "$MNT"/{a,b,c,d,e,f}/data >/dev/null
                await has_copies 1
                assert "$(cache_bytes)" -le $((20 * MIB))
                head -c 34M /dev/zero >"$SCRATCH/out"
                await eval "((\$(cache_bytes) <= 6 * MIB))"'
}

@test "PBS's jobfs is a limit, shared out among the job's nodes" {
    export SCRATCH=$TMPDIR PBS_JOBFS=$TMPDIR PBS_NCI_JOBFS=80mb PBS_NNODES=2
    assert_keeps_to_limit
}

@test "so is the disk of an HTCondor slot" {
    printf '%s\n' 'TotalDisk = 900000000' 'DiskUsage = 1' 'Disk = 40960' >machine.ad
    export SCRATCH=$TMPDIR _CONDOR_SCRATCH_DIR=$TMPDIR _CONDOR_MACHINE_AD=$WORK/machine.ad
    assert_keeps_to_limit
}

@test "where the limit cannot be seen, nothing is cached until the user gives a size" {
    require local-disk private-mounts
    mount_storage
    mkdir -p pod/volumes/kubernetes.io~empty-dir/tmp
    unset HITHER_CACHE
    export KUBERNETES_SERVICE_HOST=unused
    privately 'mount --bind pod/volumes/kubernetes.io~empty-dir/tmp "$TMPDIR"
               job_script --debug-log log "cat \"\$MNT\"/a/data; await_refusal a/data"
               assert_same_bytes "$OUT" "$BACKING/a/data"
               assert_has "$ERR" "nothing was cached, as Kubernetes .* --cache-size"
               HITHER_CACHE=$TMPDIR assert_not_cached a/data
               job_script --cache-size 20MB "cat \"\$MNT\"/a/data
                                             HITHER_CACHE=\$TMPDIR await is_cached a/data"'
}

@test "a cache in RAM gives way as the job's memory grows, whatever size it was given" {
    require root private-mounts
    mount_storage
    export HITHER_CACHE=$WORK/disk/cache
    mkdir disk
    cat >job.py <<'END'
import subprocess
held = bytearray(b"x") * (150 << 20)
subprocess.run(["bash", "-c", "await eval '! has_copies 6'"], check=True)
END
    with_memory_limit $((256 * MIB)) privately '
        mount -t tmpfs -o size=1G none disk
        "$HITHER" stage -q --cache-size 1G "$MNT"/?/data
        has_copies 6
        job --cache-size 1G -- "$PYTHON" -S job.py'
}

@test "for a cache in RAM, the summary advises a disk and no larger size" {
    on_scratch 'job_script --cache-size 6MB --debug-log log \
                    "cat \"\$MNT\"/{d,e,d,e}/data >/dev/null; await_refusal e/data"
                assert_has "$ERR" "in RAM, where it counts against the job.s memory.* --cache\."
                assert_lacks "$ERR" "cache-size"'
}
