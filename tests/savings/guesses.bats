#!/usr/bin/env bats
# Guesses at names: what earns them, and what keeps them from being made.

load ../support/helpers
load reads

make_data() {
    local package
    noise 100 flat/{100..399}.tif marker{1..3}/data
    for package in lib/top/part{10..39}; do
        noise 100 "$package"/{init.src,built/init.bin} "$package/notes.txt"
    done
}

# A client that has cached nothing, and an empty cache. Only the histories are left.
start_over() {
    rm -r "$HITHER_CACHE"
    unmount_storage
    mount_logging_storage
}

@test "guesses that were not used are not made again in the next run" {
    local script='[[ ! -e again ]] || await has_read /flat/ 8
                  cat "$MNT"/flat/{107,350,231,380,199,340,112,301}.tif
                  [[ -e again ]] || await has_read /flat/ 20
                  await_helper'
    mount_logging_storage
    job_script "$script"
    touch again
    start_over
    job_script "$script"
    assert "$(files_read /flat/)" -eq 8
}

@test "another command of the same program follows its last run, from where it joins that" {
    mount_logging_storage
    job_script --lookahead off 'cat "$MNT"/lib/top/part{10..39}/notes.txt'
    start_over
    job_script 'for part in {20..29}; do
                    cat "$MNT/lib/top/part$part/notes.txt"
                    await is_cached "lib/top/part$part/notes.txt"
                done
                await has_read part3 1
                await_helper'
    assert "$(files_read part1)" -eq 0
}

@test "what the job uses in each folder of a tree is fetched from those that it has yet to enter" {
    mount_logging_storage
    job_script 'cd "$MNT/lib"; ls . top >/dev/null
        for part in top/part{10..17}; do
            ls "$part" >/dev/null
            [[ -f $part/init.src ]]
            cat "$part/built/init.bin"
            await is_cached "lib/$part/built/init.bin"
        done
        await has_read "part[23]./built/init.bin" 3
        await_helper'
    assert "$(files_read 'src$|txt$')" -eq 0
}

@test "a later run makes one request for each cached file" {
    mount_storage rtt_us=500,cache_s=3600
    "$HITHER" stage -q "$MNT/flat"
    remount_storage
    job --recheck never -- cat "$MNT"/flat/{100..399}.tif
    assert_same_bytes "$OUT" "$BACKING"/flat/{100..399}.tif
    assert_counter lookup -le 330
    assert_counter open -le 30
}
