#!/usr/bin/env bats
# --frozen DIR: cached files below it are not checked, in this run or later ones.

load ../../support/helpers

FILES=120
# What a run may ask for however many files it uses: the directories, and a sample of 16 files.
FEW=60
STAMP=$BUILD_DIR/tests/semantics/traps/stamp_static

make_data() {
    local name
    noise 3000 many/{1..120}.bin
    noise "$MIB" many/large twins/large
    for name in changed removed entry alive other plain write rename remove dir hard static \
        killed output inherited mode links outside switch/{1,2} twins damage limit made; do
        noise 3000 "$name"/{a,b,sub/c}
    done
    noise 3000 renumbered/{a,b,c}
    touch -r twins/a twins/b
    ln hard/a hard-link
    ln -s sub/c links/inner
    ln -s sub links/dir
    ln -s ../outside/a links/outer
    ! "$PYTHON" -c 'import lmdb' 2>/dev/null || "$PYTHON" -c 'import lmdb
with lmdb.open("lmdb").begin(write=True) as writing:
    writing.put(b"large", open("twins/large", "rb").read())'
    command -v sqlite3 >/dev/null || return 0 # the tests say what is missing
    mkdir journal wal
    sqlite3 journal/samples.db 'create table samples (id integer primary key, body blob);
        with recursive n(i) as (select 1 union all select i + 1 from n where i < 500)
        insert into samples select i, randomblob(2000) from n'
    cp journal/samples.db wal/
    sqlite3 wal/samples.db 'pragma journal_mode = wal' >/dev/null
}

# freeze DIR [MOUNT OPTIONS]: stages it, and leaves a client that has cached nothing.
freeze() {
    export DIR=$MNT/$1
    mount_storage "${2-}"
    "$HITHER" stage -q --frozen "$DIR" "$DIR"
    remount_storage
}

# show FILE...: as cat, but without copy_file_range, which hither tries on an original once a run.
show() {
    head -qc 9M "$@"
}
export -f show

assert_few_requests() {
    assert $(($(counter lookup) + $(counter open) + $(counter read))) -le "$FEW"
}

# read_shuffled DIR: a new command stats and reads all small files of `many` by way of DIR.
read_shuffled() {
    seq -f '%g.bin' "$FILES" | shuf >order
    job -q "${@:2}" -- "$PYTHON" -ISc 'import os, sys
for name in open(sys.argv[2]).read().split():
    path = sys.argv[1] + "/" + name
    with open(path, "rb") as file:
        assert os.access(path, os.R_OK) and os.path.samestat(os.stat(path), os.fstat(file.fileno()))
        sys.stdout.buffer.write(file.read())' "$1" "$WORK/order" "$RANDOM"
    (cd "$BACKING/${DIR##*/}" && xargs cat) <order | cmp - "$OUT"
    assert ! -s "$ERR"
}

# assert_later_run_sees NAME...: as they are now, with no word of a mismatch.
assert_later_run_sees() {
    job -q --frozen "$DIR" -- head -qc 9M "${@/#/$DIR/}"
    assert_same_bytes "$OUT" "${@/#/$BACKING/${DIR##*/}/}"
    assert ! -s "$ERR"
}

assert_mismatch() {
    assert "$(wc -l <"$ERR")" -eq 1
    assert_has "$ERR" "^hither: $1 has changed in spite of --frozen"
}

@test "staged files need no request each, on a cold client and in any order" {
    freeze many
    read_shuffled "$DIR" --frozen "$DIR"
    assert_few_requests
}

@test "files that a run has read need no request each, be they small or large" {
    export DIR=$MNT/many
    mount_storage
    job_script --frozen "$DIR" 'show "$DIR"/* >/dev/null; await has_copies '$((FILES + 1))
    remount_storage
    read_shuffled "$DIR" --frozen "$DIR"
    assert_few_requests
    remount_storage
    job_script --frozen "$DIR" 'show "$DIR/large"'
    assert_same_bytes "$OUT" "$BACKING/many/large"
    assert_counter open -eq 0
}

@test "a job that gets input from outside before each open makes no more requests" {
    freeze many
    seq -f "$DIR/%g.bin" "$FILES" | HITHER_FROZEN=$DIR job_script 'while read -r name; do
        show "$name"; done'
    assert_same_bytes "$OUT" "$BACKING"/many/{1..120}.bin
    assert_few_requests
}

