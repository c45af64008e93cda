#!/usr/bin/env bats
# The ranks of an MPI job talk through shared memory, which their scouts must leave alone.

load ../../support/helpers
load lookahead

make_data() {
    noise $((8 * MIB)) stacks/{0..19}.mrcs
}

@test "the ranks get the sums that they get without hither, and their reads are foreseen" {
    require mpirun
    local mode mpirun=(mpirun --allow-run-as-root --oversubscribe --mca btl 'self,vader'
        --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 -n 3 "$PYTHON" "$LOOKAHEAD/ranks.py")
    "${mpirun[@]}" "$BACKING/stacks" >expected 3>&-
    for mode in on eager; do
        mount_storage rtt_us=5000
        rm -rf log "$HITHER_STATE"
        job --lookahead "$mode" --cache-size 64K --debug-log log -- "${mpirun[@]}" "$MNT/stacks"
        diff expected "$OUT"
        assert_has "$ERR" 'foresaw [1-9][0-9]+% .* scouts'
        unmount_storage
    done
}
