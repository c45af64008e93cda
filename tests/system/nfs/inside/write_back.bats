#!/usr/bin/env bats
# --write-back on the kernel's NFS client.

load ../../../support/helpers
load ../../netfs/nodes
load ../../netfs/write_back

@test "real tools give the results of a plain run" {
    use_real_dir nfs
    check_tools
}

@test "a second client sees the files in order" {
    use_real_dir nfs
    check_order
}

@test "jobs on two clients write into one tree" {
    use_real_dir nfs
    check_many_jobs "$ARRIVED"
}

@test "recover gives what a killed job had closed" {
    use_real_dir nfs
    check_kill
}
