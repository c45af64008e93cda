#!/usr/bin/env bats
# SQLite's locks, while the helper holds them for the job.

load ../../support/helpers
load traps

make_data() {
    local accounts='create table accounts (version, note);
        with recursive n(i) as (select 1 union all select i + 1 from n where i < 400)
        insert into accounts select 0, randomblob(2000) from n'
    sqlite3 large.db "$accounts" || true # where it is missing, the tests say so
    sqlite3 logged.db "$accounts" 'pragma journal_mode = wal' >/dev/null || true
    make_twin_dirs
}

# check_database NAME SCENARIO: with the default rule for freshness.
check_database() {
    require sqlite3
    DATABASE=$1 HITHER_RECHECK='' check_python proxy_scenarios "$2"
}

too_large() {
    HITHER_CACHE_SIZE=600K check_database large.db "$1"
}

in_wal_mode() {
    check_database logged.db "$1"
}

reconnecting() {
    RECONNECT=yes in_wal_mode "$1"
}

@test "a writer that is told after the last query finds no lock (too large for the cache)" {
    too_large told_writer
}

@test "a writer that is told after the last query finds no lock (in WAL mode)" {
    in_wal_mode told_writer
}

@test "a writer that is told after the last query finds no lock (reconnecting)" {
    reconnecting told_writer
}

@test "so does one that is told by a released lock or a changed mode (too large for the cache)" {
    too_large told_without_a_write
}

@test "a borrowed transaction keeps writers out until it ends (too large for the cache)" {
    too_large open_transaction
}

@test "a borrowed transaction keeps writers out until it ends (reconnecting)" {
    reconnecting open_transaction
}

@test "readers follow writers that come unasked, and no read is torn nor update lost (too large for the cache)" {
    too_large untold_writers
}

@test "readers follow writers that come unasked, and no read is torn nor update lost (in WAL mode)" {
    in_wal_mode untold_writers
}

@test "readers follow writers that come unasked, and no read is torn nor update lost (reconnecting)" {
    reconnecting untold_writers
}

@test "a borrowed transaction may go on to write (too large for the cache)" {
    too_large reader_turns_writer
}

@test "a borrowed transaction may go on to write (reconnecting)" {
    reconnecting reader_turns_writer
}

@test "a borrowing connection may leave WAL mode (reconnecting)" {
    reconnecting leaves_wal_mode
}

@test "the job finds no side files after its last connection (reconnecting)" {
    reconnecting side_files_are_gone
}

@test "read-only connections leave their side files (reconnecting)" {
    reconnecting read_only_connections
}

@test "so do those that ask SQLite to keep them (reconnecting)" {
    reconnecting persistent_wal
}

@test "the last close brings a commit into the database's own file (in WAL mode)" {
    in_wal_mode last_close_checkpoints
}

@test "a new connection sees another node's commit (reconnecting)" {
    reconnecting other_node_in_turns
}

@test "a borrowed transaction outlives the helper (too large for the cache)" {
    too_large helper_is_lost
}

@test "a borrowed transaction outlives the helper (reconnecting)" {
    reconnecting helper_is_lost
}

@test "a stopped helper does not keep the job from writing (too large for the cache)" {
    too_large helper_is_stopped
}

@test "a killed reader's lock is released (too large for the cache)" {
    too_large borrower_is_killed
}
