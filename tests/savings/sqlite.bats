#!/usr/bin/env bats
# SQLite, opened the default way, runs on a copy without a lock round trip for each query.

load ../support/helpers

make_data() {
    command -v sqlite3 >/dev/null || return 0 # the tests say what is missing
    sqlite3 samples.db 'create table samples (id integer primary key, body blob);
        with recursive n(i) as (select 1 union all select i + 1 from n where i < 3000)
        insert into samples select i, randomblob(2000) from n'
    cp samples.db written.db
    cp samples.db logged.db
    sqlite3 logged.db 'pragma journal_mode = wal' >/dev/null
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

requests() {
    echo $(($(counter lookup) + $(counter open) + $(counter read) + $(counter lock) +
        $(counter write) + $(counter change)))
}

# assert_share_of_requests PERCENT DATABASE COUNT [HOW]: against a plain run's, for each query.
# That run is shorter, since all its queries cost the same.
assert_share_of_requests() {
    require sqlite3
    mount_storage rtt_us=0
    query "$MNT/$2" $(($3 / 10)) "${@:4}" >/dev/null
    local plain=$(($(requests) * 10))
    unmount_storage
    mount_storage
    job -- "$PYTHON" "$SCRIPTS/query.py" "$MNT/$2" "${@:3}"
    assert "$(requests)" -le $((plain * $1 / 100))
    assert -z "$(find "$BACKING" -name "$2-*")"
    assert "$(<"$OUT")" = "$(query "$BACKING/$2" "${@:3}")"
}

@test "a database in WAL mode is served, and its locks are borrowed" {
    assert_share_of_requests 15 logged.db 3000
}

@test "so it is from forked workers" {
    assert_share_of_requests 15 logged.db 3000 workers
}

@test "so it is with a new connection for each row" {
    assert_share_of_requests 15 logged.db 1000 reconnect
}

@test "a database is served if SQLite is asked to map it" {
    assert_share_of_requests 15 samples.db 3000 map
}

@test "of a database that is larger than the cache, the part that fits is served" {
    HITHER_CACHE_SIZE=4M assert_share_of_requests 25 samples.db 3000
    assert_has "$ERR" ' [3-9][0-9]% of it from the cache'
}

@test "a job that prints after each query makes few more requests than a plain run" {
    HITHER_CACHE_SIZE=1M assert_share_of_requests 110 samples.db 300 print
}
