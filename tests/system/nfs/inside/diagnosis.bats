#!/usr/bin/env bats
# What `probe` and `why` make of the kernel's NFS client.

load ../../../support/helpers
load ../../../support/command

make_data() {
    noise 2000 probed/{1..5}
}

# The guest's round trip is 2 ms.
@test "probe times opens and locks that reach the server, and not those under a delegation" {
    mount_storage
    local round
    for round in first second; do
        hither probe --json --time 6s "$MNT/probed"
        assert_report '.paths[0] | .open_ms > 1.5 and .lock_ms > 1.5' || fail "in the $round probe"
    done
}

@test "why keeps the mount's own counters" {
    mount_storage
    hither why --record record.json -- sh -c 'for n in $(seq 100); do [ ! -e "$0/no$n" ]; done' "$MNT"
    assert_json record.json '.nfs[0] | .mount == env.MNT and .all.requests > 0 and .all.resent == 0 and
        .small.server / .small.requests > 0.0015'
}
