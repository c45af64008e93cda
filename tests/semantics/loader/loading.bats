#!/usr/bin/env bats
# A library that is loaded from its copy cannot be told from its original.
# shellcheck disable=SC2016 # $ORIGIN is for the loader

load ../../support/helpers
load loader

make_data() {
    piece deps/libpiece-low.so low 1
    piece lib/libpiece-mid.so mid 10 -DNEEDS=low -Ldeps -lpiece-low -Wl,-rpath,'$ORIGIN/../deps'
    piece lib/libpiece-top.so top 100 -DNEEDS=mid -Llib -lpiece-mid -Wl,-rpath,'$ORIGIN'
    ln -s libpiece-low.so deps/libpiece-alias.so
    ln deps/libpiece-low.so deps/libpiece-hard.so
    ln -s lib linked
    piece lib/libpiece-twice.so twice 1000 -DNEEDS=low -Wl,--no-as-needed -Ldeps -lpiece-low \
        -lpiece-alias -lpiece-hard -Wl,-rpath,'$ORIGIN/../deps'
    host "$FILE_DIR/host"
    mkdir -p modules/{1..79}/lib variants/glibc-hwcaps/x86-64-v2
    piece variants/libpiece-low.so low 5
    piece variants/glibc-hwcaps/x86-64-v2/libpiece-low.so low 6
    mkdir bin
    host bin/linked -Llib -lpiece-top -Wl,-rpath,'$ORIGIN/../lib'
    echo 'const char unused[8 << 20] = {1};' | host bin/heavy -x c - -x none

    piece bad/libpiece-lonely.so lonely 1 -DNEEDS=low -Ldeps -lpiece-low
    piece bad/libpiece-undefined.so undefined 1 -DNEEDS=nowhere
    piece bad/libpiece-closed.so closed 1 -Wl,-z,nodlopen
    piece bad/libpiece-stack.so stack 1 -Wl,-z,execstack
    echo 'char vast[1UL << 44];' | cc -shared -fPIC -o bad/libpiece-vast.so -x c -
    noise 5000 bad/libpiece-noise.so
    head -c 20 deps/libpiece-low.so >bad/libpiece-short.so
    cp "$FILE_DIR/host" bad/libpiece-program.so
    { head -c 4 deps/libpiece-low.so && printf '\1' && tail -c +6 deps/libpiece-low.so; } \
        >bad/libpiece-narrow.so
}

prepare() {
    require_auditor
    mount_storage "$@"
}

@test "name, origin, neighbours and maps are the original's" {
    prepare
    as_plain -- "$HOST" "open:$MNT/linked/libpiece-top.so" call:top call:mid call:low list
    assert_has plain "^top gives 111 from $MNT/linked/libpiece-top.so"
    assert_has plain "^map r-xp .* $MNT/lib/libpiece-top.so"
    assert_loaded_from cache libpiece-{top,mid,low}.so
}

@test "so they are for a relative path, and for one with a token" {
    prepare
    cd "$MNT/lib"
    as_plain -- "$HOST" open:../deps/libpiece-low.so open:./libpiece-top.so call:top list
    assert_loaded_from cache libpiece-{top,mid,low}.so
    as_plain -- "$MNT/bin/linked" 'open:$ORIGIN/../deps/libpiece-alias.so' \
        'open:$ORIGIN/../lib/libpiece-twice.so' call:twice list
    assert_has "$WORK/plain" '^twice gives 1001'
}

@test "the libraries that a program starts with come from the cache" {
    prepare
    as_plain -- "$MNT/bin/linked" call:top list
    assert_loaded_from cache libpiece-{top,mid,low}.so
}

@test "a program on the storage is read ahead" {
    prepare
    job -- "$MNT/bin/heavy" "sh:await counter_is read_bytes -ge $((8 * MIB))"
    assert_has "$OUT" 'ended with 0'
}

@test "a second run reads nothing of them, and under --frozen asks nothing" {
    prepare
    local steps=("open:$MNT/lib/libpiece-top.so" "open:$MNT/lib/libpiece-twice.so" call:twice)
    job --frozen "$MNT" -- "$HOST" "${steps[@]}"
    remount_storage
    job -- "$HOST" "${steps[@]}"
    assert_has "$OUT" '^twice gives 1001'
    assert_counter read_bytes -eq 0
    job --frozen "$MNT" -- "$HOST" "${steps[@]}"
    job --frozen "$MNT" --debug-log log -- "$HOST" "${steps[@]}"
    assert_loaded_from cache libpiece-{top,mid,low,twice}.so
    assert_lacks log ' check (storage|wait) .*libpiece'
}

@test "a library is loaded once, under whichever names" {
    prepare
    as_plain -- "$HOST" "open:$MNT/lib/libpiece-twice.so" \
        "open:$MNT/deps/libpiece-"{low,alias,hard}.so "open:$MNT/linked/../deps/libpiece-low.so" list
    assert "$(grep -c '^object' plain)" -eq 2
    assert_loaded_from cache libpiece-{twice,low}.so
}

