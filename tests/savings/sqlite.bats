#!/usr/bin/env bats
# SQLite, opened the default way, runs on a copy without a lock round trip for each query.

load ../support/helpers

make_data() {
    command -v sqlite3 >/dev/null || return 0 # the tests say what is missing
    sqlite3 samples.db 'create table samples (id integer primary key, body blob);
        with recursive n(i) as (select 1 union all select i + 1 from n where i < 3000)
        insert into samples select i, randomblob(2000) from n'
    cp samples.db written.db
}

query() {
    "$PYTHON" "$SCRIPTS/query.py" "$@"
}
export -f query

warm_database() {
    require sqlite3
    mount_storage
    job -- bash -ec 'query "$MNT/$1" 100; await is_cached "$1"' warm "$1"
    remount_storage
}

@test "without hither, every query takes locks on the storage" {
    require sqlite3
    mount_storage
    assert "$(query "$MNT/samples.db" 50)" = "$(query "$BACKING/samples.db" 50)"
    assert_counter lock -ge 100
}

@test "from an empty cache, one connection soon stops taking them" {
    require sqlite3
    mount_storage
    job -- "$PYTHON" "$SCRIPTS/query.py" "$MNT/samples.db" 3000
    assert "$(<"$OUT")" = "$(query "$BACKING/samples.db" 3000)"
    assert_counter lock -lt 1500
    assert_cached samples.db
}

@test "from a warm cache, there are few locks and few reads" {
    warm_database samples.db
    job -- "$PYTHON" "$SCRIPTS/query.py" "$MNT/samples.db" 3000
    assert "$(<"$OUT")" = "$(query "$BACKING/samples.db" 3000)"
    assert_counter lock -lt 300
    assert_counter read_bytes -lt $((2 * MIB))
}

@test "the sqlite3 shell is served as well" {
    warm_database samples.db
    printf 'select hex(body) from samples where id = %d;\n' {1..3000..3} >queries
    job -- sqlite3 "$MNT/samples.db" <queries
    assert_same_bytes "$OUT" <(sqlite3 "$BACKING/samples.db" <queries)
    assert_counter lock -lt 300
}

@test "a write after cached reads reaches the storage, and is read back" {
    warm_database written.db
    {
        printf 'select length(body) from samples where id = %d;\n' {1..200}
        echo "update samples set body = 'changed' where id = 7;"
        echo 'select body from samples where id = 7;'
    } >queries
    job -- sqlite3 -bail "$MNT/written.db" <queries
    assert "$(tail -n 1 "$OUT")" = changed
    assert "$(sqlite3 "$BACKING/written.db" 'select body from samples where id = 7')" = changed
    assert "$(sqlite3 "$BACKING/written.db" 'pragma integrity_check')" = ok
}

@test "a database that another node has only just written is cached once it has come to rest" {
    require sqlite3
    mount_storage
    cp "$BACKING/samples.db" "$BACKING/young.db"
    sqlite3 "$BACKING/young.db" 'insert into samples values (3001, randomblob(10))'
    job_script 'ask() { echo "select count(*) from samples;" >&7; is_cached young.db; }
                exec 7> >(sqlite3 "$MNT/young.db")
                await ask
                exec 7>&-
                wait $!'
    assert "$(uniq "$OUT")" = 3001
}
