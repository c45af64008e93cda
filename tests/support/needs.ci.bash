# shellcheck shell=bash
# What tests/support/cluster starts. `make test` does not install servers, since their packages start
# them.

need slurmctld slurm-slurmctld have /usr/sbin/slurmctld
need slurmd slurm-slurmd have /usr/sbin/slurmd
need slurm-client slurm have srun
need munge munge have /usr/sbin/munged
need openssh-server openssh-server have /usr/sbin/sshd
need openssh-client openssh-clients have ssh
need iproute2 iproute have ip
