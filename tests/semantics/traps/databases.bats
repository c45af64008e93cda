#!/usr/bin/env bats
# Databases that look at rest, and are not.

load ../../support/helpers
load traps

# Where a program is missing, the tests say so.
make_data() {
    local accounts='create table accounts (version, note);
        with recursive n(i) as (select 1 union all select i + 1 from n where i < 40)
        insert into accounts select 0, randomblob(2000) from n'
    sqlite3 journaled.db "$accounts" || true
    sqlite3 logged.db "$accounts" 'pragma journal_mode = wal' >/dev/null || true
    sqlite3 truncate.db 'pragma journal_mode = truncate' "$accounts" >/dev/null || true
    sqlite3 persist.db 'pragma journal_mode = persist' "$accounts" >/dev/null || true
    "$PYTHON" - <<'PYTHON' || true
import lmdb
with lmdb.open("lmdb").begin(write=True) as transaction:
    transaction.put(b"version", b"0")
PYTHON
    make_twin_dirs
}

check_sqlite() {
    require sqlite3
    check_python database_scenarios "$1"
}

@test "an LMDB reader sees each commit of a live writer" {
    require_python lmdb
    check_python database_scenarios live_lmdb
}

@test "an SQLite reader in WAL mode sees each commit, across checkpoints" {
    check_sqlite write_ahead_log
}

@test "rows that an SQLite writer has spilled and not committed are never seen" {
    check_sqlite paused_writer
    assert "$(uniq "$OUT")" = "database is locked"
}

@test "a read lock from before the copy was whole is released on the storage" {
    check_sqlite lock_from_before_the_copy
}

@test "a transaction that begins on the copy and then writes takes real locks" {
    check_sqlite reader_turns_writer
}

@test "a reader on the copy sees each commit of its own run" {
    check_sqlite writer_in_the_run
}

@test "a transaction on the copy keeps its version to the end, and keeps no writer out" {
    require sqlite3
    HITHER_RECHECK=0 check_alone "$BATS_TEST_NUMBER/served" database_scenarios transaction_on_the_copy
}

@test "an idle journal keeps no transaction off the copy, and a hot one does" {
    check_sqlite idle_journals
}

@test "a reader that asks for a map takes no locks, and sees each commit" {
    check_sqlite mapped_database
}

@test "a frozen LMDB that is opened the default way is served, and shows the job's own commits" {
    require_python lmdb
    HITHER_FROZEN=$MNT check_python database_scenarios own_lmdb_commit
}
