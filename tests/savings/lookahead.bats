#!/usr/bin/env bats
# What is foreseen, and at what cost, when the cache has no room. The jobs are in orders.py.

load ../support/helpers
load ../support/cgroup
load ../semantics/lookahead/lookahead

ORDERS=$BATS_TEST_DIRNAME/orders.py

make_data() {
    "$PYTHON" "$ORDERS" make
}

requests() {
    echo $(($(counter lookup) + $(counter open) + $(counter read)))
}

# plainly ORDER DIR [ARGUMENT...]: sets $PLAIN_REQUESTS.
plainly() {
    mount_storage rtt_us=0
    "$PYTHON" "$ORDERS" "$1" "$MNT/$2" "${@:3}" >expected
    PLAIN_REQUESTS=$(requests)
    unmount_storage
}

# reads ORDER DIR [ARGUMENT...]: under hither, with the options in $OPTIONS. Sets $NEEDED, in bytes,
# and $TOOK, in seconds. Scouts have the lowest priority, so the job gets a share of the CPUs as
# from a batch system.
reads() {
    unmount_storage
    mount_storage "rtt_us=${RTT_US-3000}${MOUNT_OPTIONS:+,$MOUNT_OPTIONS}"
    rm -f log
    local began=$SECONDS
    with_cpu_share "${LIMIT[@]}" job --cache-size 64K --debug-log log "${OPTIONS[@]}" -- \
        "$PYTHON" "$ORDERS" "$1" "$MNT/$2" "${@:3}"
    TOOK=$((SECONDS - began))
    assert "$(<"$OUT")" = "$("$PYTHON" "$ORDERS" "$1" "$BACKING/$2" "${@:3}")"
    NEEDED=$(cut -d' ' -f2 "$OUT")
}

# As `reads`, in a third of the memory that the stacks would take.
reads_particles() {
    local LIMIT=(with_memory_limit $((100 * MIB)))
    reads particles "$@"
}

# The percentage that the summary gives.
foreseen() {
    sed -n 's/.*foresaw \([0-9]*\)% .*/\1/p' "$ERR" | grep . || echo 0
}

# later_checks FILES: a file that is read from the storage is checked up to twice a second. This is
# what that adds after the first five seconds, which a run outlasts only on a busy machine.
later_checks() {
    echo $((TOOK > 5 ? 2 * $1 * (TOOK - 5) : 0))
}

assert_little_waste() {
    assert_counter read_bytes -le $((NEEDED * 5 / 4))
}

@test "a fresh shuffle is foreseen by scouts, with few requests and little waste" {
    plainly particles even 1
    reads_particles even 1
    assert_has "$ERR" 'with [0-9]+ scouts?'
    assert "$(foreseen)" -gt 50
    assert_little_waste
    assert "$(requests)" -le $((PLAIN_REQUESTS * 6 / 10 + $(later_checks 60)))
    assert $(($(counter open) + $(counter read))) -le $((PLAIN_REQUESTS * 45 / 100))
}

@test "so it is when the stacks differ in their headers and sizes" {
    reads_particles uneven 1
    assert "$(foreseen)" -gt 50
    assert_little_waste
}

@test "so it is when a scout starts in a stack that is open already" {
    local LIMIT=(with_memory_limit $((100 * MIB)))
    reads by_stack even
    assert "$(foreseen)" -gt 50
}

@test "so it is through buffers and duplicates, where the block size is 4 MiB" {
    local LIMIT=(with_memory_limit $((100 * MIB)))
    MOUNT_OPTIONS=block_size=$((4 * MIB)) reads buffered even
    assert "$(foreseen)" -gt 50
    assert_counter read_bytes -le $((NEEDED * 3 / 2)) # the first few files are read at that size
    assert_counter open -le 500
}

@test "so are shuffled small files" {
    plainly shuffled small
    reads shuffled small
    assert "$(requests)" -le $((PLAIN_REQUESTS * 3 / 2)) # a check follows each fetch
    assert "$(foreseen)" -gt 50
    assert_little_waste
}

@test "a stride needs no scout" {
    refuse seccomp
    reads stride table
    assert "$(foreseen)" -gt 50
    assert_counter read_bytes -le $((NEEDED * 4)) # each row lies across two pages
}

@test "nor do the same places in each sibling" {
    refuse seccomp
    reads places siblings
    assert "$(foreseen)" -gt 50
    assert_counter read_bytes -le $((150 * 3 * 32 * KIB))
}

@test "nor does an order that the second pass repeats" {
    refuse seccomp
    RTT_US=1000 reads_particles even 1 1
    assert "$(foreseen)" -gt 25 # half of the second pass
}

@test "nor one that the second run repeats" {
    refuse seccomp
    RTT_US=1000 reads_particles even 1
    assert "$(foreseen)" -lt 10
    reads_particles even 1
    assert "$(foreseen)" -gt 50
    assert_little_waste
}

@test "a linked file, which nothing can foresee, costs few extra requests" {
    local LIMIT=(with_memory_limit $((100 * MIB))) # too little for the file to be read whole
    plainly linked linked
    RTT_US=1000 reads linked linked
    assert "$(requests)" -le $((PLAIN_REQUESTS * 5 / 4))
    assert_counter read_bytes -le $((NEEDED * 2))
}

# Reading it whole saves requests only if the job has not ended by then. The long round trip makes
# the job last several seconds, so that a helper that is held up for a moment is still in time.
@test "where the memory allows, it is read whole, which saves requests" {
    plainly linked linked
    RTT_US=15000 reads linked linked
    assert "$(requests)" -lt "$PLAIN_REQUESTS"
}

@test "stacks that are mapped for one particle at a time are not all read whole" {
    local LIMIT=(with_memory_limit $((100 * MIB)))
    RTT_US=1000 reads mapped even
    assert_counter read_bytes -le $((150 * MIB)) # half of them
}

assert_no_prediction() {
    assert "$(log_lines ' read storage ')" -gt 0
    assert_lacks log ' (scout|hint) '
    assert_lacks "$ERR" 'foresaw|scout'
}

@test "--lookahead off predicts nothing" {
    OPTIONS=(--lookahead off)
    RTT_US=500 reads particles even 1
    assert_no_prediction
    RTT_US=500 reads stride table
    assert_no_prediction
}

@test "so do the variable and the config key, unless the flag says otherwise" {
    HITHER_LOOKAHEAD=off RTT_US=500 reads stride table
    assert_no_prediction

    mkdir -p "$XDG_CONFIG_HOME/hither"
    echo 'lookahead = off' >"$XDG_CONFIG_HOME/hither/config.ini"
    RTT_US=500 reads stride table
    assert_no_prediction

    OPTIONS=(--lookahead on)
    reads stride table
    assert_has log ' hint fetch '
}

@test "a bad value is refused" {
    assert_refused 'lookahead.*sideways' --lookahead sideways
    HITHER_LOOKAHEAD=sideways assert_refused 'HITHER_LOOKAHEAD.*sideways'
}
