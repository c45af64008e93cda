#!/usr/bin/env bats
# `hither probe` on real mounts. slowfs never answers sooner than its round trip, so the figures
# have a floor however busy the machine is. What load can change is checked by unit/probe_test, on
# samples that these tests record.

load ../../support/helpers
load ../../support/cgroup
load ../../support/samples

make_data() {
    noise $((40 * MIB)) data/large
    noise 8192 data/small/{00..39}
    mkdir empty holes
    truncate -s 1G holes/sparse
}

# probe_exits STATUS ARGUMENT...: leaves the JSON in report.json.
probe_exits() {
    local status=0
    timeout -k 5 180 "$HITHER" probe --json --time 0.5s "${@:2}" >report.json 2>"$ERR" 3>&- ||
        status=$?
    ((status == $1)) || fail "hither probe ${*:2}: exit status $status, not $1"
}

probe() {
    probe_exits 0 "$@"
}

# assert_figures FILTER: of the first path. Under load a probe runs out of time, and leaves figures
# out. It must then say so.
assert_figures() {
    assert_report ".paths[0] | ($1) or any(.notes[]; test(\"stopped before\"))"
}

# keep_sample NAME
keep_sample() {
    ! is_recording || save_sample report.json "$SAMPLES/$1.json"
}

has_leftovers() {
    [[ $(find "$BACKING" -name '.hither-probe-*') ]]
}

has_no_leftovers() {
    ! has_leftovers
}

