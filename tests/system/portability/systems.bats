#!/usr/bin/env bats
# The libraries on old glibc and on aarch64.

load ../../support/helpers

declare -gA LIBRARIES=([preload]=$BUILD_DIR/lib/libhither.so [meter]=$BUILD_DIR/lib/libhither-meter.so
    [audit]=$BUILD_DIR/lib/libhither-audit.so)
SOURCE=$TESTS/..

make_data() {
    noise $((2 * MIB)) data
}

# assert_serves COMMAND...: given the file, it prints what reader.c should, and reads from the cache.
assert_serves() {
    mount_storage
    "$BUILD_DIR/tests/system/portability/reader" "$MNT/data" >expected 2>/dev/null
    warm data
    remount_storage
    job -- "$@" "$MNT/data"
    diff expected "$OUT"
    assert_served_from_cache
}

# Builds the reader against conda-forge's sysroot for a glibc, and runs it under that one's loader.
# The second argument says where that loader must take a shared library from: cache or storage.
assert_serves_on_glibc() {
    require micromamba x86_64-linux-gnu-gcc
    local prefix=$BUILD_DIR/sysroots/$1
    local root=$prefix/x86_64-conda-linux-gnu/sysroot
    [[ -d $root ]] || HOME=$BUILD_DIR/sysroots micromamba create -qy -p "$prefix" \
        -c conda-forge --override-channels "sysroot_linux-64=$1"
    x86_64-linux-gnu-gcc -O2 -D_FORTIFY_SOURCE=2 --sysroot="$root" -B"$root/usr/lib64" \
        -L"$root/usr/lib64" -L"$root/lib64" -nostdinc -isystem "$root/usr/include" \
        -isystem "$(x86_64-linux-gnu-gcc -print-file-name=include)" \
        -fno-pie -no-pie -pthread -o reader "$BATS_TEST_DIRNAME/reader.c"
    local command=("$root/lib64/ld-linux-x86-64.so.2" --library-path "$root/lib64:$root/usr/lib64"
        ./reader)
    assert_serves "${command[@]}"
    assert_has "$ERR" "^glibc $1\$"
    "$HITHER" why --record record.json -- "${command[@]}" "$MNT/data" >timed
    diff expected timed
    assert_has record.json '"metered":true'

    command[2]=$MNT/$1:${command[2]}
    mkdir "$BACKING/$1"
    cp -L "$root/lib64/libpthread.so.0" "$BACKING/$1"
    wait_until_at_rest
    job --debug-log log -- "${command[@]}" "$MNT/data"
    diff expected "$OUT"
    assert_has log " load $2 .*/$1/libpthread"
    assert_lacks "$ERR" 'ld\.so'
}

@test "the library, built the ordinary way, serves a program on glibc 2.17" {
    assert_serves_on_glibc 2.17 storage
}

@test "the same library serves a program on glibc 2.28" {
    assert_serves_on_glibc 2.28 cache # that of Enterprise Linux 8, where an auditor costs nothing
}

@test "a library of the program's own that stands in front of libc is still called" {
    local how
    # The last is prelinked for an address that it cannot have.
    for how in --hash-style=gnu --hash-style=sysv -Ttext-segment=0x900000000000; do
        cc -shared -fPIC "-Wl,$how" -o libown.so "$BATS_TEST_DIRNAME/interposer.c"
        cc -o remover "$BATS_TEST_DIRNAME/remover.c" -L. -lown "-Wl,-rpath,$PWD"
        job -- ./remover nothing
        assert "$(<"$OUT")" = 'interposed on nothing'
    done
}

@test "libc is found in a program that has an _r_debug of its own" {
    cc -rdynamic -o remover "$BATS_TEST_DIRNAME"/{remover,own_debug}.c
    touch doomed
    job -- ./remover doomed
    assert ! -e doomed
}

exports_of() {
    nm -D --defined-only --format=posix "${LIBRARIES[$1]}" | cut -d' ' -f1 | sort
}

@test "each library needs libc alone, and no symbol newer than 2.17" {
    for library in "${LIBRARIES[@]}"; do
        objdump -p "$library" >headers
        assert -z "$(awk '$1 == "NEEDED" && $2 !~ /^(libc\.so|ld-linux)/' headers)"
        assert_lacks headers 'RPATH|RUNPATH'
        assert "$({ grep -o 'GLIBC_[0-9.]*' headers; echo GLIBC_2.17; } | sort -V | tail -n 1)" = \
            GLIBC_2.17
    done
}

@test "each library exports the listed set and nothing else" {
    for name in "${!LIBRARIES[@]}"; do
        diff <(sed -n 's/^ *\([A-Za-z0-9_]*\);$/\1/p' "$SOURCE/src/$name/exports.map" | sort) \
            <(exports_of "$name")
    done
}

@test "no wrapper is left out of that list" {
    for name in preload meter; do
        find "$BUILD_DIR/CMakeFiles/$name.dir" -name '*.o' -exec readelf -sW {} + |
            awk '$5 == "GLOBAL" && $6 == "DEFAULT" && $7 != "UND" { print $8 }' | sort >wrappers
        diff wrappers <(exports_of "$name")
    done
}

@test "the library cross-compiles for aarch64, and serves a program there" {
    require aarch64-linux-gnu-gcc qemu-aarch64
    local build=$BUILD_DIR/aarch64
    cmake -S "$SOURCE" -B "$build" -DHITHER_LIBRARY_ONLY=ON -DHITHER_WERROR=ON \
        -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_SYSTEM_NAME=Linux \
        -DCMAKE_SYSTEM_PROCESSOR=aarch64
    MAKEFLAGS='' cmake --build "$build" --parallel 2
    aarch64-linux-gnu-gcc -O2 -pthread -o reader "$BATS_TEST_DIRNAME/reader.c"
    assert_serves env -u LD_PRELOAD -u LD_AUDIT qemu-aarch64 -L /usr/aarch64-linux-gnu \
        -E LD_PRELOAD="$build/lib/libhither.so" -E LD_AUDIT="$build/lib/libhither-audit.so" ./reader
    assert_lacks "$ERR" 'ld\.so'

    aarch64-linux-gnu-gcc -shared -fPIC -o "$BACKING/libpiece.so" "$TESTS/semantics/loader/piece.c"
    aarch64-linux-gnu-gcc -D_GNU_SOURCE -o host "$TESTS/semantics/loader/host.c" -ldl
    wait_until_at_rest
    job --debug-log log -- env -u LD_PRELOAD -u LD_AUDIT qemu-aarch64 -L /usr/aarch64-linux-gnu \
        -E LD_PRELOAD="$build/lib/libhither.so" -E LD_AUDIT="$build/lib/libhither-audit.so" \
        ./host "open:$MNT/libpiece.so" call:piece
    assert_has "$OUT" "^piece gives 1 from $MNT/libpiece.so"
    assert_has log ' load cache .*/libpiece.so'
}
