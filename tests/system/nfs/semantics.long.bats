#!/usr/bin/env bats
# The suites about semantics, on the kernel's NFS client and with a second one as the other node.
# traps/storage.bats is left out, as it is about the quirks and faults that slowfs plays.

load ../../support/helpers
load nfs

SUITES=(system/nfs/inside/{client,differential,other_node,other_node_sqlite,write_back}.bats
    semantics/traps/{calls,changes,databases,life,programs,writers}.bats)

@test "NFSv3" {
    on_nfs 3 "${SUITES[@]}"
}

@test "NFSv4.2" {
    on_nfs 4.2 "${SUITES[@]}"
}
