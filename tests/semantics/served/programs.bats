#!/usr/bin/env bats
# Everyday programs, and the children and threads of a job, are served too.

load ../../support/helpers
load ../../support/ways

make_data() {
    noise $((2 * MIB + 77)) data set/{1..6}
}

# The command copies the whole set to stdout, cold and then warm.
check_set() {
    mount_storage
    job -- "$@" "$MNT"/set/{1..6}
    assert_same_bytes "$OUT" "$BACKING"/set/{1..6}

    warm set/{1..6}
    remount_storage
    job -- "$@" "$MNT"/set/{1..6}
    assert_same_bytes "$OUT" "$BACKING"/set/{1..6}
    assert_served_from_cache
}

@test "cat" {
    check_way data cat "$MNT/data"
}

@test "dd" {
    check_way data dd if="$MNT/data" bs=12345 status=none
}

@test "cp, which compares stat with fstat" {
    check_way data sh -c 'cp -p "$MNT/data" copy && cat copy'
    assert "$(stat -c '%a %y' copy)" = "$(stat -c '%a %y' "$BACKING/data")"
}

@test "tar, which complains if a file changes under it" {
    check_way data bash -o pipefail -c 'tar -C "$MNT" -cf - data | tar -xOf -'
}

@test "Python's shutil.copyfile" {
    check_way data "$PYTHON" -c 'import shutil; shutil.copyfile("mnt/data", "/dev/stdout")'
}

@test "a shell's redirection, read across an exec" {
    check_way data sh -c 'cat <"$MNT/data"'
}

@test "children that read one descriptor in turn share its offset" {
    mount_storage
    warm data
    job_script 'exec 7<"$MNT/data"; head -c 1000 <&7; head -c 70000 <&7; cat <&7'
    assert_same_bytes "$OUT" "$BACKING/data"
}

@test "grandchildren" {
    check_set sh -c 'printf "%s\0" "$@" | xargs -0 -n 1 sh -c "cat \"\$0\""' grandparent
}

@test "Python's threads" {
    check_set "$PYTHON" "$SCRIPTS/workers.py" threads
}

@test "Python's forked workers" {
    check_set "$PYTHON" "$SCRIPTS/workers.py" fork
}

@test "Python's spawned workers" {
    check_set "$PYTHON" "$SCRIPTS/workers.py" spawn
}

@test "Python's subprocess, which uses vfork" {
    check_set "$PYTHON" "$SCRIPTS/workers.py" subprocess
}
