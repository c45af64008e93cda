# shellcheck shell=bash
# What kernelnfs runs. None of it starts a server. The kernel and the NFS servers are not installed:
# kernelnfs downloads them when it is first used.

need qemu-system-x86 qemu-system-x86 have qemu-system-x86_64
need kmod kmod test -x /sbin/depmod
need iproute2 'iproute iproute-tc' test -x /sbin/tc
need e2fsprogs e2fsprogs test -x /sbin/mkfs.ext4
need util-linux util-linux have nsenter
