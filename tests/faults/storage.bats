#!/usr/bin/env bats
# The storage fails or hangs. The job gets what it would have got, and only for what it asks for.

load ../support/helpers
load faults

make_data() {
    noise $((2 * MIB)) {bad,good}/data
    noise $((300 * KIB)) set/{10..29}.bin
}

# What each way of reading bad/data comes to: the complaint and the exit status.
export TRY_ALL='for way in ${ALL_WAYS//,/ }; do "$VERIFY" $way bad/data 2>&1; echo $?; done'

# assert_fails_alike KIND ERRNO MESSAGE
assert_fails_alike() {
    mount_storage
    fail_requests "$1" "$2" /bad/data
    bash -c "ulimit -c 0; $TRY_ALL" >plain 2>/dev/null
    assert_has plain "$3"
    job -- bash -c "ulimit -c 0; \"\$VERIFY\" mmap good/data; $TRY_ALL"
    diff plain "$OUT"
    assert_cache_was_used
    assert_not_cached bad/data

    clear_faults
    fill bad/data
}

@test "reads fail with EIO" {
    assert_fails_alike read EIO 'read failed: Input/output error'
}

@test "reads fail with ESTALE" {
    assert_fails_alike read ESTALE 'read failed: '
}

@test "opens fail with EIO" {
    assert_fails_alike open EIO 'open failed: Input/output error'
}

@test "lookups fail with ESTALE" {
    assert_fails_alike lookup ESTALE 'open failed: Stale file handle'
}

@test "a cached file that the storage can no longer open fails in a new run" {
    mount_storage
    fill bad/data
    fail_requests open EIO /bad/data
    job_exits 1 -- "$VERIFY" read bad/data
    assert_has "$ERR" 'open failed: Input/output error'
}

@test "an error that has passed is not remembered" {
    mount_storage
    fail_requests read EIO /bad/data
    job_script '! "$VERIFY" pread bad/data || exit
                clear_faults
                "$VERIFY" "$ALL_WAYS" bad/data
                cached() { "$VERIFY" mmap,read bad/data || exit; is_cached bad/data; }
                await cached'
}

# The job reads the first ten of a set in order, and stays until hither has tripped over the rest.
read_half_of_the_set() {
    job_script '"$VERIFY" read set/{10..19}.bin
                await counter_is faults -ge 1
                "$VERIFY" "$ALL_WAYS" good/data set/{10..19}.bin'
    assert_cache_was_used
    assert_lacks "$ERR" 'failed|died'
}

@test "guesses that fail harm no one" {
    mount_storage
    fail_requests read EIO '/set/2[0-3].bin'
    fail_requests open ESTALE '/set/2[4-6].bin'
    fail_requests lookup EIO '/set/2[7-9].bin'
    read_half_of_the_set
    assert_counter faults -le 100

    clear_faults
    fill set/{20..29}.bin
}

@test "guesses that hang keep neither the job nor hither from ending" {
    mount_storage
    hang_requests read '/set/2*'
    read_half_of_the_set

    clear_faults
    fill set/{20..29}.bin
}

@test "a guess that hangs does not hold the job's output open" {
    mount_storage
    hang_requests read '/set/2*'
    "$HITHER" run -- bash -ec '"$VERIFY" read set/{10..19}.bin; await counter_is faults -ge 1' \
        2>&1 3>&- | { cat >"$ERR" && touch closed; } 3>&- &
    await test -e closed
    assert_has "$ERR" '^hither: read'
}

@test "a hung read gives the right bytes once the storage is back" {
    mount_storage
    hang_requests read /bad/data
    start_script 'for way in ${ALL_WAYS//,/ }; do "$VERIFY" $way bad/data & readers+=($!); done
                  await counter_is faults -ge 1
                  "$VERIFY" "$ALL_WAYS" good/data
                  pause
                  for reader in "${readers[@]}"; do wait "$reader"; done'
    await_pause
    clear_faults
    resume
    finish_job 0
    fill bad/data
}

# The job hangs in a map that waits for the helper, which in turn hangs in the storage.
@test "Ctrl-C ends a job that waits for storage that hangs" {
    mount_storage
    hang_requests read /bad/data
    echo '(await counter_is faults -ge 1; echo hanging) & exec "$VERIFY" mmap bad/data' >stuck
    "$PYTHON" "$SUPPORT/terminal.py" 'line:"$HITHER" run -- bash stuck' expect:hanging \
        ctrl:C 'expect:prompt> ' 'line:echo status=$?' expect:status=130 3>&-
}
