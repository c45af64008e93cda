#!/usr/bin/env bats
# A cache that hither 0.1.0 filled has its copies in one flat directory, and another kind of index.

load ../support/helpers
load faults

make_data() {
    noise "$MIB" a/data
}

# Makes the cache as 0.1.0 would have left it on this boot, but with the wrong bytes in its copy.
# The copy also lies where this version would look, so that only the index keeps it from use.
make_old_cache() {
    mount_storage
    fill a/data
    local copy index=$HITHER_CACHE/hither-v1/index
    copy=$(copies)
    OLD_COPIES=${copy%/*/*}
    touch -r "$copy" times
    chmod u+w "$copy"
    head -c "$MIB" /dev/urandom 1<>"$copy"
    touch -r times "$copy"
    chmod u-w "$copy"
    ln "$copy" "$OLD_COPIES/"
    tail -c +9 "$index" >old-index
    cat old-index >"$index"
    assert "$(head -c 36 "$index")" = "$(</proc/sys/kernel/random/boot_id)"
    noise "$KIB" "$HITHER_CACHE/output-v1/unknown/file"
    cp -a "$HITHER_CACHE/output-v1" waiting
}

assert_starts_afresh() {
    job -- "$VERIFY" "$ALL_WAYS" a/data
    fill a/data
    assert ! -e "$OLD_COPIES"
    assert "$(count_copies)" -eq 1
    diff -r waiting "$HITHER_CACHE/output-v1"
}

@test "its copies are dropped, their room is given back, and waiting output stays" {
    make_old_cache
    assert_starts_afresh
}

@test "while one of its runs lives the cache is left to it, and jobs read the storage" {
    make_old_cache
    "$PYTHON" -IS - "$HITHER_CACHE/hither-v1/index" "$HITHER" run -- "$VERIFY" "$ALL_WAYS" a/data \
        2>"$ERR" <<'END'
import fcntl, subprocess, sys
with open(sys.argv[1], "r+b") as index:
    fcntl.lockf(index, fcntl.LOCK_EX, 1, 1)  # as the run in the first slot does
    subprocess.run(sys.argv[2:], check=True)
END
    assert_has "$ERR" 'of another version is using it'
    assert -d "$OLD_COPIES"
    cmp old-index "$HITHER_CACHE/hither-v1/index"
    assert_starts_afresh
}
