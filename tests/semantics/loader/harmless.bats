#!/usr/bin/env bats
# The auditor is in every program of a job, and must harm none.

load ../../support/helpers
load loader

AUDITOR=$BUILD_DIR/lib/libhither-audit.so

make_data() {
    host "$FILE_DIR/host"
    piece libpiece-small.so small 1 -DTHREAD_BYTES=512
    piece libpiece-large.so large 2 -DTHREAD_BYTES=100000
    piece libpiece-larger.so larger 3 -DTHREAD_BYTES=200000
    piece libpiece-late.so late 4 -DTHREAD_BYTES=1500
    host "$FILE_DIR/small" -L. -lpiece-small
    host "$FILE_DIR/large" -L. -lpiece-large -lpiece-larger
}

prepare() {
    require_auditor
    mount_storage
    export LD_LIBRARY_PATH=$MNT
}

@test "it needs no other library, and no thread-local storage" {
    readelf -dlW "$AUDITOR" >headers
    assert_lacks headers 'NEEDED|TLS'
}

@test "a program whose libraries have much static thread-local storage starts, under its own name" {
    prepare
    ln -s "$FILE_DIR/large" alias
    printf '#!%s call:larger\n' "$FILE_DIR/large" >script
    chmod +x script
    local program
    for program in ./alias ./script; do
        as_plain -- "$program" call:large '' 'two words' list
        assert_loaded_from cache libpiece-{large,larger}.so
    done
    as_plain -- "$(ldd "$HOST" | awk '/ld-linux/ { print $1 }')" "$FILE_DIR/large" call:large list
}

@test "its children get the environment that it was given" {
    prepare
    GLIBC_TUNABLES=glibc.malloc.check=0 job_script \
        '"$FILE_DIR/large" "sh:printenv GLIBC_TUNABLES" >inner; printenv GLIBC_TUNABLES >outer'
    assert "$(head -n 1 inner)" = "$(<outer)"
    assert_has outer '^glibc.malloc.check=0:'
}

@test "as much of that storage is left for dlopen as in a plain run, whatever the tunables" {
    prepare
    local program
    for program in host small large; do
        as_plain -- "$FILE_DIR/$program" open:libpiece-late.so call:late
        assert_has plain '^late gives 4'
        as_plain -- env GLIBC_TUNABLES= "$FILE_DIR/$program" open:libpiece-late.so call:late
    done
}

@test "programs with sanitizers run" {
    prepare
    local kind
    for kind in address thread; do
        host "$kind" "-fsanitize=$kind"
        as_plain -- setarch -R "./$kind" "open:$MNT/libpiece-small.so" call:small
        assert_loaded_from cache libpiece-small.so
    done
}

@test "ldd shows the same libraries" {
    prepare
    job -- ldd "$FILE_DIR/large"
    diff <(ldd "$FILE_DIR/large" | grep -o '.*piece.* ') <(grep -o '.*piece.* ' "$OUT")
}

@test "the user's own auditor is left alone" {
    prepare
    echo 'unsigned la_version(unsigned version) { return version; }' |
        cc -shared -fPIC -o own.so -x c -
    LD_AUDIT=$PWD/own.so job -- printenv LD_AUDIT
    assert "$(<"$OUT")" = "$PWD/own.so"
    job_script --debug-log log 'LD_AUDIT+=:$PWD/own.so "$FILE_DIR/small" call:small'
    assert_has "$OUT" '^small gives 1'
    assert_loaded_from storage libpiece-small.so
}

@test "it stays out of a container, where it could not be found" {
    require private-mounts
    prepare
    local inside="mount -t tmpfs none ${AUDITOR%/*} && $FILE_DIR/large call:large"
    job -- unshare --mount --map-root-user sh -c "$inside"
    assert_has "$OUT" '^large gives 2'
    assert_lacks "$ERR" 'audit'
}

@test "taking LD_PRELOAD away takes it away too" {
    prepare
    job -- env -u LD_PRELOAD sh -c 'echo "[$LD_AUDIT]"'
    assert "$(<"$OUT")" = '[]'
}

@test "valgrind finds no fault with a program" {
    require valgrind
    prepare
    job -- valgrind -q --error-exitcode=9 "$FILE_DIR/large" call:large
    assert_has "$OUT" '^large gives 2'
}
