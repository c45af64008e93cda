#!/usr/bin/env bats
# Copies inside the kernel get the cache's room when they need it, as writes do; see room.bats.

load ../support/helpers
load faults

make_data() {
    noise $((8 * MIB)) {a,b,c}/data
}

@test "sendfile and copy_file_range are made again if the cache is in their way" {
    require private-mounts
    mount_storage
    export DISK=$WORK/disk HITHER_CACHE=$WORK/disk/cache
    mkdir "$DISK"
    cat >job.py <<'END'
import os, sys
disk, way = sys.argv[1:]
source = os.open(disk + "/source", os.O_RDWR | os.O_CREAT)
target = os.open(disk + "/target", os.O_WRONLY | os.O_CREAT)
os.write(source, os.urandom(1 << 20))
for done in iter(lambda: os.lseek(target, 0, os.SEEK_CUR), 56 << 20):
    size = min(1 << 20, (56 << 20) - done)
    if way == "sendfile":
        os.sendfile(target, source, 0, size)
    else:
        os.copy_file_range(source, target, size, 0)
END
    # With the helper gone, nothing is evicted ahead of the job.
    privately 'mount -t tmpfs -o size=64M none "$DISK"
               for way in sendfile copy_file_range; do
                   "$HITHER" stage -q "$MNT"/{a,b,c}/data
                   has_copies 3
                   job_script "kill -KILL \$(pgrep -P \$PPID -x hither-helper)
                               \"\$PYTHON\" -S job.py \"\$DISK\" $way"
                   assert "$(stat -c %s "$DISK/target")" -eq $((56 * MIB))
                   rm "$DISK"/{source,target}
               done'
}
