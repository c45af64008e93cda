# shellcheck shell=bash
# The launchers that hither follows, beside Slurm's.

need openmpi-bin openmpi have mpirun.openmpi
need mpich mpich have mpirun.mpich
