#!/usr/bin/env bats
# Every way of naming and opening a file leads to its copy.

load ../../support/helpers
load ../../support/ways

make_data() {
    noise $((MIB + 1234)) dir/data 'my dir/na:me *.bin' linked deep/data deep/er/data
    ln -s dir/data relative-link
    ln -s deep/er dir-link
    ln linked hard-link
}

check_opening() {
    check_way dir/data "$PROGRAMS/open_by" "$1" "$MNT/dir/data"
}

# check_path NAME PATH
check_path() {
    check_way "$1" "$PROGRAMS/read_by" read "$2"
}

@test "open64" {
    check_opening open64
}

@test "fortified open" {
    check_opening open_2
}

@test "fortified open64" {
    check_opening open64_2
}

@test "openat" {
    check_opening openat
}

@test "openat64" {
    check_opening openat64
}

@test "fortified openat" {
    check_opening openat_2
}

@test "openat in a directory's descriptor" {
    check_opening dirfd
}

@test "openat in an O_PATH descriptor" {
    check_opening path_dirfd
}

@test "a bare name after fchdir" {
    check_opening fchdir
}

@test "a path relative to a local directory" {
    check_path dir/data mnt/dir/data
}

@test "a bare name after cd" {
    check_way dir/data sh -c 'cd "$MNT/dir" && cat data'
}

@test "one name in two directories is two files" {
    mount_storage
    warm deep/data deep/er/data
    remount_storage
    job_script 'cd "$MNT/deep"; cat data; cd er; cat data ../data'
    assert_same_bytes "$OUT" "$BACKING"/deep/{data,er/data,data}
    assert_served_from_cache
}

@test "dots and doubled slashes" {
    check_path dir/data "$MNT//deep/./../dir/data"
}

@test "spaces and other unusual characters" {
    check_path 'my dir/na:me *.bin' "$MNT/my dir/na:me *.bin"
}

@test "a symbolic link on the storage" {
    check_path dir/data "$MNT/relative-link"
}

@test "a local symbolic link to a file on the storage" {
    ln -s "$MNT/dir/data" shortcut
    check_path dir/data "$WORK/shortcut"
}

@test "a local symbolic link to a directory on the storage" {
    ln -s "$MNT/dir" shortcut
    check_path dir/data shortcut/data
}

@test "dot-dot after a link goes up from the link's target" {
    check_path deep/data "$MNT/dir-link/../data"
}

@test "a hard link" {
    check_path linked "$MNT/hard-link"
}
