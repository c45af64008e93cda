#!/usr/bin/env bats
# Calls that are easy to overlook, or to wrap wrongly.

load ../../support/helpers
load traps

make_data() {
    cp "$(type -P echo)" program
    set_stages
    setfattr -n user.origin -v storage ./*/{plain,served}/data
}

@test "glob, nftw and realpath agree with the wrappers" {
    play "$TRAPS/call_scenarios" finding
}

@test "remove" {
    play "$TRAPS/call_scenarios" removing
}

@test "a file from mkstemp is written again after a rest" {
    play "$TRAPS/call_scenarios" temporary_file
}

@test "posix_spawn opens a file for its child to write" {
    play "$TRAPS/call_scenarios" spawning
}

@test "posix_spawn does so after changing folder" {
    play "$TRAPS/call_scenarios" spawning_elsewhere
}

@test "the loader runs a cached program, and then its replacement" {
    play_script '"$TRAPS/await_served" program
                 assert "$(./program hello)" = hello
                 cp "$(type -P basename)" program
                 assert "$(./program a/b)" = b'
}

@test "the old and the new stat family meet in one process" {
    play "$TRAPS/call_scenarios" old_stat
}

@test "statx with a narrow mask" {
    play "$TRAPS/call_scenarios" narrow_statx
}

@test "fortified calls keep their checks" {
    play "$TRAPS/call_scenarios" fortified
}

@test "fcntl64 and lseek64" {
    play "$TRAPS/call_scenarios" large_file_calls
}

@test "the mode gets through with O_TMPFILE as with O_CREAT" {
    play "$TRAPS/call_scenarios" modes
}

@test "O_DIRECT reads the storage" {
    play_python program_scenarios direct_reads
}

@test "O_PATH, devices, pipes and anonymous maps are left alone" {
    play_python program_scenarios special_files
}

@test "a descriptor's path in /proc leads to the original" {
    play_python program_scenarios descriptor_as_path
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
