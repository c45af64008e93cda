#!/usr/bin/env bats
# The usual libraries for scientific data give the results that they give without hither.

load ../../support/helpers
load tools

export OPENBLAS_NUM_THREADS=1

datasets() {
    "$PYTHON" "$TOOLS/datasets.py" "$@"
}
export -f datasets

make_data() {
    local kind
    for kind in h5py zarr lmdb numpy; do
        ! has_module "$kind" || datasets make "$kind" "$kind" # the tests say what is missing
    done
    [[ ! -d lmdb ]] || { cp -r lmdb locked && cp -r lmdb frozen; }
}

@test "h5py, which locks its file" {
    require_modules h5py
    check_tool h5py 'datasets read h5py "$DATA"'
}

@test "Zarr" {
    require_modules zarr
    check_tool zarr 'datasets read zarr "$DATA"'
}

@test "numpy.memmap" {
    require_modules numpy
    check_tool numpy 'datasets read numpy "$DATA"'
}

@test "LMDB without its lock file" {
    require_modules numpy lmdb
    check_tool lmdb 'datasets read lmdb "$DATA"'
}

@test "LMDB with its lock file is read from the storage" {
    require_modules numpy lmdb
    compare_with_plain locked/data.mdb 'datasets read lmdb-locked "${DATA%/*}"'
    assert_counter read_bytes -ge $((2 * MIB))
}

@test "LMDB with its lock file is read from the cache under --recheck never" {
    require_modules numpy lmdb
    check_tool frozen/data.mdb --recheck never 'datasets read lmdb-locked "${DATA%/*}"'
}

@test "a forking data loader on an open HDF5 file" {
    require_modules h5py
    check_tool h5py 'datasets load h5py "$DATA"'
}

@test "a forking data loader on an open LMDB" {
    require_modules numpy lmdb
    check_tool lmdb 'datasets load lmdb "$DATA"'
}