@test "attributes are those of the mount as it is now" {
    local format='%d %i %f %h %u %g %s %b %o %y %z'
    freeze many
    unmount_storage
    MNT=$WORK/usurper mount_storage # it takes the device number
    mount_storage
    job --frozen "$DIR" -- stat -c "$format" "$DIR"/{1.bin,large}
    MNT=$WORK/usurper unmount_storage
    stat -c "$format" "$DIR"/{1.bin,large} | diff - "$OUT"
}

@test "DIR may be spelled through a link, or relatively" {
    freeze many
    ln -s "$MNT" link
    read_shuffled link/many --frozen ./link//many/
    assert_few_requests
    remount_storage
    read_shuffled "$DIR" --frozen link/many
    assert_few_requests
    remount_storage
    read_shuffled home/../mnt/many --frozen home/../mnt/many
    assert_few_requests
}

@test "a spelling that only the job uses is learnt" {
    freeze many
    ln -s "$MNT" link
    job_script --frozen "$DIR" 'show link/many/large >/dev/null
        is_spared() { local before=$(counter open); show "link/many/$((++n)).bin" >/dev/null
                      counter_is open -eq "$before"; }
        n=0; await is_spared; before=$(counter open)
        show link/many/*.bin >/dev/null; assert_counter open -le $((before + 2 * n))'
}

@test "a link that leads to DIR is followed anew each time" {
    freeze switch/1
    ln -s "$DIR" current
    start_script --frozen current 'show current/a; pause; show current/a'
    await_pause
    ln -sfn "$MNT/switch/2" current
    resume
    finish_job 0
    assert_same_bytes "$OUT" "$BACKING"/switch/{1,2}/a
}

@test "links within DIR are covered, and one that leads out is not" {
    freeze links
    job_script --frozen "$DIR" 'show "$DIR"/{inner,dir/c}'
    assert_same_bytes "$OUT" "$BACKING"/links/sub/{c,c}
    assert_counter open -eq 0
    job --frozen "$DIR" -- stat -c %F "$DIR/inner"
    assert "$(<"$OUT")" = "symbolic link"
    overwrite outside/a
    assert_later_run_sees outer
}

@test "SQLite's transactions take no request" {
    require sqlite3
    freeze journal
    job --frozen "$DIR" -- "$PYTHON" "$SCRIPTS/query.py" "$DIR/samples.db" 500
    assert "$(<"$OUT")" = "$("$PYTHON" "$SCRIPTS/query.py" "$BACKING/journal/samples.db" 500)"
    assert_counter lock -eq 0
    assert_few_requests
}

@test "a database in WAL mode is read from its copy, and shows the job's own commit" {
    require sqlite3
    freeze wal
    job --frozen "$DIR" -- "$PYTHON" "$SCRIPTS/query.py" "$DIR/samples.db" 100
    assert_served_from_cache
    job --frozen "$DIR" -- sqlite3 "$DIR/samples.db" 'delete from samples where id > 7'
    job -q --frozen "$DIR" -- sqlite3 "$DIR/samples.db" 'select count(*) from samples'
    assert "$(cat "$OUT" "$ERR")" = 7
}

@test "LMDB with its lock file is read from its copy" {
    [[ -d $BACKING/lmdb ]] || require "the Python module lmdb"
    freeze lmdb
    job --frozen "$DIR" -- "$PYTHON" -c 'import lmdb, sys
database = lmdb.open(sys.argv[1], readonly=True)
with database.begin() as reading:
    sys.stdout.buffer.write(reading.get(b"large"))' "$DIR"
    assert_same_bytes "$OUT" "$BACKING/twins/large"
    assert_served_from_cache
}

@test "a run without --frozen checks as ever, even beside one with it" {
    freeze plain
    start_script --frozen "$DIR" 'show "$DIR/a"; pause'
    await_pause
    overwrite plain/a
    "$HITHER" run -q -- head -qc 9M "$DIR/a" | cmp - "$BACKING/plain/a"
    resume
    finish_job 0
}

@test "a changed file in the sample is named once, and drops its tree alone" {
    freeze many
    "$HITHER" stage -q --frozen "$MNT/changed" "$MNT/changed"
    overwrite changed/sub/c
    job -q --frozen "$DIR" --frozen "$MNT/changed" -- head -qc 9M "$MNT/changed/sub/c"
    assert_same_bytes "$OUT" "$BACKING/changed/sub/c"
    assert_mismatch "$MNT/changed/sub/c"
    overwrite changed/a
    DIR=$MNT/changed assert_later_run_sees a
    remount_storage
    read_shuffled "$DIR" --frozen "$DIR"
    assert_few_requests
}

@test "staging again mends a change that the sample may miss" {
    freeze many
    overwrite many/7.bin
    wait_until_at_rest
    "$HITHER" stage -q --frozen "$DIR" "$DIR"
    assert_later_run_sees 7.bin
}

@test "a removed file is a mismatch" {
    freeze removed
    rm "$BACKING/removed/sub/c"
    job -q --frozen "$DIR" -- test ! -e "$DIR/sub/c"
    assert_mismatch "$DIR/sub/c"
}

@test "a change of DIR itself is a mismatch" {
    freeze entry
    touch "$BACKING/entry/new"
    job -q --frozen "$DIR" -- true
    assert_mismatch "$DIR"
}

@test "the sample is checked while another run keeps the shared index alive" {
    freeze alive
    start_script --frozen "$DIR" 'show "$DIR/a" >/dev/null; pause; show "$DIR/a"'
    await_pause
    overwrite alive/a
    OUT=second.out ERR=second.err job -q --frozen "$DIR" -- head -qc 9M "$DIR/a"
    ERR=second.err assert_mismatch "$DIR/a"
    resume
    finish_job 0
    assert_same_bytes second.out "$BACKING/alive/a"
    assert_same_bytes "$OUT" "$BACKING/alive/a"
}

@test "a sample that hangs does not keep the job from running" {
    freeze other
    hang_requests lookup '/other/*'
    job -q --frozen "$DIR" -- echo ran
    assert "$(<"$OUT")" = ran
    assert_has "$ERR" "$DIR is not taken as frozen .* does not answer"
}

@test "the job's own write shows at once and in later runs" {
    freeze write
    cp "$BACKING/write/a" before
    job_script --frozen "$DIR" 'cd "$DIR"; show a; echo more >>a; show a; echo new >b; echo >added'
    assert_same_bytes "$OUT" before before <(echo more)
    assert_later_run_sees a b added
}

@test "the job's own renames show, and leave the other files frozen" {
    freeze rename
    cp "$BACKING/rename/b" before
    job_script --frozen "$DIR" 'cd "$DIR"; show a >/dev/null; mv b a; test ! -e b; show a'
    assert_same_bytes "$OUT" before
    assert_later_run_sees a
    remount_storage
    job_script --frozen "$DIR" 'test ! -e "$DIR/b"; show "$DIR/sub/c"'
    assert_counter open -eq 0
}

@test "the job's own removals show" {
    freeze remove
    job_script --frozen "$DIR" 'cd "$DIR"; show a; rm a sub/c; test ! -e a; test ! -e sub/c'
    job_script -q --frozen "$DIR" 'test ! -e "$DIR/a"; test ! -e "$DIR/sub/c"'
    assert ! -s "$ERR"
}

@test "the job's own rename of a directory shows" {
    freeze dir
    job_script --frozen "$DIR" 'cd "$DIR"; show sub/c; mv sub moved; test ! -e sub/c'
    job_script --frozen "$DIR" 'test ! -e "$DIR/sub/c"'
    assert_lacks "$ERR" frozen
    assert_later_run_sees moved/c
}

@test "a directory or link that the job makes in DIR is no mismatch" {
    freeze made
    job_script --frozen "$DIR" 'mkdir "$DIR/new/"'
    assert_later_run_sees a
    job_script --frozen "$DIR" 'cd "$DIR"; ln -s a link'
    assert_later_run_sees link
}

@test "the job's change of a mode shows" {
    freeze mode
    job_script --frozen "$DIR" 'chmod 640 "$DIR/a"; assert "$(stat -c %a "$DIR/a")" = 640'
    job -q --frozen "$DIR" -- stat -c %a "$DIR/a"
    assert "$(cat "$OUT" "$ERR")" = 640
}

@test "the job's write through a hard link outside DIR shows" {
    freeze hard
    job_script --frozen "$DIR" 'echo more >>"$MNT/hard-link"'
    remount_storage # FUSE keeps attributes for each name
    assert_later_run_sees a
}

@test "the job's write through a descriptor that it inherits shows" {
    freeze inherited
    job_script --frozen "$DIR" 'echo more >&20' 20>>"$DIR/a"
    assert_later_run_sees a
}

@test "the job's write under a limit on file sizes shows" {
    freeze limit
    job_script --frozen "$DIR" 'ulimit -f 1; echo new >"$DIR/a"; show "$DIR/a"'
    assert "$(<"$OUT")" = new
    assert_later_run_sees a
}

@test "the write of a static child shows" {
    require "$STAMP"
    freeze static
    job_script --frozen "$DIR" 'cd "$DIR"; show a b >/dev/null; '"$STAMP a new; $STAMP b new"'; show a'
    assert_same_bytes "$OUT" "$BACKING/static/a"
    assert_later_run_sees b
}

@test "what the job delivers through --output shows" {
    freeze output
    job --frozen "$DIR" --output "$DIR/sub" --output-copy-in -- bash -c 'echo new >"$HITHER_OUTPUT/c"'
    assert_later_run_sees sub/c
    assert "$(<"$OUT")" = new
}

@test "children that fail or are killed leave the tree frozen" {
    freeze killed
    job_exits 143 --frozen "$DIR" -- bash -c 'no-such-program; yes | head -1
        "$PYTHON" -ISc "import subprocess; subprocess.run([\"false\"])"; kill $$'
    assert_later_run_sees a b
    assert_counter open -eq 0
}

@test "without a true ctime, copies outlast their run with --frozen alone" {
    freeze twins subtype=unheard-of,no_ctime
    assert_later_run_sees a large
    assert_counter read_bytes -eq 0
    start_script --frozen "$DIR" 'show "$DIR/a"; pause'
    await_pause
    cp -p "$BACKING"/twins/{b,a}
    "$HITHER" run -q -- head -qc 9M "$DIR/a" | cmp - "$BACKING/twins/b"
    resume
    finish_job 0
}

@test "without a true ctime, staging again fetches nothing" {
    freeze many no_ctime
    "$HITHER" stage -q --frozen "$DIR" "$DIR"
    assert_counter read_bytes -eq 0
}

@test "where inode numbers do not last, no two files share one, and own writes still show" {
    freeze renumbered no_ctime
    mv "$BACKING"/renumbered{,.old}
    cp -a "$BACKING"/renumbered{.old,}
    ln "$BACKING"/{renumbered.old/a,heir} # it has the number that was recorded for a
    assert_later_run_sees a b c
    assert_counter read_bytes -eq 0
    job_script --frozen "$DIR" 'test ! "$DIR/a" -ef "$MNT/heir"
        "$PYTHON" -ISc "import mmap, sys
with open(sys.argv[1], \"rb\") as reader:
    view = mmap.mmap(reader.fileno(), 0, prot=mmap.PROT_READ)
    with open(sys.argv[1], \"r+b\") as writer:
        writer.write(b\"new\")
    assert reader.read(3) == view[:3] == b\"new\"" "$DIR/a"'
    assert_later_run_sees a b
}

@test "damaged records and lost copies cost only checks" {
    local table
    freeze damage
    table=$(echo "$HITHER_CACHE"/hither-v1/copies-*/*.table)
    noise 400 junk
    dd if=junk of="$table" bs=1 seek=$(($(stat -c %s "$table") - 400)) conv=notrunc status=none
    noise 16 "${table%.table}.stamp"
    assert_later_run_sees a b sub/c
    copies | xargs rm -f
    overwrite damage/a
    assert_later_run_sees a b sub/c
}

