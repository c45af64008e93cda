# shellcheck shell=bash
# What the test of MPI runs.

need openmpi-bin openmpi have mpirun
