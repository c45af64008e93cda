# shellcheck shell=bash
# A job queries a database without pause, while a writer outside commits to it in bursts. Between
# them it comes to rest and is cached. Every sum must be one that existed, and recent enough.
# KIND is as for `use_storage`.

ledger() {
    "$PYTHON" -IS ledger.py "$@"
}

# make_ledger KIND JOURNAL_MODE
make_ledger() {
    use_storage "$1"
    ledger create "$BACKING/db" "$2"
    chown -R nobody "$BACKING"
    wait_until_at_rest
}

# commit_burst DATABASE [SECONDS]: with a --recheck above 0, a commit counts from when the storage
# shows it in the file's times.
commit_burst() {
    if times_lag && [[ ${2:-0} != 0 ]]; then
        ledger add "$1" 5 >/dev/null
        await_times_of_writes
        ledger stamp "$1" >>commits
    else
        ledger add "$1" 5 >>commits
    fi
    await_reads 25
}

await_reads() {
    await has_reads $(($(wc -l <reads) + $1))
}

has_reads() {
    (($(wc -l <reads) >= $1))
}

# check_journal KIND keep|reopen SECONDS
check_journal() {
    make_ledger "$1" delete
    start_job --recheck "$3" -- "$PYTHON" -IS ledger.py watch "$MNT/db" "$2"
    keep_answers reads
    for _ in 1 2; do
        await is_cached db
        await_reads 20
        commit_burst "$BACKING/db" "$3"
    done
    end_job
    ledger audit commits reads "$3"
    assert_share_cached 1
}

# A WAL's commits leave the database itself at rest, so no copy may be used, for however short.
check_live_wal() {
    make_ledger "$1" wal
    start_job --recheck 1h -- bash -ec "$(declare -f ledger); cat '$MNT/db' >/dev/null
                                        read -r; ledger watch '$MNT/db' keep"
    keep_answers reads
    await is_cached db
    send go
    await_reads 20
    commit_burst "$MNT/db"
    commit_burst "$MNT/db"
    end_job
    ledger audit commits reads 0
}

# check_borrowed KIND JOURNAL_MODE keep|reopen: the job queries so fast that it borrows its locks,
# and the cache has room for only a part. A WAL is written on the job's own node.
check_borrowed() {
    local database round
    make_ledger "$1" "$2"
    database=$([[ $2 == wal ]] && echo "$MNT" || echo "$BACKING")/db
    start_job --cache-size 200K --debug-log log -- "$PYTHON" -IS ledger.py watch "$MNT/db" "$3" 100
    keep_answers reads
    for round in 1 2; do
        await has_new_loans "$(grep -sc ' lock cache ' log || true)"
        "${AS_USER[@]}" "$PYTHON" -IS ledger.py add "$database" $((3 * round)) >>commits
        await_reads 200
    done
    end_job
    ledger audit commits reads 0
    assert_has log ' proxy start '
}

has_new_loans() {
    (($(grep -sc ' lock cache ' log || true) + 0 > ${1:-0} + 20))
}

# One connection, and default settings. Each query comes through a pipe, after a commit.
check_notified() {
    make_ledger "$1" delete
    start_job -- sqlite3 "$MNT/db"
    local value
    for value in 1 2; do
        await queried_and_cached
        assert "$(query)" = "$((value - 1))|$((value - 1))"
        ledger add "$BACKING/db" 1 >/dev/null
        await_times_of_writes
        assert "$(query)" = "$value|$value"
    done
    end_job
    assert_share_cached 1
}

query() {
    ask 'pragma shrink_memory; select min(value), max(value) from ledger;'
}

queried_and_cached() {
    query >/dev/null && is_cached db
}

check_wal_in_turns() {
    make_ledger "$1" wal
    start_shell
    await read_and_cached
    local value query="select min(value), max(value) from ledger"
    for value in 3 6 9; do
        ledger add "$BACKING/db" 3 >/dev/null
        await_times_of_writes
        assert "$(ask "sqlite3 $MNT/db '$query'")" = "$value|$value"
    done
    end_job
}

# shellcheck disable=SC2120 # the tests pass the options
start_shell() {
    start_job "$@" -- bash -ec 'while read -r command; do eval "$command"; done'
}

read_and_cached() {
    ask "cksum $MNT/db" >/dev/null && is_cached db
}
