# shellcheck shell=bash
# What other nodes see of jobs with --write-back. These also run on real file systems.

check_order() {
    "$PYTHON" "$PIPELINE" watch "$ARRIVED" one 40 3>&- &
    local watcher=$!
    job -- "$PYTHON" "$PIPELINE" write "$TO" one 40 0.05
    wait "$watcher"
    assert_written_back 300
    assert_no_temporary_names
}

# Each job has a cache of its own, as on different nodes. OTHER is the directory by a second client.
check_many_jobs() {
    local name jobs=() views=("$TO" "$1")
    for name in 0 1 2 3; do
        "$HITHER" run --cache "$WORK/cache.$name" --write-back "${views[name % 2]}" -- \
            "$PYTHON" "$PIPELINE" write "${views[name % 2]}" "job$name" 12 0.1 2>"$WORK/err.$name" 3>&- &
        jobs+=($!)
    done
    for name in 0 1 2 3; do
        wait "${jobs[name]}" || fail "$(cat "$WORK/err.$name")"
        ERR=$WORK/err.$name assert_written_back 60
        await "$PYTHON" "$PIPELINE" check "$ARRIVED" "job$name" 12
    done
    await has_no_temporary_names
}

has_no_temporary_names() {
    [[ -z $(find "$ARRIVED" -name '.hither-*') ]]
}

check_tools() {
    local script
    script=$(<"$TESTS/semantics/write_back/tools.sh")
    mkdir "$TO.plain"
    (cd "$TO.plain" && bash -eo pipefail -c "$script") >"$WORK/expected" 3>&-
    write_back "$script"
    diff "$WORK/expected" "$OUT"
    assert_written_back 100
    diff <(describe_tree "$TO.plain") <(describe_tree "$TO")
}

describe_tree() {
    cd "$1" || return
    find . -mindepth 1 -name .git -prune -o -printf '%P %M %u %g %l\n' | sort
    find . -name .git -prune -o -type f -exec cksum {} + | sort -k 3
    find unpacked copied -printf '%p %Ts\n' | sort
}
