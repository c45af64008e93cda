# shellcheck shell=bash
# The programs that this suite runs.

need git git have git
need rsync rsync have rsync
need tar tar have tar
need libjemalloc2 jemalloc library_file "${CC:-cc}" libjemalloc.so.2
need python3-numpy python3-numpy python numpy
need python3-h5py python3-h5py python h5py
need python3-lmdb python3-lmdb python lmdb
need python3-zarr python3-zarr python zarr
