#!/usr/bin/env bats
# A job that does one thing over and over, or computes in a slow library, is told so from one run.
# The same work done sensibly is not.

load ../../support/helpers
load ../../support/samples
load why

make_data() {
    noise 100 many/{0000..1499}
    seq 600000 | gzip >numbers.gz
    mkdir out package{00..19}
}

@test "a directory that is listed at every open: repeated-listing" {
    mount_storage
    watch "${PLANT[@]}" relist "$MNT/many" 60
    assert_seen list many
    assert_record 'any(.busy_files[]; .path == env.MNT + "/many" and .is_dir and .opens == 61)'
    show_sample relisting
    assert_cause repeated-listing /shared/many
    assert_report '.findings[0].evidence == "It listed /shared/many 61 times."'
    assert_report '.findings[0] | (.advice | test("keep the list")) and (.command | startswith("hither run"))'
}

@test "the same in a job that is already running, where only the samples can count" {
    mount_storage
    start "${PLANT[@]}" forever relist "$MNT/many" 60
    await counter_is list -gt 20
    attach 1s
    assert_seen list many
    show_sample relisting-attached
    assert_cause repeated-listing /shared/many
    assert_report '.findings[0].evidence | test("at least")'
}

@test "a long LD_LIBRARY_PATH: library-search" {
    mount_storage
    watch env "LD_LIBRARY_PATH=$(search_path)" sh -c 'for _ in 1 2 3; do sqlite3 -version; done'
    assert_record 'any(.searches[]; .name == "LD_LIBRARY_PATH" and .length == 20)'
    show_sample library-path
    assert_cause library-search /shared
    assert_report '.findings[0].evidence | test("20 folders of LD_LIBRARY_PATH")'
}

@test "a long PYTHONPATH: library-search, but not for data that lies in one of its directories" {
    mount_storage rtt_us=8000
    PYTHONPATH=$(search_path) watch "$PYTHON" -c 'import argparse, json, logging'
    assert_record 'any(.searches[]; .name == "PYTHONPATH" and .length == 20)'
    show_sample python-path
    assert_cause library-search /shared
    assert_report '.findings[0].evidence | test("folders of PYTHONPATH")'
    remount_storage
    PYTHONPATH=$(search_path):$MNT/many watch "${PLANT[@]}" opens "$MNT/many" 0 100
    show_sample data-in-python-path
    assert_cause slow-opens /shared/many
}

@test "a file that is unpacked anew for each piece: repeated-reads, though the time goes to computing" {
    cp "$BACKING/numbers.gz" .
    watch "${PLANT[@]}" unpack "$WORK/numbers.gz" 50
    assert_record 'any(.busy_files[]; .path == env.WORK + "/numbers.gz" and .opens >= 49 and
        .read_bytes >= 49 * .size and .computing > 0)'
    show_sample unpacking
    assert_cause repeated-reads
    assert_report '.findings[0].evidence | test("numbers.gz (49|50) times.*went to computing")'
    assert_report '.parts.computing > .elapsed_seconds / 2 and .predicted_seconds == null'
}

@test "a file that is read anew for each epoch of real work is no fault" {
    cp "$BACKING/numbers.gz" .
    watch "${PLANT[@]}" epochs "$WORK/numbers.gz" 30 0.08
    show_sample epochs
    assert_healthy
    watch "${PLANT[@]}" epochs "$WORK/numbers.gz" 20 0.03
    show_sample quick-epochs
    assert_healthy
}

@test "a file that is appended to piece by piece: small-writes" {
    mount_storage rtt_us=4000
    watch "${PLANT[@]}" pieces "$MNT/out/anew" wb
    assert_record '.groups.made | .count == 1 and .opens == 80'
    show_sample pieces
    assert_cause small-writes /shared/out
    assert_report '.findings | length == 1 and (.[0].evidence | test("one file 80 times"))'
    assert_report '.findings[0].command | startswith("hither run --write-back /shared/out -- ")'
}

@test "--write-back is not the command for a file that is only appended to, which it cannot defer" {
    mount_storage rtt_us=4000
    watch "${PLANT[@]}" pieces "$MNT/out/appended" ab
    assert_record '.groups | .updated.count == 1 and .made == null'
    show_sample appends
    assert_cause small-writes /shared/out
    assert_report '.findings[0] | (.advice | test("--write-back.*anew")) and (.command | test("run") | not)'
}

@test "nor for a job that only makes files in one directory, which it could not make faster" {
    mount_storage rtt_us=4000
    watch "${PLANT[@]}" flat "$MNT/out"
    assert_record '.groups.made.count > 0 and .work.made_dirs == 0'
    show_sample one-directory
    assert_cause small-writes /shared/out
    assert_report '.findings[0] | (.advice | test("several folders")) and (.command | test("run") | not)'
}

# multiply_with SAMPLE COUNT VARIABLE...: BLAS is in the record, with its time if the kernel shows that.
multiply_with() {
    watch env OPENBLAS_NUM_THREADS=1 "${@:3}" "$PYTHON" "$BATS_TEST_DIRNAME/plants.py" multiply "$2"
    assert_record 'any(.libraries[]; .path | test("blas"))'
    ! is_recording || assert_record 'any(.libraries[]; .seconds > 0.2)'
    show_sample "$1"
}

@test "time in the reference BLAS: slow-numerics, or a note where the kernel shows no profile" {
    [[ -e /etc/debian_version ]] || skip "needs Debian's choice of BLAS"
    multiply_with reference-blas 3 "LD_LIBRARY_PATH=$(library_dir blas):$(library_dir lapack)"
    assert_cause slow-numerics
    assert_report '.findings[0].evidence | test("% of its computing was in /usr/lib/.*/blas/libblas")'
    jq -c '.cpu.unprofiled = true | .libraries[] |= {path, size}' record.json >unprofiled.json
    show unprofiled.json
    assert_healthy
    assert_report '.notes[0] | test("reference.*libblas.*perf_event_paranoid")'
}

@test "a tuned BLAS is healthy, and its kernel for old CPUs is slow-numerics" {
    [[ -e /etc/debian_version && $(uname -m) == x86_64 ]] || skip "needs Debian's OpenBLAS for x86-64"
    multiply_with tuned-blas 30
    assert_healthy
    multiply_with generic-kernel 10 OPENBLAS_CORETYPE=Prescott
    assert_cause slow-numerics
    assert_report '.findings[0].evidence | test("openblas.*AVX2.*Prescott")'
    assert_report '.findings[0].command | test("Prescott. OPENBLAS_CORETYPE=Haswell /usr/bin/python3 ")'
}
