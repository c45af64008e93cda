#!/usr/bin/env bats
# What is fetched ahead of the loader.
# shellcheck disable=SC2016 # $ORIGIN is for the loader

load ../support/helpers
load ../semantics/loader/loader
load reads

export LOADER=$BATS_TEST_DIRNAME/../semantics/loader

# The loader asks for libgone.so first, and gives up. So only a guess can have fetched the others.
make_data() {
    local number
    piece deps/libgone.so gone 1
    piece deps/libdeep.so deep 1
    piece deps/libpart1.so part 1 -Wl,--no-as-needed -Ldeps -ldeep
    for number in {2..40}; do
        cp deps/libdeep.so "deps/libpart$number.so"
    done
    piece lib/libtop.so top 1 -Wl,--no-as-needed -Ldeps -lgone -lpart{1..8} \
        -Wl,-rpath,'$ORIGIN/./../deps:$ORIGIN'
    rm deps/libgone.so
    host "$FILE_DIR/host"
    noise 100 marker{1..3}/data
}

@test "the libraries that a library needs are fetched ahead, and those that they need" {
    require_auditor
    mount_logging_storage
    job_script '"$HOST" "open:$MNT/lib/libtop.so"
                await is_cached deps/libdeep.so
                await has_read libpart 8
                await_helper'
    assert_has "$OUT" 'libgone.so: cannot open'
    assert "$(files_read libpart)" -eq 8
}

@test "the files beside a library are not" {
    require_auditor
    mount_logging_storage
    job_script '"$HOST" open:"$MNT"/deps/libpart{17,2,35,9,28,22}.so; await_helper'
    assert "$(files_read libpart)" -eq 6
}
