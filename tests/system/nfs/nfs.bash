# shellcheck shell=bash
# Running other bats files on the kernel's NFS client.

KERNELNFS=$SUPPORT/kernelnfs/kernelnfs

# `isolate` moves the cache directory, and the kernel is to be downloaded only once.
DOWNLOADS=${XDG_CACHE_HOME:-${HOME:-/var/tmp}/.cache}

kernelnfs() {
    XDG_CACHE_HOME=$DOWNLOADS "$KERNELNFS" "$@" 3>&- 4>&-
}

# on_nfs VERSION FILE...: boots once, and the tests of these files, named from tests/, must pass.
# Their results show as comments.
on_nfs() {
    require qemu-system-x86_64
    kernelnfs --prepare || require "Debian's kernel and NFS servers"
    local status=0
    kernelnfs --vers "$1" -- env -C "$TESTS" CI="${CI-}" BUILD_DIR="$BUILD_DIR" \
        "$BATS_ROOT/bin/bats" --tap "${@:2}" >results 2>&1 || status=$?
    sed 's/^/#   /' results >&3
    assert "$status" -eq 0
    assert_has results '^ok [0-9]+ [^#]*$'
}
