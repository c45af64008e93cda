# shellcheck shell=bash
# The launchers that hither follows, beside Slurm's.

need openmpi-bin openmpi have mpirun.openmpi
need mpich mpich have mpirun.mpich

# A workstation's mount of another, and the templates of cryoSPARC.
need sshfs fuse-sshfs have sshfs
need python3-jinja2 python3-jinja2 python jinja2
