# shellcheck shell=bash
# What cpython.bats and fio.bats in tests/long run. conda.bats needs micromamba on PATH.

need fio fio have fio
need "lib$(basename "$(realpath /usr/bin/python3)")-testsuite" python3-test python test.test_os
need python3-distributed python3-distributed python distributed
