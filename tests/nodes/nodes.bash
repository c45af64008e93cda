# shellcheck shell=bash
# Running `hither nodes` on the test cluster.

# shellcheck disable=SC2034 # the tests use it
WAYS=(--partition=main '--hosts=n[1-3]')

make_data() {
    noise $((32 * MIB)) data/large
    chmod -R a+rX .
}

# nodes ARGUMENT...: leaves the JSON in report.json.
nodes() {
    login_exits 0 hither nodes --json --time 0.4s "$@"
    cp "$OUT" report.json
}

# assert_states 'ok busy ok'
assert_states() {
    assert_report "[.nodes[].state] | join(\" \") == \"$1\""
}

assert_nothing_left() {
    local node
    await has_no_jobs
    for node in n1 n2 n3; do await is_gone_from "$node" '^[^ ]*hither agent'; done
    assert -z "$(find "$BACKING" "$WORK" "$CLUSTER/nodes" -xdev -name '.hither-probe-*')"
}
