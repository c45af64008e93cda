#!/usr/bin/env bats
# --write-back on real MooseFS and CephFS.

load ../../support/helpers
load nodes
load write_back

@test "MooseFS: real tools give the results of a plain run" {
    use_real_dir moosefs
    check_tools
}

@test "MooseFS: a second client sees the files in order" {
    use_real_dir moosefs
    check_order
}

@test "MooseFS: jobs on two clients write into one tree" {
    use_real_dir moosefs
    check_many_jobs "$ARRIVED"
}

@test "MooseFS: recover gives what a killed job had closed" {
    use_real_dir moosefs
    check_kill
}

@test "CephFS: real tools give the results of a plain run" {
    use_real_dir cephfs
    check_tools
}

@test "CephFS: a second client sees the files in order" {
    use_real_dir cephfs
    check_order
}

@test "CephFS: jobs on two clients write into one tree" {
    use_real_dir cephfs
    check_many_jobs "$ARRIVED"
}

@test "CephFS: recover gives what a killed job had closed" {
    use_real_dir cephfs
    check_kill
}
