#!/usr/bin/env bats
# A child does not wait for threads that only its parent has.

load ../../support/helpers
load traps

make_data() {
    make_twin_dirs
}

@test "the child of _Fork gets the original of a stream that another thread had locked" {
    "$PYTHON" -c 'import ctypes; ctypes.CDLL("libc.so.6")._Fork' || skip "_Fork came with glibc 2.34"
    check_python fork_scenarios bare_fork
}

@test "the child of a raw clone gets that original too" {
    check_python fork_scenarios raw_clone
}
