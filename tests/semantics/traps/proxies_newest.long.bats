#!/usr/bin/env bats
# Proxies with the newest SQLite, which takes its locks in ways that Debian's does not.

load ../../support/helpers
load traps

make_data() {
    command -v micromamba >/dev/null || return 0 # the tests say what is missing
    micromamba create -y -q -p "$FILE_DIR/env" -r "$FILE_DIR/mamba" -c conda-forge \
        --override-channels libsqlite
    sqlite3 logged.db 'create table accounts (version, note);
        with recursive n(i) as (select 1 union all select i + 1 from n where i < 400)
        insert into accounts select 0, randomblob(2000) from n' 'pragma journal_mode = wal' >/dev/null
    mkdir "$FILE_DIR/lib"
    ln -s "$FILE_DIR/env/lib/libsqlite3.so.0" "$FILE_DIR/lib"
    make_twin_dirs
}

in_wal_mode() {
    require micromamba
    LD_LIBRARY_PATH=$FILE_DIR/lib DATABASE=logged.db HITHER_RECHECK='' \
        check_python proxy_scenarios "$1"
}

reconnecting() {
    RECONNECT=yes in_wal_mode "$1"
}

@test "the last close brings a commit into the database's own file" {
    in_wal_mode last_close_checkpoints
}

@test "a borrowing connection may leave WAL mode" {
    in_wal_mode leaves_wal_mode
}

@test "so may one of a job that reconnects" {
    reconnecting leaves_wal_mode
}

@test "the job finds no side files after its last connection" {
    reconnecting side_files_are_gone
}

@test "connections that ask SQLite to keep their side files leave them" {
    reconnecting persistent_wal
}

@test "readers follow writers that come unasked, and no read is torn nor update lost" {
    reconnecting untold_writers
}
