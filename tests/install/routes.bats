#!/usr/bin/env bats
# Each way to install, from a clone of what is committed, and then the main job as an ordinary user.

load ../support/helpers

USER_ID=61001
SOURCE=$(realpath "$BATS_TEST_DIRNAME/../..")

as_user() {
    setpriv --reuid "$USER_ID" --regid "$USER_ID" --clear-groups \
        env -u MAKEFLAGS -u MAKELEVEL -u BUILD -u CC -u CXX PATH=/usr/local/bin:/usr/bin:/bin "$@"
}

make_data() {
    require root
    chmod 755 "$FILE_DIR"
    git -c safe.directory='*' clone -q "file://$SOURCE" "$FILE_DIR/clone"
    chown -R "$USER_ID:$USER_ID" "$FILE_DIR/clone"
    "$PYTHON" "$SOURCE/demo/particles.py" make .
    chmod -R a+rX "$FILE_DIR"
}

hand_over() {
    chmod 755 "$WORK"
    chown -R "$USER_ID:$USER_ID" "$WORK"
}

# assert_works HITHER: the job gets its result, with a small part of its 4800 opens sent to the
# storage, and next to no bytes the second time. So do the commands that need other files.
assert_works() {
    local job=("$PYTHON" "$FILE_DIR/clone/demo/particles.py" run) expected
    expected=$("${job[@]}" "$BACKING")
    mount_storage allow_other
    assert "$(as_user "$1" run -- "${job[@]}" "$MNT" 2>"$ERR")" = "$expected"
    assert_counter open -lt 1200
    remount_storage
    assert "$(as_user "$1" run -- "${job[@]}" "$MNT" 2>"$ERR")" = "$expected"
    assert_counter read_bytes -lt $((8 * MIB))
    as_user "$1" why --record record.json -- cat "$MNT/stack_0000.mrcs" >/dev/null 2>"$ERR"
    assert_has record.json '"metered":true'
    as_user "$1" pack "$FILE_DIR/clone/demo" demo.zip 2>"$ERR"
    cmp "$(as_user "$1" stage --tree demo.zip 2>"$ERR")/run" "$SOURCE/demo/run"
}

@test "make install into the home, which still works once it is moved, also as a module" {
    hand_over
    as_user make -C "$FILE_DIR/clone" install 'PREFIX=~/.local' >"$OUT" 2>"$ERR"
    assert_has "$OUT" "export PATH=$HOME/.local/bin"
    mv "$HOME/.local" 'moved here'
    rm -rf "$FILE_DIR/clone/build/lib"
    assert_works "$WORK/moved here/bin/hither"

    mv 'moved here' again
    as_user bash -ec 'eval "$(modulecmd bash use again/share/modulefiles)"
        eval "$(modulecmd bash load hither)"; command -v hither; man -w hither-run' >"$OUT"
    assert_has "$OUT" "^$WORK/again/bin/hither\$"
    assert_has "$OUT" "^$WORK/again/share/man/man1/hither-run.1\$"
}

@test "make deb" {
    hand_over
    as_user make -C "$FILE_DIR/clone" deb >"$OUT" 2>"$ERR"
    local package=("$FILE_DIR"/clone/build/dist/hither_*.deb)
    dpkg-deb --field "${package[@]}" Depends >depends
    assert_has depends 'libarchive13.*libjansson4'
    dpkg-deb --extract "${package[@]}" root
    assert_works "$WORK/root/usr/bin/hither"
}

@test "make dist gives a tarball that works elsewhere, and on a bare glibc 2.17" {
    require micromamba
    HOME=$BUILD_DIR/sysroots MAKEFLAGS='' make -C "$FILE_DIR/clone" dist BUILD="$WORK/built" >"$OUT" 2>"$ERR"
    (cd built/dist && sha256sum --check ./*.sha256)
    mv built/dist/work/env/*-conda-linux-gnu/sysroot old
    tar -C old -xf built/dist/hither-*.tar.gz
    mv old/hither-* old/hither
    rm -rf built
    hand_over
    assert_works "$WORK/old/hither/bin/hither"

    local library
    for library in old/hither/lib/hither/*; do
        assert_has old/hither/share/doc/hither/licenses/README "^${library##*/}: "
    done
    assert_lacks old/hither/share/doc/hither/licenses/README '[ ,]GPL'
    assert -s old/hither/share/doc/hither/licenses/jansson/LICENSE

    mkdir -p old/{proc,dev,tmp,data}
    chmod 1777 old/tmp
    cp "$BACKING/stack_0000.mrcs" old/data
    with_private_mounts bash -ec 'mount -t proc proc old/proc; mount --rbind /dev old/dev
        hither() { chroot --userspec="$0:$0" old /hither/bin/hither "$@"; }
        export HITHER_CACHE=/tmp/cache HITHER_STATE=/tmp/state
        hither run -- /usr/bin/getconf GNU_LIBC_VERSION
        hither pack /data /tmp/data.zip
        cmp "old$(hither stage --tree /tmp/data.zip)/stack_0000.mrcs" old/data/stack_0000.mrcs
    ' "$USER_ID" >"$OUT" 2>"$ERR"
    assert "$(<"$OUT")" = 'glibc 2.17'
    assert_lacks "$ERR" 'without|cannot'
}
