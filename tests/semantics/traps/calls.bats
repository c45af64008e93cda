#!/usr/bin/env bats
# Calls that are easy to overlook, or to wrap wrongly.

load ../../support/helpers
load traps

make_data() {
    cp "$(type -P echo)" program
    make_twin_dirs
    setfattr -n user.origin -v storage ./*/{plain,served}/data
}

@test "glob, nftw and realpath agree with the wrappers" {
    check "$TRAPS/call_scenarios" finding
}

@test "remove" {
    check "$TRAPS/call_scenarios" removing
}

@test "a file from mkstemp is written again after a rest" {
    check "$TRAPS/call_scenarios" temporary_file
}

@test "posix_spawn opens a file for its child to write" {
    check "$TRAPS/call_scenarios" spawning
}

@test "posix_spawn does so after changing directory" {
    check "$TRAPS/call_scenarios" spawning_elsewhere
}

@test "the loader runs a cached program, and then its replacement" {
    check_script '"$TRAPS/await_served" program
                 assert "$(./program hello)" = hello
                 cp "$(type -P basename)" program
                 assert "$(./program a/b)" = b'
}

@test "the old and the new stat family meet in one process" {
    check "$TRAPS/call_scenarios" old_stat
}

@test "statx with a narrow mask" {
    check "$TRAPS/call_scenarios" narrow_statx
}

@test "fortified calls keep their checks" {
    check "$TRAPS/call_scenarios" fortified
}

@test "fcntl64 and lseek64" {
    check "$TRAPS/call_scenarios" large_file_calls
}

@test "the mode gets through with O_TMPFILE as with O_CREAT" {
    check "$TRAPS/call_scenarios" modes
}

@test "O_DIRECT reads the storage" {
    check_python program_scenarios direct_reads
}

@test "O_PATH, devices, pipes and anonymous maps are left alone" {
    check_python program_scenarios special_files
}

@test "a descriptor's path in /proc leads to the original" {
    check_python program_scenarios descriptor_as_path
}

@test "a block size of 4 MiB is reported, and costs the storage nothing once cached" {
    mount_storage block_size=$((4 * MIB))
    warm data
    remount_storage
    job -- "$PYTHON" -c 'import os; file = open("mnt/data", "rb"); file.read(10)
print(os.fstat(file.fileno()).st_blksize, file.raw.tell())'
    assert "$(<"$OUT")" = "$((4 * MIB)) $(stat -c %s "$BACKING/data")"
    assert_served_from_cache
}
