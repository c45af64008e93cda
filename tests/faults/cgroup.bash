# shellcheck shell=bash
# A memory limit, as a batch system sets one. The group is made inside the test's own.

# with_memory_limit BYTES COMMAND...: fails also if the kernel killed anything for its memory.
with_memory_limit() {
    local group limit=memory.limit_in_bytes events=memory.oom_control status=0
    group=$(sed -n 's|^[0-9]*:memory:|/sys/fs/cgroup/memory|p' /proc/self/cgroup)
    if [[ ! $group ]]; then
        group=$(sed -n 's|^0::|/sys/fs/cgroup|p' /proc/self/cgroup)
        limit=memory.max events=memory.events
    fi
    group+=/hither-test.$$
    mkdir "$group" || skip "cannot make a cgroup"
    if [[ ! -e $group/$limit ]]; then
        rmdir "$group"
        skip "cannot limit the memory of a cgroup"
    fi
    echo "$1" >"$group/$limit"
    (echo "$BASHPID" >"$group/cgroup.procs" && "${@:2}") || status=$?
    cp "$group/$events" "$WORK/events"
    await rmdir "$group"
    assert_has "$WORK/events" '^oom_kill 0$'
    return "$status"
}
