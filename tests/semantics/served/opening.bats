#!/usr/bin/env bats
# Every way of naming and opening a file leads to its copy.

load ../../support/helpers
load ../../support/ways

make_data() {
    noise $((MIB + 1234)) folder/data 'odd folder/na:me *.bin' linked deep/data deep/er/data
    ln -s folder/data relative-link
    ln -s deep/er folder-link
    ln linked hard-link
}

check_opening() {
    check_way folder/data "$PROGRAMS/open_by" "$1" "$MNT/folder/data"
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

@test "openat in a folder's descriptor" {
    check_opening dirfd
}

@test "openat in an O_PATH descriptor" {
    check_opening path_dirfd
}

@test "a bare name after fchdir" {
    check_opening fchdir
}

@test "a path relative to a local folder" {
    check_path folder/data mnt/folder/data
}

@test "a bare name after cd" {
    check_way folder/data sh -c 'cd "$MNT/folder" && cat data'
}

@test "one name in two folders is two files" {
    mount_storage
    warm deep/data deep/er/data
    remount_storage
    job_script 'cd "$MNT/deep"; cat data; cd er; cat data ../data'
    assert_same_bytes "$OUT" "$BACKING"/deep/{data,er/data,data}
    assert_served_from_cache
}

@test "dots and doubled slashes" {
    check_path folder/data "$MNT//deep/./../folder/data"
}

@test "spaces and other odd characters" {
    check_path 'odd folder/na:me *.bin' "$MNT/odd folder/na:me *.bin"
}

@test "a symbolic link on the storage" {
    check_path folder/data "$MNT/relative-link"
}

@test "a local symbolic link to a file on the storage" {
    ln -s "$MNT/folder/data" shortcut
    check_path folder/data "$WORK/shortcut"
}

@test "a local symbolic link to a folder on the storage" {
    ln -s "$MNT/folder" shortcut
    check_path folder/data shortcut/data
}

@test "dot-dot after a link goes up from the link's target" {
    check_path deep/data "$MNT/folder-link/../data"
}

@test "a hard link" {
    check_path linked "$MNT/hard-link"
}
