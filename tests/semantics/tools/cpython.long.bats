#!/usr/bin/env bats
# CPython's own tests of files and processes. Their sources, which they also use as data, their
# working directory and their TMPDIR are on slow storage. What passes plainly must pass under
# hither.

load ../../support/helpers
load tools

# copy_tests PYTHON DIR
copy_tests() {
    mkdir "$2"
    cp -rL "$("$1" -c 'import test; print(test.__path__[0])')" "$2"
    ln -s "$("$1" -c 'import sys; print(sys.executable)')" "$2/python"
}

# Debian leaves test_sqlite3 out, but a Python that was built from source has it.
make_data() {
    ! has_module test.test_os || copy_tests "$PYTHON" system
    if has_module test.test_sqlite3; then
        ln -s system complete
    elif has_module test.test_sqlite3 python3; then
        copy_tests python3 complete
    fi
}

# run_suite NAME TESTS SUITE [WRAPPER...]: leaves NAME.log, and what passed in NAME.passed.
run_suite() {
    local dir=$MNT/$3.$1
    mkdir -m 1777 "$dir"
    PYTHONPATH=$MNT/$2 TMPDIR=$dir LC_ALL=C.UTF-8 "${@:4}" "$(readlink "$BACKING/$2/python")" \
        -m test --verbose --timeout 900 --tempdir "$dir" --junit-xml "$WORK/$1.xml" "$3" \
        </dev/null >"$1.log" 3>&- 4>&- || true
    "$PYTHON" "$TOOLS/passed.py" "$1.xml" >"$1.passed"
}

# check_suite SUITE LEAST [TESTS]: that many cases must pass plainly, for the comparison to count.
check_suite() {
    local tests=${3:-system} plain
    require_modules test.test_os
    mount_storage rtt_us=200
    warm_dir "$tests/test/support"

    run_suite plain "$tests" "$1" 2>plain.err &
    plain=$!
    run_suite hither "$tests" "$1" "$HITHER" run -- 2>"$ERR"
    wait "$plain"

    assert "$(wc -l <plain.passed)" -ge "$2"
    comm -23 plain.passed hither.passed >lost
    [[ ! -s lost ]] || fail "pass only plainly: $(cat lost && sed -n '/^======/,$p' hither.log)"
    assert_has "$ERR" '% of it from the cache'
    echo "# $(wc -l <plain.passed) cases" >&3
}

@test "test_os" {
    check_suite test_os 200
}

@test "test_io" {
    check_suite test_io 500
}

@test "test_shutil" {
    check_suite test_shutil 100
}

@test "test_mmap" {
    check_suite test_mmap 30
}

@test "test_posix" {
    check_suite test_posix 100
}

@test "test_fcntl" {
    check_suite test_fcntl 5
}

@test "test_subprocess" {
    check_suite test_subprocess 250
}

@test "test_sqlite3" {
    [[ -e $BACKING/complete ]] || skip "no Python here has it"
    check_suite test_sqlite3 400 complete
}
