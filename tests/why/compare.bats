#!/usr/bin/env bats
# Two records, and a folder of them.

load ../support/helpers
load ../support/cgroup
load why
load ../support/quiet

make_data() {
    noise 2000 small/{000..399}
}

library_folder() {
    dirname "$(compgen -G "/usr/lib/*/$1/lib*.so.3" | head -n 1)"
}

@test "reference BLAS against OpenBLAS: library-changed" {
    [[ -e /etc/debian_version ]] || skip "needs Debian's choice of BLAS"
    local job=("$PYTHON" "$BATS_TEST_DIRNAME/plants.py" multiply)
    LD_LIBRARY_PATH=$(library_folder openblas-pthread) record good "${job[@]}"
    LD_LIBRARY_PATH=$(library_folder blas):$(library_folder lapack) record bad "${job[@]}"
    show good bad
    assert_cause library-changed
    assert_report '.findings[0].evidence | test("^BLAS was .*openblas.*, and is now .*/(blas|lapack)/")'
    assert_report '.findings[0].command | test("^LD_LIBRARY_PATH=.*/openblas-pthread ")'
}

@test "a variable: setting-changed, whichever record comes first" {
    record good "${PLANT[@]}" allocate
    record bad env PYTHONTRACEMALLOC=5 "${PLANT[@]}" allocate
    show good bad
    assert_cause setting-changed
    assert_report '.findings[0].evidence == "PYTHONTRACEMALLOC was not set, and is now 5."'
    show bad good
    assert_cause setting-changed
    assert_report '.verdict | startswith("The first run")'
}

@test "a limit: setting-changed" {
    require root
    record good "${PLANT[@]}" compute 0.3
    with_cpu_quota 25 record bad "${PLANT[@]}" compute 0.3
    show good bad
    assert_cause setting-changed
    assert_report '.findings[0].evidence | test("quota is now 0.25")'
}

@test "a node with other load: slow-node" {
    record good taskset -c "$(first_cpu)" "${PLANT[@]}" compute 0.6
    start taskset -c "$(first_cpu)" "${PLANT[@]}" compute 30
    record bad taskset -c "$(first_cpu)" "${PLANT[@]}" compute 0.6
    show good bad
    assert_cause slow-node
}

@test "slow-storage, and more-work on the same storage" {
    mount_storage rtt_us=2000
    record good "${PLANT[@]}" opens "$MNT/small" 0 40
    record more "${PLANT[@]}" opens "$MNT/small" 40 200
    unmount_storage
    mount_storage rtt_us=10000
    record bad "${PLANT[@]}" opens "$MNT/small" 0 40
    show good bad
    assert_cause slow-storage "$MNT/small"
    show good more
    assert_cause more-work
}

@test "more computing: more-work, though a variable differs too" {
    record good "${PLANT[@]}" compute 0.3
    OMP_NUM_THREADS=4 record bad "${PLANT[@]}" compute 1
    show good bad
    assert_cause more-work
}

@test "a run under hither run against a plain one does not blame the storage's administrator" {
    mount_storage rtt_us=6000
    job -- "${PLANT[@]}" opens "$MNT/small" 0 80
    job --record good -- "${PLANT[@]}" opens "$MNT/small" 0 80
    remount_storage
    record bad "${PLANT[@]}" opens "$MNT/small" 0 80
    show good bad
    assert_report '.verdict | test("without hither run")'
}

@test "a run does not differ from itself" {
    record good sleep 0.2
    show good good
    assert_report '.findings == [] and (.verdict | test("about as long"))'
}

@test "a folder shows its straggler, and passes over what is no record" {
    mount_storage rtt_us=4000
    for first in 0 20 40; do record records/ "${PLANT[@]}" opens "$MNT/small" "$first" 20; done
    record records/long "${PLANT[@]}" opens "$MNT/small" 100 120
    echo log >records/slurm-1.out
    for _ in 1 2 3 4 5; do why_exits 1 --record records/ -- false; done
    head -c 300 records/long >records/cut
    show records
    assert_cause more-work
    assert_report '.runs.count == 4 and [.stragglers[].file] == ["records/long"]'
    assert_report '.interference | test("did not slow")'
    assert_report 'any(.notes[]; test("^5 of the jobs failed"))'
    assert_report 'any(.notes[]; test("^1 of the files .*records/cut: .*cut off"))'
}

@test "and whether its jobs slow each other down" {
    local slots
    for slots in 2 64; do
        mount_storage "slots=$slots,rtt_us=8000"
        ten_at_once "$slots"
        remount_storage
        record "$slots/" "${PLANT[@]}" opens "$MNT/small" 0 40
        unmount_storage
    done
    show 2
    assert_cause storage-saturated "$MNT/small"
    assert_report '.interference | startswith("The jobs slow each other down")'
    show 64
    assert_cause slow-opens
    assert_report '.interference | test("did not slow")'
}
