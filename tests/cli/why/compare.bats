#!/usr/bin/env bats
# Two records, and a directory of them.

load ../../support/helpers
load ../../support/cgroup
load ../../support/samples
load why

GOOD=runs/good.json BAD=runs/bad.json

make_data() {
    noise 2000 small/{000..399}
}

# compare_samples NAME: the report on the samples of $GOOD and $BAD.
compare_samples() {
    show "$GOOD" "$BAD"
    use_sample "$1" runs
    show "$GOOD" "$BAD"
}

@test "reference BLAS against OpenBLAS: library-changed" {
    [[ -e /etc/debian_version ]] || skip "needs Debian's choice of BLAS"
    mkdir runs
    local job=("$PYTHON" "$BATS_TEST_DIRNAME/plants.py" multiply)
    LD_LIBRARY_PATH=$(library_dir openblas-pthread) record "$GOOD" "${job[@]}"
    LD_LIBRARY_PATH=$(library_dir blas):$(library_dir lapack) record "$BAD" "${job[@]}"
    assert_json "$BAD" 'any(.libraries[]; .size > 0 and (.path | test("/blas/libblas")))'
    compare_samples two-blas
    assert_cause library-changed
    assert_report '.findings[0].evidence | test("^BLAS was .*openblas.*, and is now .*/(blas|lapack)/")'
    assert_report '.findings[0].command | test("^LD_LIBRARY_PATH=.*/openblas-pthread ")'
}

@test "a variable: setting-changed, whichever record comes first" {
    mkdir runs
    record "$GOOD" "${PLANT[@]}" allocate
    record "$BAD" env PYTHONTRACEMALLOC=5 "${PLANT[@]}" allocate
    assert_json "$BAD" 'any(.settings[]; .name == "PYTHONTRACEMALLOC" and .value == "5")'
    compare_samples a-variable
    assert_cause setting-changed
    assert_report '.findings[0].evidence == "PYTHONTRACEMALLOC was not set, and is now 5."'
    show "$BAD" "$GOOD"
    assert_cause setting-changed
    assert_report '.verdict | startswith("The first run")'
}

@test "a limit: setting-changed" {
    require root
    mkdir runs
    record "$GOOD" "${PLANT[@]}" compute 0.3
    with_cpu_quota 25 record "$BAD" "${PLANT[@]}" compute 0.3
    assert_json "$BAD" '.cpu.quota == 0.25'
    compare_samples a-limit
    assert_cause setting-changed
    assert_report '.findings[0].evidence | test("quota is now 0.25")'
}

@test "a node with other load: slow-node" {
    mkdir runs
    record "$GOOD" taskset -c "$(first_cpu)" "${PLANT[@]}" compute 0.6
    start taskset -c "$(first_cpu)" "${PLANT[@]}" forever compute 1
    record "$BAD" taskset -c "$(first_cpu)" "${PLANT[@]}" compute 0.6
    assert_json "$BAD" '.seconds.cpu_wait > 0'
    compare_samples a-loaded-node
    assert_cause slow-node
}

@test "slow-storage, and more-work on the same storage" {
    mkdir runs
    mount_storage rtt_us=2000
    record "$GOOD" "${PLANT[@]}" opens "$MNT/small" 0 40
    record runs/more.json "${PLANT[@]}" opens "$MNT/small" 40 200
    unmount_storage
    mount_storage rtt_us=10000
    record "$BAD" "${PLANT[@]}" opens "$MNT/small" 0 40
    assert_timed open 200 runs/more.json
    assert_seen open small "$BAD"
    compare_samples slower-storage
    assert_cause slow-storage /shared/small
    show "$GOOD" runs/more.json
    assert_cause more-work
}

@test "more computing: more-work, though a variable differs too" {
    mkdir runs
    record "$GOOD" "${PLANT[@]}" compute 0.3
    OMP_NUM_THREADS=4 record "$BAD" "${PLANT[@]}" compute 1
    compare_samples more-computing
    assert_cause more-work
}

@test "a run under hither run against a plain one does not blame the storage's administrator" {
    mkdir runs
    mount_storage rtt_us=6000
    job -- "${PLANT[@]}" opens "$MNT/small" 0 80
    job --record "$GOOD" -- "${PLANT[@]}" opens "$MNT/small" 0 80
    remount_storage
    record "$BAD" "${PLANT[@]}" opens "$MNT/small" 0 80
    assert_json "$GOOD" '.sped_up'
    assert_json "$BAD" '.sped_up == false'
    compare_samples with-and-without
    assert_report '.verdict | test("without hither run")'
}

@test "a run does not differ from itself" {
    record good sleep 0.2
    show good good
    assert_report '.findings == [] and (.verdict | test("about as long"))'
}

@test "a directory shows its straggler, and passes over what is no record" {
    mount_storage rtt_us=4000
    for first in 0 20 40; do record records/ "${PLANT[@]}" opens "$MNT/small" "$first" 20; done
    show records
    assert_report '.runs.count == 3'
    local number=0 file
    for file in records/*; do mv "$file" "records/$((number++)).json"; done
    record records/long.json "${PLANT[@]}" opens "$MNT/small" 100 120
    use_sample a-straggler records

    echo log >records/slurm-1.out
    for _ in 1 2 3 4 5; do why_exits 1 --record records/ -- false; done
    head -c 300 records/long.json >records/cut
    show records
    assert_cause more-work
    assert_report '.runs.count == 4 and [.stragglers[].file] == ["records/long.json"]'
    assert_report '.interference | test("did not slow")'
    assert_report 'any(.notes[]; test("^5 of the jobs failed"))'
    assert_report 'any(.notes[]; test("^1 of the files .*records/cut: .*cut off"))'
}

@test "a directory of records shows whether its jobs slow each other down" {
    local slots
    for slots in 2 64; do
        mount_storage "slots=$slots,rtt_us=8000"
        ten_at_once "$slots"
        remount_storage
        record "$slots/alone.json" "${PLANT[@]}" opens "$MNT/small" 0 40
        unmount_storage
        show "$slots"
        assert_report '.runs.count == 11 and .interference != null'
        use_sample "array-on-$slots-slots" "$slots"
    done
    show 2
    assert_cause storage-saturated /shared/small
    assert_report '.interference | startswith("The jobs slow each other down")'
    show 64
    assert_cause slow-opens
    assert_report '.interference | test("did not slow")'
}
