#!/usr/bin/env bats
# The habits of well-known programs.

load ../../support/helpers
load ../../support/ways
load traps

make_data() {
    noise 5000 array/0.{0,1}
    ln -s series.h5 alias.h5
    # Where h5py is missing, the tests say so.
    "$PYTHON" - <<'PYTHON' || true
import h5py
with h5py.File("series.h5", "w", libver="latest") as file:
    file.create_dataset("series", data=[0], maxshape=(None,), chunks=(100,))
PYTHON
    make_twin_dirs
}

@test "RELION opens its stack anew for each shuffled particle" {
    check "$TRAPS/particles" refine
}

@test "RELION locks a stack, rewrites its header and appends" {
    check "$TRAPS/particles" extract
}

@test "numpy.fromfile reads through a stream on a duplicate" {
    require_python numpy
    check_python program_scenarios numpy_fromfile
}

@test "numpy.memmap maps for writing by default" {
    require_python numpy
    check_python program_scenarios numpy_memmap
}

@test "HDF5 locks its file, and knows it under another name" {
    require_python h5py
    check_python program_scenarios hdf5_identity_and_lock
    assert "$(<"$OUT")" = EAGAIN
}

@test "an HDF5 file grows while it is read" {
    require_python h5py
    HITHER_RECHECK=0 check_python program_scenarios hdf5_growing
}

@test "a map reaches far past the end of its file" {
    check_python program_scenarios map_past_the_end
}

@test "a copy is made by clone, else copy_file_range, else sendfile" {
    check_python program_scenarios copying
}

@test "Zarr puts chunks in place by rename or by link" {
    check_python program_scenarios zarr_chunks
}

@test "Zarr removes the directory to write it anew" {
    check_python program_scenarios zarr_overwrite
}

@test "Fortran" {
    require gfortran
    gfortran -o copy_out "$SCENARIOS/copy_out.f90"
    check_way data ./copy_out "$MNT/data"
}

@test "a forked worker writes, and leaves through _exit" {
    check_python program_scenarios worker_that_writes
}
