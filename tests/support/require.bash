# shellcheck shell=bash
# A test that cannot run here is skipped, except in CI, where that would hide it for good.

# require NEED...: each is a command, the path of one, or one of the needs below.
require() {
    local need
    for need; do
        is_available "$need" &>/dev/null && continue
        [[ ${CI-} != true ]] || fail "CI lacks $need" || return
        skip "needs $need"
    done
}

is_available() {
    case $1 in
    fuse) [[ -r /dev/fuse && -w /dev/fuse && -x $SLOWFS ]] && command -v fusermount3 ;;
    root) ((EUID == 0)) ;;
    local-disk) [[ $(stat -f -c %T "$WORK") =~ ^(ext|xfs|btrfs|zfs|f2fs|overlay) ]] ;;
    private-mounts) with_private_mounts mount -t tmpfs none "$WORK" ;;
    *) command -v "$1" ;;
    esac
}

# Runs a command that may mount things, which nobody else sees and which go away with it.
with_private_mounts() {
    if ((EUID == 0)); then
        unshare --mount "$@"
    else
        unshare --mount --map-root-user "$@"
    fi
}

export -f with_private_mounts
