#!/usr/bin/env bats
# The few lines at the end of a run.

load ../../support/helpers

make_data() {
    noise 4000000 {a,b,c}/data
    noise 100 many/{1..30}
    noise 100 "it's set/files/"{1..10}
    mkdir "it's set/links" db
    ln -s ../files/{1..10} "it's set/links"
    "$PYTHON" -c '
import sqlite3
for mode in "wal", "delete":
    db = sqlite3.connect(f"db/{mode}")
    db.executescript(f"pragma journal_mode={mode}; create table t(i); insert into t values (1)")
    db.close()
sqlite3.connect("db/large").executescript("create table t(i); insert into t values (randomblob(2e6))")'
    seq 200000 >lines
    cp "$(type -P cat)" cat
}

assert_summary_shape() {
    assert "$(wc -l <"$ERR")" -ge 2
    assert "$(wc -l <"$ERR")" -le 5
    assert "$(grep -cv '^hither: ' "$ERR")" -eq 0
}

share_from_cache() {
    sed -En 's/.* ([0-9]+)% of it from the cache.*/\1/p' "$ERR"
}

# The figure that follows WORDS in the summary, in bytes or in microseconds.
figure_after() {
    sed -En "s/.*$1 ([0-9.]+ [A-Za-z]+).*/\1/p" "$ERR" | awk '
        BEGIN { split("B 1 kB 1e3 KB 1e3 MB 1e6 GB 1e9 ms 1e3 s 1e6", units)
                for (i = 1; i in units; i += 2) unit[units[i]] = units[i + 1] }
        { printf "%d\n", $1 * unit[$2] }'
}

# assert_near FIGURE TRUTH: to within the rounding to two digits.
assert_near() {
    assert "$1" -ge $(($2 * 95 / 100))
    assert "$1" -le $(($2 * 105 / 100))
}

# assert_waited REQUESTS: at least for that many round trips of 20 ms, less the rounding.
assert_waited() {
    assert "$1" -ge 10
    assert "$(figure_after 'waited at least')" -ge $(($1 * 19000))
}

@test "it says how much was read, and how long the job waited" {
    mount_storage
    job -- "$PROGRAMS/read_by" read "$MNT"/{a,b,c}/data
    assert_same_bytes "$OUT" "$BACKING"/{a,b,c}/data
    assert_summary_shape
    assert_has "$ERR" 'read 12(\.0)? MB from 3 files'
    assert_has "$ERR" 'waited at least [0-9.]+ m?s for storage'
    assert_lacks "$ERR" "without hither's library|too small"
}

@test "with a warm cache, nearly all came from it" {
    mount_storage
    warm {a,b,c}/data
    remount_storage
    job -- "$PROGRAMS/read_by" read "$MNT"/{a,b,c}/data
    assert_summary_shape
    assert_served_from_cache
    assert "$(share_from_cache)" -ge 95
}

@test "it claims nothing for a cache that could hold nothing" {
    mount_storage
    job --cache-reserve 900TB -- "$PROGRAMS/read_by" read "$MNT/a/data"
    assert_summary_shape
    assert_has "$ERR" 'read 4(\.0+)? MB from 1 file'
    assert_lacks "$ERR" ' [1-9][0-9]*% of it from the cache'
}

@test "reads of children count, even if they leave through _exit" {
    mount_storage
    job -- "$PROGRAMS/read_by" forked_child "$MNT"/{a,b}/data
    assert_has "$ERR" 'read 8(\.0+)? MB from 2 files'
}

@test "it says when nothing was remote" {
    require local-disk
    job -- cat "$BACKING/a/data"
    assert_summary_shape
    assert_has <(head -n 1 "$ERR") 'nothing that the job read was on remote storage'
}

@test "it says when the job was a static program, which still reads right" {
    require "$PROGRAMS/cat_static"
    mount_storage
    job -- "$PROGRAMS/cat_static" "$MNT/a/data"
    assert_same_bytes "$OUT" "$BACKING/a/data"
    assert_summary_shape
    assert_has "$ERR" "1 process ran without hither's library \(cat_static\)"
}

@test "it counts static children" {
    require "$PROGRAMS/cat_static"
    mount_storage
    job_script 'for name in a b; do "$PROGRAMS/cat_static" "$MNT/$name/data"; done; true'
    assert_same_bytes "$OUT" "$BACKING"/{a,b}/data
    assert_has "$ERR" "2 processes ran without hither's library"
}

