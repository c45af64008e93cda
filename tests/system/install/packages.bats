#!/usr/bin/env bats
# The Debian package and the tarball.

load ../../support/helpers
load install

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
