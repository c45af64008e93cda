#!/usr/bin/env bats
# Every way of reading a file gives the right bytes, and is served from the cache.

load ../../support/helpers
load ../../support/ways

make_data() {
    noise $((3 * MIB + 1234)) data
}

check_reading() {
    check_way data "$PROGRAMS/$1" "$2" "$MNT/data"
}

@test "read" {
    check_reading read_by read
}

@test "fortified read" {
    check_reading read_by read_chk
}

@test "pread" {
    check_reading read_by pread
}

@test "pread64" {
    check_reading read_by pread64
}

@test "fortified pread" {
    check_reading read_by pread_chk
}

@test "readv" {
    check_reading read_by readv
}

@test "preadv" {
    check_reading read_by preadv
}

@test "preadv2 at the current offset" {
    check_reading read_by preadv2
}

@test "duplicates of a descriptor" {
    check_reading read_by dup
}

@test "a private map" {
    check_reading read_by mmap_private
}

@test "a shared map" {
    check_reading read_by mmap_shared
}

@test "sendfile" {
    check_reading read_by sendfile
}

@test "copy_file_range" {
    check_reading read_by copy_file_range
}

@test "threads that share a descriptor" {
    check_reading read_by threads
}

@test "a forked child with its parent's descriptor" {
    check_reading read_by forked_child
}

@test "fopen and fread" {
    check_reading read_by fopen
}

@test "fopen64" {
    check_reading read_by fopen64
}

@test "freopen" {
    check_reading read_by freopen
}

@test "fdopen" {
    check_reading read_by fdopen
}

@test "getline" {
    check_reading read_by getline
}

@test "a C++ stream, front to back" {
    check_reading read_stream rdbuf
}

@test "a C++ stream, with seeks" {
    check_reading read_stream seek
}
