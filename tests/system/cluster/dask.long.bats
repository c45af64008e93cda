#!/usr/bin/env bats
# A real Dask worker, started from a set-up line as Parsl and Fractal start theirs.

load ../../support/helpers

make_data() {
    noise $((256 * KIB)) tiles/{000..199}
}

# requests_with SETUP_LINE: leaves the digest in $OUT.
requests_with() {
    remount_storage
    unshare --net bash -ec "ip link set lo up; $1"'
        exec "$PYTHON" "$SCRIPTS/dask_tiles.py" "$MNT/tiles"' >"$OUT" 2>"$ERR" 3>&- || return
    echo $(($(counter open) + $(counter read)))
}

@test "a Dask worker under hither env asks the storage for far less" {
    require root
    mount_storage
    local plain served digest
    plain=$(requests_with :)
    digest=$(<"$OUT")
    assert -n "$digest"
    served=$(requests_with 'eval "$("$HITHER" env)"')
    echo "# opens and reads: $plain plainly, $served under hither" >&3
    assert "$(<"$OUT")" = "$digest"
    assert $((served * 2)) -lt "$plain"
}