@test "it says when the environment was scrubbed" {
    mount_storage
    job -- env -i "$(command -v cat)" "$MNT/a/data"
    assert_same_bytes "$OUT" "$BACKING/a/data"
    assert_has "$ERR" "1 process ran without hither's library"
}

@test "the size that it suggests for a cache that was too small is enough" {
    mount_storage
    job_script --cache-size 6MB --debug-log log '
        finds_it_full() { cat "$MNT"/{a,b,c}/data | wc -c && grep -q " storage cache-full " log; }
        await finds_it_full'
    assert_summary_shape
    local size
    size=$(sed -En 's/.*too small; about --cache-size ([^ ]+) would have held it all.*/\1/p' "$ERR")
    assert -n "$size"

    job_script --cache-size "$size" 'cat "$MNT"/{a,b,c,a,b,c}/data; await has_copies 3'
    assert_lacks "$ERR" 'too small'
}

@test "it comes after the job's own output, and after a failure too" {
    mount_storage
    job_exits 3 -- sh -c 'cat "$MNT/a/data"; echo last words >&2; exit 3'
    assert "$(head -n 1 "$ERR")" = 'last words'
    assert_has "$ERR" '^hither: read '
}

@test "-q silences it" {
    mount_storage
    job -q -- cat "$MNT/a/data"
    assert_same_bytes "$OUT" "$BACKING/a/data"
    assert ! -s "$ERR"
}

@test "what it fetched is what the storage sent, and stands beside the share from the cache" {
    mount_storage
    job_script '"$PROGRAMS/read_by" mmap_shared "$MNT"/{a,b}/data'
    assert_has "$ERR" '% of it from the cache after fetching'
    assert_near "$(figure_after fetching)" "$(counter read_bytes)"
}

@test "a seek to the end of a stream is no read" {
    mount_storage
    job -- "$PYTHON" -Sc '
import ctypes, sys
libc = ctypes.CDLL(None)
libc.fopen.restype = ctypes.c_void_p
for _ in range(50):
    stream = ctypes.c_void_p(libc.fopen(sys.argv[1].encode(), b"r"))
    libc.fseek(stream, ctypes.c_long(0), 2)
    libc.fclose(stream)' "$MNT/a/data"
    assert "$(figure_after ': read')" -le $((50 * 8192))
}

@test "a stream counts once, however it is read, and whether or not it is cached" {
    mount_storage
    local way
    for way in getline fopen; do
        job --skip '*' -- "$PROGRAMS/read_by" "$way" "$MNT/lines"
        assert_near "$(figure_after ': read')" "$(wc -c <"$BACKING/lines")"
    done
    warm lines
    for way in getline fopen; do
        job -- "$PROGRAMS/read_by" "$way" "$MNT/lines"
        assert_near "$(figure_after ': read')" "$(wc -c <"$BACKING/lines")"
    done
}

@test "maps are not taken for bytes that were read" {
    mount_storage
    job -- "$PYTHON" -Sc '
import mmap, sys
with open(sys.argv[1], "rb", buffering=0) as file:
    file.read(1000)
    for _ in range(50):
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ).close()' "$MNT/a/data"
    assert "$(figure_after ': read')" -eq 1000
    assert_has "$ERR" 'of 50 memory maps'
}

@test "waits for missing names count, and are named with what would help" {
    mount_storage rtt_us=20000,subtype=unheard-of # so that no listing is cached
    job_script 'for name in {1..20}; do [[ ! -e $MNT/no$name ]]; done'
    assert_waited "$(counter lookup)"
    assert_has "$ERR" "was for lookups of names that do not exist.*above all $MNT/no[0-9]+; shorten"
}

@test "waits for listings count" {
    mount_storage rtt_us=20000,subtype=unheard-of
    job -- "$PYTHON" -Sc 'import os, sys; [os.listdir(sys.argv[1]) for _ in range(20)]' "$MNT/many"
    assert_waited "$(counter list)"
    assert_has "$ERR" "was for listings of folders.*above all $MNT/many"
}

@test "waits for lines count, and the reason for them is named" {
    mount_storage rtt_us=20000
    job --skip '*' -- "$PROGRAMS/read_by" getline "$MNT"/many/{1..30}
    assert_waited $(($(counter open) + $(counter read)))
    assert_has "$ERR" "was for files that --skip leaves alone.*above all $MNT/many/"
}

@test "it names no reason whose cost is trifling" {
    mount_storage
    job -- "$PYTHON" -Sc '
import sys, time
began = time.monotonic()
open(sys.argv[1], "rb").read()
time.sleep(12 * (time.monotonic() - began))' "$MNT/many/1"
    assert_has "$ERR" '^hither: read'
    assert_lacks "$ERR" 'longest wait'
}