@test "slow storage is measured past the page cache, in the order asked" {
    mount_storage
    cat "$MNT"/data/large "$MNT"/data/small/* >/dev/null
    probe --time 2s "$MNT/data" /dev/shm
    assert_report '[.paths[] | .path, .kind] == [env.MNT + "/data", "network", "/dev/shm", "memory"]'
    assert_report '.paths[0] | .random_read_p99_ms >= .random_read_ms and .answers_like == "network"'
    assert_figures '[.random_read_ms, .open_ms, .lookup_ms, .lock_ms] | min >= 2'
    assert_figures '.stream_bytes_per_second | . > 0 and . < 100e6'
    assert_figures '[.small_files_per_second, .creates_per_second] | min > 0 and max < 500'
    assert_figures '.write_bytes_per_second > 0 and .concurrency >= 1'
    assert_report '.paths[0].chain | map(.type) == ["FUSE", "slowfs"]'
    assert_report '.node | .cpus > 0 and .one_core_gflops > 0 and .memory_bytes_per_second > 0'
    assert_report '.node | 0 < .slowest_effective_ghz and .slowest_effective_ghz <= .effective_ghz'
    assert_report '(.paths[0].parallel_random_reads_per_second > 0) ==
        any(.advice[]; test("a loader that reads at random gets"))'
    has_no_leftovers
    keep_sample slow-storage
}

@test "parallel readers get no more than their round trips allow" {
    mount_storage slots=4,rtt_us=10000
    probe --time 3s --read-only "$MNT/data"
    assert_figures '.random_read_concurrency >= 1 and
        .parallel_random_reads_per_second <= .random_read_concurrency * 100'
    assert_figures '.concurrency >= 1 and .parallel_bytes_per_second <= .concurrency * 52.5e6'
    keep_sample four-slots
}

@test "--read-only writes nothing, and does not read a hole for the disk" {
    mount_storage
    probe --read-only "$MNT/data" "$MNT/holes" "$MNT/data/large"
    assert_counter write -eq 0
    assert_counter change -eq 0
    assert_report '[.paths[].random_read_ms != null] == [true, false, true]'
    assert_report '.paths[1].notes[0] | test("No file was found")'
}

@test "an empty directory is measured with a file of the probe's own" {
    mount_storage
    probe "$MNT/empty"
    assert_figures '.random_read_ms >= 2 and .small_files_per_second > 0'
    assert -z "$(ls -A "$BACKING/empty")"
}

@test "the temporary directory goes after Ctrl-C, and even after SIGKILL" {
    mount_storage
    local signal
    for signal in INT KILL; do
        env --default-signal=INT "$HITHER" probe --time 1m "$MNT/empty" >"$OUT" 3>&- &
        JOB=$!
        await has_leftovers
        kill "-$signal" "$JOB"
        finish_job $((128 + $(kill -l "$signal")))
        [[ $signal == KILL ]] || has_no_leftovers
        await has_no_leftovers
        assert ! -s "$OUT"
    done
}

@test "a hung mount is reported, and the other paths are still measured" {
    mount_storage
    hang_requests lookup '*'
    # Through a pipe, which a child that hangs must not hold open.
    "$HITHER" probe --json --time 0.3s "$MNT/data" "$WORK" 2>"$ERR" 3>&- | cat >report.json
    assert "${PIPESTATUS[0]}" = 1
    assert_report '[.paths[].status] == ["hung", "ok"] and .paths[0].kind == "network"'
    assert_report '.paths[1] | .random_read_ms > 0 or any(.notes[]; test("stopped before"))'
}

@test "a home that hangs, with the config in it, is reported like any other path" {
    mount_storage
    hang_requests lookup '*'
    HOME=$MNT/data XDG_CONFIG_HOME='' XDG_STATE_HOME='' HITHER_STATE='' \
        timeout -s KILL 120 "$HITHER" probe --json --time 0.3s "$MNT/data" "$WORK" 2>"$ERR" 3>&- |
        cat >report.json
    assert "${PIPESTATUS[0]}" = 1
    assert_report '[.paths[].status] == ["hung", "ok"]'
}

@test "a failing read and a missing path are errors" {
    mount_storage
    fail_requests read EIO '*'
    probe_exits 1 "$MNT/data" missing /proc
    assert_report '[.paths[].status] == ["failed", "failed", "failed"]'
    assert_has "$ERR" 'data: A read failed: Input/output error'
    assert_has "$ERR" 'missing: No such file'
}

@test "an overlay over a loop device whose file lies on slow storage is a network disk" {
    require root mkfs.ext4 losetup
    truncate -s 96M "$BACKING/image"
    mkfs.ext4 -q -d "$BACKING/data" "$BACKING/image"
    mount_storage
    mkdir disk root
    with_private_mounts bash -ec 'mount -o loop "$MNT/image" disk; mkdir disk/{lower,upper,work}
        mv disk/large disk/lower
        mount -t overlay -o "lowerdir=$PWD/disk/lower,upperdir=$PWD/disk/upper,workdir=$PWD/disk/work" o root
        cat root/large "$MNT/image" >/dev/null
        "$HITHER" probe --json --time 0.5s root >report.json
        umount root disk'
    rm "$BACKING/image"
    assert_report '.paths[0].chain | map(.type) == ["overlay", "ext4", "loop device", "FUSE", "slowfs"]'
    assert_report '.paths[0].kind == "network"'
    assert_figures '.random_read_ms >= 2'
}

@test "where the loop device's file is out of sight, as in a container, the measurement speaks" {
    require root mkfs.ext4 losetup
    truncate -s 96M "$BACKING/hidden"
    mkfs.ext4 -q -d "$BACKING/data" "$BACKING/hidden"
    mount_storage
    mkdir disk
    with_private_mounts bash -ec 'mount -o loop,ro "$MNT/hidden" disk; mount -t tmpfs none "$MNT"
        "$HITHER" probe --time 1.5s --require local disk >"$OUT" 2>"$ERR" || echo $? >status
        umount disk'
    rm "$BACKING/hidden"
    assert_has "$OUT" 'looks local, answers like a network disk'
    assert "$(<status)" = 1
}

@test "--require sets the exit status" {
    mount_storage
    probe --require local --require 'free_bytes >= 1MB' --require 'cpus>0' /dev/shm
    probe_exits 1 --require local --require 'random_read_ms<0.5' --require 'random_read_ms<100s' "$MNT/data"
    assert_report '.unmet | length == 2'
    assert_has "$ERR" 'data does not meet random_read_ms<0.5: it has [0-9.]+ ms'
    probe_exits 2 --require 'random_reed_ms<1'
    assert_has "$ERR" "did you mean 'random_read_ms'"
    probe_exits 2 --require 'random_read_ms=fast'
    probe_exits 2 --time 0
}

@test "with no path it covers the working directory, the home, / and the scratch, and names a cache" {
    probe --read-only --time 0.2s
    assert_report '[.paths[:4][].path] == [env.WORK, env.HOME, "/", env.TMPDIR]'
    assert_report 'any(.paths[]; .path == "/dev/shm") and .cache != null'
}

@test "the cache that it advises for '.' lies in the working directory" {
    (($(df --output=avail -m /dev/shm | tail -1) > 512)) || skip "/dev/shm is too small for a cache"
    cd /dev/shm
    "$HITHER" probe --json --read-only --time 0.1s . >"$WORK/report.json"
    cd "$WORK"
    assert_report '.cache == "." and (.advice[0] | test("--cache /dev/shm/hither-[0-9]+$"))'
}

@test "the node is what the job may use of it" {
    require root
    with_cpu_quota 30 taskset -c "$(first_cpu)" "$HITHER" probe --json --time 0.1s /dev/shm >report.json
    assert_report '.node | .cpus == 1 and .cpu_quota == 0.3'
    with_memory_limit $((100 * MIB)) probe /dev/shm
    assert_report '.node.memory_bytes == 100 * 1048576'
}

@test "a path stays text on the terminal" {
    mkdir $'\e[31m\n'
    "$HITHER" probe --time 0.1s $'\e[31m\n' >"$OUT"
    assert_has "$OUT" '\[31m'
    assert_lacks "$OUT" $'\e'
}
