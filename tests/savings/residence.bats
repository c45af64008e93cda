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
    assert_has "$ERR" 'still had in its page cache were read from there'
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
    job_script 'for _ in {1..4}; do dd "if=$MNT/large" count=1 status=none; done
                await is_cached large'
}
