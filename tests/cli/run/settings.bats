#!/usr/bin/env bats
# Which files are cached, where settings come from, and what is refused.

load ../../support/helpers

make_data() {
    noise $((2 * MIB)) one/data.bin two/data.log three/data.tmp
}

# write_config DIR LINE...
write_config() {
    mkdir -p "$1/hither"
    printf '%s\n' "${@:2}" >"$1/hither/config.ini"
}

# assert_cache_goes_to DIR [OPTIONS]: and to none of the other caches that the test named.
assert_cache_goes_to() {
    rm -rf "$WORK"/from-*
    job "${@:2}" -- true
    assert "$(echo "$WORK"/from-*/hither-v1)" = "$WORK/$1/hither-v1"
}

@test "files on a local disk are left alone" {
    require local-disk
    mount_storage
    # The helper takes files in the order of their use, so by the end it has passed the local one by.
    job_script 'cat "$BACKING/one/data.bin" "$MNT/two/data.log"; await is_cached two/data.log'
    assert_same_bytes "$OUT" "$BACKING"/{one/data.bin,two/data.log}
    assert "$(count_copies)" -eq 1
}

@test "--path treats a local directory as remote, and no other" {
    require local-disk
    job_script --path "$BACKING/one" \
        'cat "$BACKING"/{two/data.log,one/data.bin}; await is_cached one/data.bin'
    assert_same_bytes "$OUT" "$BACKING"/{two/data.log,one/data.bin}
    assert_not_cached two/data.log
}

@test "--path may be repeated, and may be relative" {
    cd "$BACKING"
    job_script --path one --path two \
        'cat one/data.bin two/data.log; await is_cached one/data.bin; await is_cached two/data.log'
    assert_same_bytes "$OUT" one/data.bin two/data.log
}

@test "--skip leaves files alone, and may be repeated" {
    mount_storage
    job_script --skip '*.log' --skip "$MNT/three/*" \
        'cat "$MNT"/{two/data.log,three/data.tmp,one/data.bin}; await is_cached one/data.bin'
    assert_same_bytes "$OUT" "$BACKING"/{two/data.log,three/data.tmp,one/data.bin}
    assert "$(count_copies)" -eq 1
}

@test "the reads of a file that --skip names do not wake the helper" {
    require strace
    mount_storage
    job --skip '*.log' -- strace -o wakes -e trace=futex dd if="$MNT/two/data.log" bs=512 status=none
    assert_same_bytes "$OUT" "$BACKING/two/data.log"
    assert "$(wc -l <wakes)" -lt 100 # for 4096 reads
}

@test "--skip holds for a file that is already cached" {
    mount_storage
    warm two/data.log
    remount_storage
    job --skip '*.log' -- cat "$MNT/two/data.log"
    assert_same_bytes "$OUT" "$BACKING/two/data.log"
    assert_counter read_bytes -ge $((2 * MIB))
}

@test "a flag beats the environment, which beats the user's file, which beats the site's" {
    unset HITHER_CACHE
    write_config "$XDG_CONFIG_DIRS" "cache = $WORK/from-site"
    assert_cache_goes_to from-site
    write_config "$XDG_CONFIG_HOME" "cache = $WORK/from-user"
    assert_cache_goes_to from-user
    export HITHER_CACHE=$WORK/from-environment
    assert_cache_goes_to from-environment
    assert_cache_goes_to from-flag --cache "$WORK/from-flag"
}

@test "the section for this host applies, and no other" {
    unset HITHER_CACHE
    write_config "$XDG_CONFIG_HOME" "cache = $WORK/from-top" \
        "[host $(uname -n)]" "cache = $WORK/from-this-host" \
        "[host some-other-node]" "cache = $WORK/from-other-host"
    assert_cache_goes_to from-this-host
}

@test "settings from different places add up" {
    mount_storage
    write_config "$XDG_CONFIG_HOME" 'skip = *.log'
    HITHER_QUIET=1 job_script 'cat "$MNT"/{two/data.log,one/data.bin}; await is_cached one/data.bin'
    assert_not_cached two/data.log
    assert ! -s "$ERR"
}

@test "notes go to HITHER_STATE, and nothing to the home directory" {
    mount_storage
    warm one/data.bin
    assert -n "$(find "$HITHER_STATE" -type f)"
    assert -z "$(find "$HOME" -mindepth 1)"
}

@test "without HITHER_STATE, notes go under XDG_STATE_HOME" {
    mount_storage
    unset HITHER_STATE
    warm one/data.bin
    assert -n "$(find "$XDG_STATE_HOME/hither" -type f)"
}

@test "an unknown option is refused" {
    assert_refused --no-such-option --no-such-option
}

@test "a value that makes no sense is refused" {
    assert_refused plenty --cache-size plenty
    assert_refused -5G --cache-reserve=-5G
    assert_refused sometimes --recheck sometimes
}

@test "a bad value in the environment is refused, and the variable named" {
    HITHER_CACHE_SIZE=plenty assert_refused HITHER_CACHE_SIZE
}

@test "a bad value in a config file is refused, and the file named" {
    write_config "$XDG_CONFIG_HOME" 'recheck = sometimes'
    assert_refused config.ini
}

@test "a --path that does not exist is refused" {
    assert_refused "$WORK/nowhere" --path "$WORK/nowhere"
}

@test "a --cache that cannot be used is refused" {
    touch plain-file
    assert_refused plain-file --cache "$WORK/plain-file"
    assert_refused plain-file/below --cache "$WORK/plain-file/below"
    assert_refused /proc/hither --cache /proc/hither
}

@test "a missing command is refused" {
    job_exits 125 --
    assert "$(wc -l <"$ERR")" -eq 1
}

@test "--help goes to stdout and names every option" {
    job --help
    local option
    for option in --cache --cache-size --cache-reserve --path --skip --recheck -q; do
        assert_has "$OUT" "[ ,]${option}[ ,=]"
    done
}