@test "it states no wait for a map whose page faults it cannot see" {
    mount_storage
    job -- "$PYTHON" -Sc '
import mmap, sys
with open(sys.argv[1], "r+b") as file:
    mmap.mmap(file.fileno(), 0).read()' "$MNT/a/data"
    assert_counter read_bytes -ge 4000000
    assert_has "$ERR" "wait for storage is unknown.*mapped for writing.*$MNT/a/data"
    assert_lacks "$ERR" 'waited at least'
}

@test "it says that a program from the storage is not in its figures" {
    mount_storage
    warm a/data
    remount_storage
    job -- "$MNT/cat" "$MNT/a/data"
    assert_counter read_bytes -gt 0
    assert_has "$ERR" "cannot see the reads of programs and libraries.*$MNT/cat"
}

@test "a job that only looks at names is told how many it was spared" {
    mount_storage
    job_script --recheck never --debug-log log '
        is_answered() { [[ -f $MNT/a/data ]] && grep -q " stat cache " log; }
        await is_answered'
    assert_has "$ERR" "answered $(grep -c ' stat cache ' log) lookups? from the cache"
    assert_lacks "$ERR" 'nothing to speed up'
}

@test "a job that only writes is pointed to --write-back" {
    mount_storage
    job_script 'echo result >"$MNT/result"'
    rm "$BACKING/result"
    assert_has "$ERR" "$MNT/result.*--write-back"
    assert_lacks "$ERR" 'nothing to speed up|--path'
}

@test "files that are too new to be counted still get a number" {
    mount_storage
    job_script 'echo new >"$BACKING/new"; cat "$MNT/new"'
    rm "$BACKING/new"
    assert_has "$ERR" 'read 4 B from (at least )?1 file on'
}

# look_at FOLDER [OPTION...]: a job whose cost is in the first lookup of each of ten files.
look_at() {
    rm -f log
    DIR=$MNT/$1 job_script "${@:2}" --recheck never --debug-log log '
        for name in {1..10}; do [[ -f $DIR/$name ]]; done
        is_answered() { [[ -f $DIR/10 ]] && grep -q " stat cache " log; }
        await is_answered'
    assert_has "$ERR" 'was for the first open or lookup'
}

@test "the --frozen that it advises can be pasted, covers links, and is not advised again" {
    mount_storage rtt_us=100000
    look_at "it's set/links"
    local dir
    eval "dir=$(sed -En 's/.*; --frozen (.*) spares that.*/\1/p' "$ERR")"
    assert "$dir" = "$MNT/it's set"
    remount_storage
    look_at "it's set/links" --frozen "$dir"
    assert_lacks "$ERR" 'frozen'
}

@test "a database whose locks cannot be borrowed gets advice on SQLite, and its wait is given" {
    mount_storage rtt_us=10000
    job --debug-log log -- "$PYTHON" -Sc '
import sqlite3, sys
for mode, queries in ("delete", 1), ("wal", 30):
    db = sqlite3.connect(f"{sys.argv[1]}/{mode}")
    for _ in range(queries):
        print(len(db.execute("select * from t").fetchall()), flush=True)' "$MNT/db"
    assert_has "$ERR" 'was for SQLite databases .*whose locks had to be taken.*immutable=1'
    assert_has "$ERR" 'still waited at least [0-9.]+ m?s'
    assert_has log " open storage database-open [.0-9]+ $MNT/db/delete\$"
    assert_lacks log ' (locked|call-flags) '
}

@test "the locks on a database that has no copy are not blamed on its mode" {
    mount_storage
    job --cache-size 1M --debug-log log -- "$PYTHON" -Sc '
import sqlite3, sys
sqlite3.connect(sys.argv[1]).execute("select count(*) from t").fetchall()' "$MNT/db/large"
    assert_has log " lock storage [-a-z]+ [.0-9]+ $MNT/db/large\$"
    assert_lacks log ' lock storage live-database '
}

@test "waits for extended attributes count" {
    mount_storage rtt_us=20000
    job -- "$PYTHON" -Sc '
import contextlib, os, sys
for number in range(20):
    with contextlib.suppress(OSError):
        os.getxattr(sys.argv[1], "user.none", follow_symlinks=number % 2)' "$MNT/lines"
    assert_waited 20
    assert_has "$ERR" "was for extended attributes.*above all $MNT/lines"
}
