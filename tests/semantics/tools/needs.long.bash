# shellcheck shell=bash
# What the long tests of CPython, fio and Dask run. That of conda needs micromamba on PATH.

need fio fio have fio
need "lib$(basename "$(realpath /usr/bin/python3)")-testsuite" python3-test python test.test_os
need python3-distributed python3-distributed python distributed
