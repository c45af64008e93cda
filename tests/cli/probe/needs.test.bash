# shellcheck shell=bash
# What this suite makes its loop device with.

need e2fsprogs e2fsprogs test -x /sbin/mkfs.ext4
need mount util-linux test -x /sbin/losetup
