#!/usr/bin/env bats
# A conda Python, built against an old glibc and with libraries of its own, lives on slow storage.

load ../../support/helpers
load tools

export OPENBLAS_NUM_THREADS=1

make_data() {
    command -v micromamba >/dev/null || return 0 # the tests say what is missing
    micromamba create -y -q -p "$PWD/env" -r "$FILE_DIR/mamba" -c conda-forge --override-channels \
        python numpy
    env/bin/python "$TOOLS/datasets.py" make numpy numpy
}

@test "a conda Python reads data, and loads it in forked workers" {
    require micromamba
    compare_with_plain numpy 'for verb in read load; do
                                  "$MNT/env/bin/python" "$TOOLS/datasets.py" $verb numpy "$DATA"
                              done'
    assert_share_cached 30
}

imports() {
    "$MNT/env/bin/python" -c 'import asyncio, decimal, json, numpy, sqlite3, ssl, sys, unittest
print(numpy.linalg.det(numpy.eye(9) * 2), numpy.__file__, sorted(sys.modules))'
}

# imports_open_fewer_than COUNT: files on the storage. A wrong result ends the job.
imports_open_fewer_than() {
    local before
    before=$(counter open)
    imports | diff plain - || exit
    (($(counter open) - before < $1))
}

export -f imports imports_open_fewer_than

@test "a conda Python's imports come from the cache" {
    require micromamba
    mount_storage rtt_us=300
    imports >plain
    assert_has plain "$MNT/env/lib/.*/numpy/"
    job_script "await imports_open_fewer_than $(($(counter open) / 2))"
}
