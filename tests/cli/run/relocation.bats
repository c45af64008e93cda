#!/usr/bin/env bats
# The command finds its library relative to itself, wherever the two are put.

load ../../support/helpers

make_data() {
    noise $((2 * MIB)) data
}

install_to() {
    mkdir -p "$1"/{bin,lib}
    cp "$BUILD_DIR/bin/hither" "$1/bin"
    cp "$BUILD_DIR/lib/libhither.so" "$1/lib"
}

# $HITHER caches a file, and not with the library in the build directory.
assert_works() {
    mount_storage
    job_script 'cd /; cat "$MNT/data"; await is_cached data; cat /proc/self/maps >"$WORK/maps"'
    assert_same_bytes "$OUT" "$BACKING/data"
    assert_lacks "$ERR" 'LD_PRELOAD'
    assert_lacks maps "$BUILD_DIR/lib"
    assert_has maps libhither
}

@test "a moved tree" {
    install_to moved
    HITHER=$WORK/moved/bin/hither assert_works
}

@test "a path with a space, which LD_PRELOAD cannot hold" {
    install_to 'my tools'
    HITHER="$WORK/my tools/bin/hither" assert_works
}

@test "a path with a colon, which it cannot hold either" {
    install_to v:1
    HITHER=$WORK/v:1/bin/hither assert_works
}

@test "a relative path" {
    install_to moved
    HITHER=moved/bin/hither assert_works
}

@test "a symbolic link on PATH" {
    install_to moved
    mkdir links
    ln -s ../moved/bin/hither links
    PATH=$WORK/links:$PATH HITHER=hither assert_works
}

@test "a missing library is reported before the job starts" {
    install_to moved
    rm moved/lib/libhither.so
    HITHER=$WORK/moved/bin/hither assert_refused libhither.so
}
