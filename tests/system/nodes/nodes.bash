# shellcheck shell=bash
# Running `hither nodes` on the test cluster.

# shellcheck disable=SC2034 # the tests use it
WAYS=(--partition=main '--hosts=n[1-3]')

make_data() {
    noise $((32 * MIB)) data/large
    chmod -R a+rX .
}

# nodes ARGUMENT...: leaves the JSON in report.json. Load can make any node look like an outlier,
# but whoever is flagged must have been measured three times.
nodes() {
    login_exits 0 hither nodes --json --time 0.4s "$@" || return
    cp "$OUT" report.json
    assert_report 'all(.nodes[]; .flagged == (.findings != []) and (.repeats == 2 or (.flagged | not)))
        and (.exclude != null) == any(.nodes[]; .flagged)'
}

# tapped FILE ARGUMENT...: the same over ssh, and FILE gets the nodes' answers.
tapped() {
    rm -rf tap
    install -d -o nobody tap
    install -m 755 "$BATS_TEST_DIRNAME/tap-ssh" tap/ssh
    CLUSTER_PATH=$WORK/tap nodes "${@:2}" || return
    (cd tap && jq -nRf "$BATS_TEST_DIRNAME/answers.jq" -- *.asked *.answered) >"$1"
}

# replay FILE ARGUMENT...: `hither nodes` gets those answers, and prints to $OUT.
replay() {
    rm -rf replay
    mkdir replay
    ln -s "$BATS_TEST_DIRNAME/replay-ssh" replay/ssh
    ANSWERS=$WORK/$1 PATH=$WORK/replay:$PATH "$HITHER" nodes "${@:2}" >"$OUT" 2>"$ERR" 3>&-
}

# judge_sample NAME ARGUMENT...: report.json gets the verdict on the sample of answers.json.
judge_sample() {
    use_sample "$1" answers.json
    replay answers.json --json "${@:2}"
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
