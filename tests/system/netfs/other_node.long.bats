#!/usr/bin/env bats
# Another node changes cached files, on real MooseFS and CephFS.

load ../../support/helpers
load nodes
load changes

@test "MooseFS: a new run sees every change at once" {
    check_new_run moosefs
}

@test "MooseFS: with --recheck 0, the next look sees it" {
    check_recheck moosefs 0
}

@test "MooseFS: with --recheck 0.3, a look that much later sees it" {
    check_recheck moosefs 0.3
}

@test "MooseFS: by default, the next open sees it once the job has been notified" {
    check_default moosefs
}

@test "MooseFS: a change of the same size within the same second" {
    check_same_second moosefs
}

@test "CephFS: a new run sees every change at once" {
    check_new_run cephfs
}

@test "CephFS: with --recheck 0, the next look sees it" {
    check_recheck cephfs 0
}

@test "CephFS: with --recheck 0.3, a look that much later sees it" {
    check_recheck cephfs 0.3
}

@test "CephFS: by default, the next open sees it once the job has been notified" {
    check_default cephfs
}

@test "CephFS: a change of the same size within the same second" {
    check_same_second cephfs
}
