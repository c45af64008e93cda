# shellcheck shell=bash
# Two nodes on a real network file system. The job is an ordinary user's, and sees a directory at
# $MNT. The other node sees the same directory at $BACKING.

NETFS=$SUPPORT/netfs

# use_storage moosefs|cephfs|cephfs-direct|nfs: the last is for tests in kernelnfs's guest.
use_storage() {
    require root setpriv
    if [[ $1 == nfs ]]; then
        MNT=$NFS_A/${WORK##*/} BACKING=$NFS_B/${WORK##*/}
    else
        use_netfs "$1"
    fi
    mkdir "$BACKING"

    # The checkout and the build may be in a home directory that is closed to others.
    cp -r "$BUILD_DIR"/{bin,lib} "$TESTS"/system/netfs/*.py "$WORK"
    chown -R nobody "$WORK"
    chmod 755 "$FILE_DIR"
    HITHER=$WORK/bin/hither
}

# The servers stay up for the rest of the file.
use_netfs() {
    require fuse mfsmaster ceph-mon
    local top=$FILE_DIR/netfs/$1 direct=false
    [[ $1 != *-direct ]] || direct=true
    [[ -d $top/mnt ]] ||
        BUILD_DIR=$BUILD_DIR NETFS_DIRECT=$direct "$NETFS/netfs" up "${1%-*}" "$top" 3>&- 4>&-
    MNT=$top/mnt/${WORK##*/} BACKING=$top/mnt2/${WORK##*/}
    chmod 755 "$FILE_DIR/netfs" "$top"
}

teardown_file() {
    local top
    for top in "$FILE_DIR"/netfs/*; do
        [[ ! -d $top ]] || "$NETFS/netfs" down "$top"
    done
    rm -rf --one-file-system "$FILE_DIR"
}

AS_USER=(setpriv --reuid=nobody --regid=65534 --clear-groups)

# start_job [OPTIONS] -- COMMAND...: a job that answers each line of its input with one of its own.
start_job() {
    rm -f questions answers
    mkfifo questions answers
    "${AS_USER[@]}" "$HITHER" run "$@" <questions >answers 2>"$ERR" 3>&- 4>&- &
    # shellcheck disable=SC2034 # for finish_job and stop_job
    JOB=$!
    exec {questions}>questions {answers}<answers
}

send() {
    echo "$*" >&"$questions"
}

ask() {
    local answer
    send "$@"
    read -r -t 60 answer <&"$answers" || fail "the job did not answer '$*'" || return
    echo "$answer"
}

end_job() {
    exec {questions}>&- {answers}<&-
    finish_job 0
}

# A MooseFS client reports the times of its writes only once a second, all together. So when the
# times of a later write have arrived, so have those of all before it.
await_times_of_writes() {
    times_lag || return 0
    touch -d @0 "$BACKING/marker"
    echo 1<>"$BACKING/marker"
    await marker_has_moved
}

times_lag() {
    [[ $MNT == */netfs/moosefs/* ]]
}

marker_has_moved() {
    (($(stat --cached=never -c %Y "$MNT/marker") > 0))
}

# keep_answers FILE: for a job that talks without being asked.
keep_answers() {
    touch "$1"
    cat <&"$answers" >"$1" 3>&- 4>&- {questions}>&- &
}
