# shellcheck shell=bash
need gcc-aarch64-linux-gnu gcc-aarch64-linux-gnu have aarch64-linux-gnu-gcc
need libc6-dev-arm64-cross sysroot-aarch64-el9-glibc library_file aarch64-linux-gnu-gcc libc.a
need qemu-user qemu-user have qemu-aarch64
