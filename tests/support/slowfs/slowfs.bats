#!/usr/bin/env bats
# The other tests believe what slowfs says, so slowfs has tests too.

load ../helpers

@test "slowfs shows the backing directory, and counts requests and bytes" {
    noise "$MIB" "$BACKING/counted"
    mount_storage
    assert_same_bytes "$MNT/counted" "$BACKING/counted"
    assert_counter open -eq 1
    assert_counter read_bytes -eq "$MIB"

    cp "$BACKING/counted" "$MNT/written"
    assert_same_bytes "$BACKING/written" "$BACKING/counted"
    assert_counter write_bytes -eq "$MIB"

    remount_storage
    assert_counter read_bytes -eq 0
}

@test "pages survive a reopen until another node changes the file" {
    noise "$MIB" "$BACKING/reopened"
    mount_storage
    cat "$MNT/reopened" "$MNT/reopened" >/dev/null
    assert_counter read_bytes -eq "$MIB"
    overwrite reopened
    assert_same_bytes "$MNT/reopened" "$BACKING/reopened"
}

@test "locks meet those of other nodes" {
    touch "$BACKING/locked"
    mount_storage
    assert "$(flock "$BACKING/locked" sh -c 'flock -n "$MNT/locked" true || echo busy')" = busy
    assert_counter lock -eq 1
}

@test "the user's extended attributes pass through" {
    touch "$BACKING/tagged"
    mount_storage
    setfattr -n user.colour -v green "$MNT/tagged"
    assert "$(getfattr --only-values -n user.colour "$BACKING/tagged")" = green
    assert_has <(getfattr -d "$MNT/tagged") 'user.colour="green"'
}

@test "st_blksize can be set" {
    touch "$BACKING/blocks"
    mount_storage block_size=$((4 * MIB))
    assert "$(stat -c %o "$MNT/blocks")" -eq $((4 * MIB))
}

@test "requests fail by kind and name, until the faults are cleared" {
    noise 100 "$BACKING"/faulty/{lookup,open,read,fine}
    mount_storage
    fail_requests lookup ESTALE '*/lookup'
    fail_requests open EACCES '/faulty/o*'
    fail_requests read EIO '*/read'
    cat "$MNT"/faulty/{lookup,open,read,fine} >"$OUT" 2>complaints || true
    assert_same_bytes "$OUT" "$BACKING/faulty/fine"
    assert_has complaints 'lookup: Stale'
    assert_has complaints 'open: Permission denied'
    assert_has complaints 'read: Input/output error'

    clear_faults
    assert_same_bytes <(cat "$MNT"/faulty/*) "$BACKING"/faulty/*
}

@test "a request hangs until it is released, and others go on" {
    noise 100 "$BACKING"/{stuck,free}
    mount_storage
    hang_requests lookup /stuck
    cat "$MNT/stuck" >"$OUT" 3>&- &
    local reader=$!
    await counter_is faults -eq 1
    assert_same_bytes "$MNT/free" "$BACKING/free"
    assert ! -s "$OUT"

    clear_faults
    wait "$reader"
    assert_same_bytes "$OUT" "$BACKING/stuck"
}

@test "the mount goes away with its owner" {
    sleep 60 3>&- &
    local owner=$!
    mount_storage "owner=$owner"
    is_mounted
    kill "$owner"
    await eval '! is_mounted'
}
