#!/usr/bin/env bats
# One short boot of a kernel with an NFS server and two clients. semantics.long.bats has the long ones.

load ../../support/helpers
load nfs

@test "the promises hold on the kernel's NFSv4.2 client" {
    on_nfs 4.2 system/nfs/inside/client.bats
}