@test "--skip holds for files that were frozen without it" {
    freeze other
    job_script --frozen "$DIR" --skip a 'show "$DIR/a"'
    assert_counter open -eq 1
}

@test "hither env takes it too" {
    freeze many
    bash -ec 'eval "$("$HITHER" env --frozen "$DIR")"; show "$DIR"/*.bin; show "$DIR"/*.bin' \
        >"$OUT" 3>&- 4>&-
    assert_same_bytes "$OUT" "$BACKING"/many/*.bin "$BACKING"/many/*.bin
    assert_counter open -eq 0
}

@test "a DIR that is missing or no directory is refused, but a config file may name a missing one" {
    touch file
    assert_refused "--frozen 'nowhere': No such file" --frozen nowhere
    assert_refused "--frozen 'file': not a folder" --frozen file
    freeze many
    mkdir -p "$XDG_CONFIG_HOME/hither"
    printf 'frozen = %s\n' /nowhere "$DIR" >"$XDG_CONFIG_HOME/hither/config.ini"
    read_shuffled "$DIR"
    assert_few_requests
}

@test "the summary names --frozen and the data's directory when checks take long, and only then" {
    export DIR=$MNT/many
    mount_storage
    "$HITHER" stage -q --frozen "$DIR" "$DIR"
    unmount_storage
    mount_storage rtt_us=50000
    job --recheck 0 -- head -qc 1 "$DIR"/{1..4}.bin{,,,,,,,,,,,}
    assert_has "$ERR" "--frozen $DIR "
    job --recheck 0 --frozen "$DIR" -- head -qc 1 "$DIR"/{1..4}.bin{,,,,,,,,,,,}
    assert_lacks "$ERR" frozen
}
