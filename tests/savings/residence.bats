#!/usr/bin/env bats
# Large files whose pages the client holds already, as it does after a plain run.

load ../support/helpers
load reads

SIZE=$((24 << 20))

make_data() {
    noise "$SIZE" large
    noise 100 marker{1..3}/data
}

# read_plainly BYTES: reads the start of the file into the page cache of a new mount.
read_plainly() {
    mount_storage rtt_us=500
    head -c "$1" "$MNT/large" >/dev/null
    BEFORE=$(counter read_bytes)
}

# assert_left_alone COMMAND: it prints the file's checksum, and nothing is fetched for it.
assert_left_alone() {
    read_plainly "$SIZE"
    job_script "$1; await_helper"
    assert_has "$OUT" "^$(md5sum <"$BACKING/large" | cut -c-32)"
    assert_counter read_bytes -lt $((BEFORE + SIZE / 8))
    assert_not_cached large
    assert_has "$ERR" "were read from this node's page cache"
}

@test "a file in the page cache is not fetched for read" {
    assert_left_alone 'dd "if=$MNT/large" bs=1M status=none | md5sum'
}

@test "nor for an inherited descriptor" {
    assert_left_alone 'md5sum <"$MNT/large"'
}

@test "nor for stdio" {
    assert_left_alone 'md5sum "$MNT/large"'
}

@test "nor for a map" {
    assert_left_alone '"$PYTHON" -Sc "import hashlib, mmap, os, sys
print(hashlib.md5(mmap.mmap(os.open(sys.argv[1], 0), 0, prot=mmap.PROT_READ)).hexdigest())" \
        "$MNT/large"'
}

@test "nor for lines" {
    assert_left_alone 'sed -n "" "$MNT/large"; md5sum "$MNT/large"'
}

@test "nor because the last run has fetched it" {
    local script='await_helper; md5sum "$MNT/large"; [[ -e again ]] || await is_cached large
                  await_helper'
    mount_storage
    job_script "$script"
    touch again
    rm -r "$HITHER_CACHE"
    unmount_storage
    read_plainly "$SIZE"
    job_script "$script"
    assert_counter read_bytes -lt $((BEFORE + SIZE / 8))
}

@test "a job that reads only a header that is there sends no read" {
    read_plainly 4096
    job --lookahead off -- head -c 100 "$MNT/large"
    assert_counter read_bytes -eq "$BEFORE"
}

@test "pages at even distances do not pass for the whole file" {
    mount_storage rtt_us=500
    "$PYTHON" -Sc 'import os, sys
fd, size = os.open(sys.argv[1], 0), int(sys.argv[2])
for at in range(0, size, size // 64):
    os.pread(fd, 1, at)' "$MNT/large" "$SIZE"
    job_script 'dd "if=$MNT/large" bs=1M status=none >/dev/null; await is_cached large'
    assert_lacks "$ERR" 'page cache'
}

@test "a file of which the page cache holds only the start is fetched" {
    read_plainly $((SIZE / 2))
    job_script 'dd "if=$MNT/large" bs=1M status=none; await is_cached large'
    assert_same_bytes "$OUT" "$BACKING/large"
}

@test "so is one whose pages are dropped while it is read" {
    read_plainly "$SIZE"
    job_script '"$PYTHON" -Sc "import os, sys
fd = os.open(sys.argv[1], 0)
sys.stdout.buffer.write(os.read(fd, 4096))
os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
while data := os.read(fd, 65536):
    sys.stdout.buffer.write(data)" "$MNT/large"
        await is_cached large'
    assert_same_bytes "$OUT" "$BACKING/large"
}

@test "so is one that the job keeps opening, since a copy spares the opens" {
    read_plainly "$SIZE"
    job_script 'for _ in {1..4}; do dd "if=$MNT/large" skip=1000 count=1 status=none; done
                await is_cached large'
}