@test "also if it came from the storage first" {
    prepare
    as_plain --skip '*-alias.so' -- "$MNT/bin/linked" list
    LD_PRELOAD=$MNT/deps/libpiece-alias.so as_plain -- "$HOST" "open:$MNT/lib/libpiece-twice.so" \
        "open:$MNT/deps/libpiece-low.so" list
    assert "$(grep -c '^object' plain)" -eq 2
}

@test "also if its copy has gone meanwhile" {
    prepare
    as_plain -- "$HOST" "open:$MNT/deps/libpiece-low.so" 'sh:rm -rf "$HITHER_CACHE"/*/copies-*' \
        "open:$MNT/lib/libpiece-twice.so" call:twice "open:$MNT/deps/libpiece-alias.so" list
    assert "$(grep -c '^object' plain)" -eq 2
    assert_loaded_from cache libpiece-low.so
}

@test "probing, closing and loading again" {
    prepare
    local top=$MNT/lib/libpiece-top.so
    as_plain -- "$HOST" "probe:$top" list "open:$top" "probe:$MNT/linked/libpiece-top.so" close \
        close list "deep:$top" call:top list
    assert_loaded_from cache libpiece-top.so
}

@test "another namespace gets a library of its own" {
    prepare
    as_plain -- "$HOST" "open:$MNT/lib/libpiece-top.so" "apart:$MNT/lib/libpiece-twice.so" \
        call:twice "open:$MNT/lib/libpiece-twice.so" call:twice
    assert_has plain '^handle 2 '
}

@test "errors are those of a plain run" {
    prepare
    as_plain -- "$HOST" \
        "open:$MNT/bad/libpiece-"{lonely,undefined,closed,noise,short,program,narrow,none,stack,vast}.so \
        "open:$MNT/bad" open:libpiece-none.so list
    assert "$(grep -c "^not opened: $MNT/bad" plain)" -ge 8
    LD_LIBRARY_PATH=$MNT/none:$MNT/bad as_plain -- "$HOST" \
        open:libpiece-{lonely,undefined,closed,noise,short,program,narrow,none}.so list
}

@test "storage that forbids execution still does" {
    prepare noexec
    warm lib/libpiece-top.so deps/libpiece-low.so
    as_plain -- "$HOST" "open:$MNT/deps/libpiece-low.so"
    assert_has plain '^not opened'
}

@test "a cache that forbids execution only makes it slower" {
    require private-mounts
    prepare
    mkdir -m 700 "$HITHER_CACHE.noexec"
    "$HOST" "open:$MNT/lib/libpiece-top.so" call:top list >plain 3>&-
    with_private_mounts bash -ec 'export HITHER_CACHE=$HITHER_CACHE.noexec
        mount -t tmpfs -o noexec,mode=700 none "$HITHER_CACHE"
        "$HITHER" run --cache-size 20M --debug-log log -- \
            "$HOST" "open:$MNT/lib/libpiece-top.so" call:top list
        assert_cached lib/libpiece-top.so' >"$OUT" 2>"$ERR" 3>&-
    diff plain "$OUT"
    assert_loaded_from storage libpiece-top.so
}

@test "so do a cache with no room and a dead helper" {
    prepare
    as_plain --cache-size 100K -- "$HOST" "open:$MNT/lib/libpiece-top.so" call:top list
    assert_loaded_from storage libpiece-top.so
    job_script 'kill -KILL "$(pgrep -x -P $PPID hither-helper)"
                "$HOST" "open:$MNT/lib/libpiece-top.so" call:top list'
    diff plain "$OUT"
}

@test "under hither env" {
    prepare
    "$MNT/bin/linked" call:top list >plain 3>&-
    bash -ec 'eval "$("$HITHER" env --debug-log log)"
              "$MNT/bin/linked" call:top list
              await grep -q "load cache .*libpiece-low" log' >"$OUT" 3>&-
    diff plain "$OUT"
}

@test "the search finds what a plain one does, behind many directories" {
    prepare
    export LD_LIBRARY_PATH=$MNT/none:$MNT/bin:$MNT/none/deeper:/:$MNT/bad:$MNT/deps:$MNT/lib
    as_plain -- "$HOST" open:libpiece-lonely.so call:lonely open:libpiece-top.so call:top \
        open:libpiece-none.so list
    assert_has plain '^lonely gives 2'
    assert_loaded_from cache libpiece-{lonely,low,top,mid}.so
}

@test "it still finds the variant for this processor" {
    prepare
    export LD_LIBRARY_PATH=$MNT/modules/1/lib:$MNT/variants
    as_plain -- bash -c 'for _ in {1..5}; do "$HOST" open:libpiece-{none,low}.so call:low; done'
}

# With cache_s=0 the client remembers nothing, so a plain search asks for each name every time.
@test "a search through 79 directories asks the storage for next to nothing" {
    prepare cache_s=0
    job_script --frozen "$MNT" '
        searches_cheaply() {
            local before=$(counter lookup)
            LD_LIBRARY_PATH=$(printf "%s:" "$MNT"/modules/{1..79}/lib)$MNT/deps \
                "$HOST" open:libpiece-low.so call:low | grep -q "^low gives 1 " || exit
            (($(counter lookup) - before < 40))
        }
        await searches_cheaply'
}
