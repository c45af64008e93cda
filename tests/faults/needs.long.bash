# shellcheck shell=bash
need e2fsprogs e2fsprogs have mkfs.ext4
need mount util-linux have losetup
