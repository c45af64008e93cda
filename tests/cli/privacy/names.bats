#!/usr/bin/env bats
# Any name that Linux allows works, and none reaches the terminal as it is.

load ../../support/helpers

ESCAPES=$'\e]0;title\a\e[2J\r\n\xff\xc2\x9b'
NAMES=('two words' $'two\nlines' $'latin1 \xe9\xff' -rf '%s%n' '$(touch x)' '*' 'back\slash'
    '日本語' "$ESCAPES" 'file (deleted)' "$(printf 'n%.0s' {1..255})")

make_data() {
    local name
    for name in "${NAMES[@]}"; do noise $((300 * KIB)) "./$name/$name"; done
}

assert_harmless() {
    assert -s "$1"
    assert_lacks "$1" $'[\x01-\x09\x0b-\x1f\x7f]|\xc2[\x80-\x9f]'
    iconv -f UTF-8 -t UTF-8 "$1" >/dev/null
    assert -z "$(grep -v '^hither: ' "$1")"
}

@test "unusual names of files and directories are cached, remembered and served" {
    mount_storage
    local name paths=()
    for name in "${NAMES[@]}"; do paths+=("$name/$name"); done
    warm "${paths[@]}"
    for _ in first with-history; do
        remount_storage
        job -- cat "${paths[@]/#/$MNT/}"
        assert_same_bytes "$OUT" "${paths[@]/#/$BACKING/}"
        assert_served_from_cache
    done
}

@test "a relative name in an unusual directory is served, and a descriptor on it reverts to the original" {
    mount_storage
    local name
    for name in "${NAMES[@]}"; do
        warm "$name/$name"
        NAME=$name job_script 'cd "$MNT/$NAME"; exec 7<"./$NAME"; flock 7; cat <&7'
        assert_same_bytes "$OUT" "$BACKING/$name/$name"
    done
}

@test "an unusual cache directory works, and is shown safely" {
    mount_storage
    HITHER_CACHE=$WORK/$ESCAPES HITHER_STATE=$WORK/state$ESCAPES job_script \
        'cat "$MNT/-rf/-rf" >/dev/null
         await has_copies 1'
    assert_has "$ERR" 'after fetching .* to .*title'
    assert_harmless "$ERR"
}

@test "the name of a program that ran without the library is shown safely" {
    require "$PROGRAMS/cat_static"
    cp "$PROGRAMS/cat_static" "$ESCAPES"
    job -- "./$ESCAPES" /dev/null
    assert_has "$ERR" 'without .*title'
    assert_harmless "$ERR"
}

@test "every argument that is refused is shown safely" {
    touch "file$ESCAPES"
    job_exits 127 -- "$ESCAPES"
    assert_harmless "$ERR"
    local option
    for option in "--$ESCAPES" {--cache,--path}"=file$ESCAPES" {--cache-size,--recheck}"=$ESCAPES"; do
        assert_refused title "$option"
        assert_harmless "$ERR"
    done
}
