#!/usr/bin/env bats
# Disk quotas, which many kernels that run tests are built without. The guest's has them.

load ../../support/helpers
load nfs

@test "the cache keeps to a user's and a group's quota" {
    on_nfs 4.2 system/nfs/inside/quota.bats
}
