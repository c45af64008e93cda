# shellcheck shell=bash
need gfortran gcc-gfortran have gfortran
need python3-h5py python3-h5py python h5py
need python3-lmdb python3-lmdb python lmdb
need python3-numpy python3-numpy python numpy
need util-linux util-linux have flock
