#!/usr/bin/env bats
# Archives past the 4 GiB that a plain zip can hold.

load ../../support/helpers
load ../../support/output

@test "a file over 4 GiB, and those behind it, round-trip through pack and stage --tree" {
    use_share rtt_us=200,stream_mbs=2000,link_mbs=4000
    tree make 1 "$ARRIVED" --huge
    noise 100 "$ARRIVED/"$'later cafe\xcc\x81'
    "$HITHER" pack "$TO" 3>&-
    unzip -tq "$ARRIVED.zip"
    "$PYTHON" -IS "$TESTS/cli/pack/check_zip.py" "$ARRIVED.zip" "$ARRIVED"
    tree same "$ARRIVED" "$("$HITHER" stage --tree "$TO.zip" 3>&-)" --times=seconds --read-only
    hither cache clear --trees
}
