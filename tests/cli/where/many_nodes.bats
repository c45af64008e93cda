#!/usr/bin/env bats
# `hither where` and `submit --dry-run` on a made-up cluster of a thousand nodes.

load ../../support/helpers

make_data() {
    "$PYTHON" "$SCRIPTS/large_cluster.py" . "$BACKING" 1000
    echo '{"node": "cut short", "held": [[' >state/nodes-v1/damaged
    mkfifo state/nodes-v1/pipe
    mkdir state/nodes-v1/dir
}

@test "where counts every node's share, and skips what is no manifest" {
    "$HITHER" where --state "$BACKING/state" --json "$BACKING/data" >"$OUT"
    assert_json "$OUT" '[.nodes[] | select(.cached_bytes > 0)] | length == 1000,
        (.[:3] | map(.name)) == ["node0499", "node0999", "node0498"],
        (.[] | .cached_bytes == ((.name[4:] | tonumber) % 500 + 1) * 1000)'
}

@test "submit prefers the best tenth, and reads the time before a long list of nodes" {
    PATH=$BACKING/bin:$PATH "$HITHER" submit --state "$BACKING/state" --dry-run \
        --data "$BACKING/data" -- -x 'node[0990-0999]' true >"$OUT"
    assert_has "$OUT" '^# preferring node\[0450-0499,0950-0989\], with 100% '
    assert_has "$OUT" "'--exclude=node\\[0000-0449,0500-0949,0990-0999\\],node\\[0990-0999\\]'"
}
