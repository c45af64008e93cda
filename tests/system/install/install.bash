# shellcheck shell=bash
# Each way to install starts from a clone of what is committed, and ends with the main job, run by an
# ordinary user.

USER_ID=61001
SOURCE=$(realpath "$TESTS/..")

as_user() {
    setpriv --reuid "$USER_ID" --regid "$USER_ID" --clear-groups \
        env -u MAKEFLAGS -u MAKELEVEL -u BUILD -u CC -u CXX PATH=/usr/local/bin:/usr/bin:/bin "$@"
}

make_data() {
    require root
    chmod 755 "$FILE_DIR"
    git -c safe.directory='*' clone -q "file://$SOURCE" "$FILE_DIR/clone"
    chown -R "$USER_ID:$USER_ID" "$FILE_DIR/clone"
    "$PYTHON" "$SOURCE/demo/particles.py" make .
    chmod -R a+rX "$FILE_DIR"
}

hand_over() {
    chmod 755 "$WORK"
    chown -R "$USER_ID:$USER_ID" "$WORK"
}

# assert_works HITHER: the job gets its result, with a small part of its 4800 opens sent to the
# storage, and next to no bytes the second time. So do the commands that need other files.
assert_works() {
    local job=("$PYTHON" "$FILE_DIR/clone/demo/particles.py" run) expected
    expected=$("${job[@]}" "$BACKING")
    mount_storage allow_other
    assert "$(as_user "$1" run -- "${job[@]}" "$MNT" 2>"$ERR")" = "$expected"
    assert_counter open -lt 1200
    remount_storage
    assert "$(as_user "$1" run -- "${job[@]}" "$MNT" 2>"$ERR")" = "$expected"
    assert_counter read_bytes -lt $((8 * MIB))
    as_user "$1" why --record record.json -- cat "$MNT/stack_0000.mrcs" >/dev/null 2>"$ERR"
    assert_has record.json '"metered":true'
    as_user "$1" pack "$FILE_DIR/clone/demo" demo.zip 2>"$ERR"
    cmp "$(as_user "$1" stage --tree demo.zip 2>"$ERR")/run" "$SOURCE/demo/run"
}
