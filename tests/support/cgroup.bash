# shellcheck shell=bash
# Limits, as a batch system sets them. Each group is made inside the test's own.

# make_group CONTROLLER V1_FILE V1_VALUE V2_FILE V2_VALUE: sets $GROUP, or skips the test.
make_group() {
    local file=$2 value=$3
    GROUP=$(sed -En "s#^[0-9]+:([^:]*,)?$1(,[^:]*)?:#/sys/fs/cgroup/$1#p" /proc/self/cgroup)
    if [[ ! $GROUP ]]; then
        GROUP=$(sed -n 's|^0::|/sys/fs/cgroup|p' /proc/self/cgroup)
        file=$4 value=$5
    fi
    GROUP+=/hither-test.$BASHPID
    mkdir "$GROUP" || skip "cannot make a cgroup"
    if [[ ! -e $GROUP/$file ]]; then
        rmdir "$GROUP"
        skip "cannot limit the $1 of a cgroup"
    fi
    echo "$value" >"$GROUP/$file"
}

in_group() {
    (echo "$BASHPID" >"$GROUP/cgroup.procs" && "$@")
}

# with_memory_limit BYTES COMMAND...: fails also if the kernel killed anything for its memory.
with_memory_limit() {
    local status=0
    make_group memory memory.limit_in_bytes "$1" memory.max "$1"
    in_group "${@:2}" || status=$?
    cp "$GROUP/memory.oom_control" "$WORK/events" 2>/dev/null ||
        cp "$GROUP/memory.events" "$WORK/events"
    await rmdir "$GROUP"
    assert_has "$WORK/events" '^oom_kill 0$'
    return "$status"
}

make_cpu_group() {
    make_group cpu cpu.cfs_quota_us $(($1 * 1000)) cpu.max "$(($1 * 1000)) 100000"
}

# with_cpu_quota PERCENT COMMAND...: of one CPU.
with_cpu_quota() {
    local status=0
    make_cpu_group "$1"
    in_group "${@:2}" || status=$?
    await rmdir "$GROUP"
    return "$status"
}

# with_cpu_share COMMAND...: in a group of its own, so that the priorities of its processes count
# only among themselves, whatever else runs. In cgroup v2, a group for memory is such a group too.
with_cpu_share() {
    if ((EUID == 0)) && grep -Eq '^[0-9]+:([^:]*,)?cpu[,:]' /proc/self/cgroup; then
        with_cpu_quota $((100 * $(nproc))) "$@"
    else
        "$@"
    fi
}

first_cpu() {
    sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status
}
