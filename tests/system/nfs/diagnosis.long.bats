#!/usr/bin/env bats
# One boot for what is measured there.

load ../../support/helpers
load nfs

@test "probe and why measure the server, on the kernel's NFSv4.2 client" {
    on_nfs 4.2 system/nfs/inside/diagnosis.bats
}
