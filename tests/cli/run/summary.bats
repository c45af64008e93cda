#!/usr/bin/env bats
# The few lines at the end of a run.

load ../../support/helpers

make_data() {
    noise 4000000 {a,b,c}/data
}

assert_summary_shape() {
    assert "$(wc -l <"$ERR")" -ge 2
    assert "$(wc -l <"$ERR")" -le 4
    assert "$(grep -cv '^hither: ' "$ERR")" -eq 0
}

share_from_cache() {
    sed -En 's/.* ([0-9]+)% of it from the cache.*/\1/p' "$ERR"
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
    job_script --cache-size 6MB 'cat "$MNT"/{a,b,c,a,b,c}/data; sleep 0.3'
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
