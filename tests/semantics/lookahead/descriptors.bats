#!/usr/bin/env bats
# The helper keeps descriptors on files that are not cached, and the job cannot tell. The scenarios
# are in reopening.py.

load ../../support/helpers
load lookahead

make_data() {
    noise "$MIB" data rewritten replaced forbidden removed
    make_stacks stacks 2000
}

@test "reopening costs no open request, through open and through fopen" {
    mount_storage rtt_us=200
    local way
    for way in by_open by_fopen; do
        reopening repeats "$way"
        assert "$(<"$OUT")" -le 2 # of 200; the helper may open the file for itself
    done
}

@test "so it is with many more files than the job may have open" {
    mount_storage rtt_us=0
    with_open_files 256 reopening many by_fopen mnt/stacks
    assert "$(<"$OUT")" -le 100
}

@test "so it is in a container that refuses unshare" {
    mount_storage rtt_us=200
    refuse unshare
    reopening repeats by_open
    assert "$(<"$OUT")" -le 2
}

@test "number, offset, flags and /proc/self/fd are as from a real open" {
    mount_storage rtt_us=200
    "$PYTHON" "$LOOKAHEAD/reopening.py" looks >expected 2>"$ERR" 3>&-
    reopening looks
    diff expected "$OUT"
}

@test "a descriptor that was duplicated is not reused" {
    mount_storage rtt_us=200
    reopening duplicated
}

@test "unless the duplicate was closed too, and nothing else was done with it" {
    mount_storage rtt_us=200
    reopening lent
}

@test "fclose moves a shared offset only as it would without hither" {
    mount_storage rtt_us=200
    "$PYTHON" "$LOOKAHEAD/reopening.py" closes_streams >expected
    reopening closes_streams
    diff expected "$OUT"
}

@test "a descriptor that was sent is not reused" {
    mount_storage rtt_us=200
    reopening sent
}

@test "nor one that a child has inherited, whichever of them closes it" {
    mount_storage rtt_us=200
    reopening inherited
    reopening closed_by_child
}

@test "nor one that was locked, whose lock goes with the close" {
    mount_storage rtt_us=200
    reopening locked
}

@test "nor one that was mapped" {
    mount_storage rtt_us=200
    reopening mapped
}

# after_change NAME COMMAND...: sets $FOUND to what the job finds once the command has changed the
# file. Root is made to heed modes.
after_change() {
    local launcher=()
    ((EUID)) || launcher=(setpriv '--bounding-set=-dac_override,-dac_read_search')
    mount_storage rtt_us=200,cache_s=0
    mkfifo message
    "${launcher[@]}" "$HITHER" run "${KEEPING[@]}" -- "$PYTHON" \
        "$LOOKAHEAD/reopening.py" changed "$1" <>message >"$OUT" 2>"$ERR" 3>&- 4>&- &
    # shellcheck disable=SC2034 # for finish_job
    JOB=$!
    await grep -q ready "$OUT"
    "${@:2}"
    echo >message
    finish_job 0
    FOUND=$(tail -n 1 "$OUT")
}

bytes_of() {
    od -An -v -tx1 -j 500000 -N 100 "$BACKING/$1" | tr -d ' \n'
}

@test "another node's write is seen at the next open" {
    after_change rewritten overwrite rewritten
    assert "$FOUND" = "$(bytes_of rewritten)"
}

@test "so is a replacement" {
    noise "$MIB" "$BACKING/new"
    after_change replaced mv "$BACKING/new" "$BACKING/replaced"
    assert "$FOUND" = "$(bytes_of replaced)"
}

@test "so is a chmod" {
    after_change forbidden chmod 0 "$BACKING/forbidden"
    assert "$FOUND" = EACCES
}

@test "so is a removal" {
    after_change removed rm "$BACKING/removed"
    assert "$FOUND" = ENOENT
}

@test "a file that has changed during the run is checked at each open, whatever --recheck says" {
    mount_storage rtt_us=200
    HITHER_RECHECK=10m reopening rewritten
}

@test "a small file that was fetched ahead still tells the job of changes elsewhere" {
    mkdir "$BACKING/small"
    printf old >"$BACKING/notice"
    "$PYTHON" -c 'import sys
for n in range(1500):
    open(f"{sys.argv[1]}/{n}.txt", "w").write("old" * 3000)' "$BACKING/small"
    sleep 3 # or they would count as changing
    mount_storage rtt_us=3000
    warm notice
    "$HITHER" run --cache-size 200K --debug-log log -- \
        "$PYTHON" "$LOOKAHEAD/reopening.py" notices 2>"$ERR" | "$PYTHON" -c 'import glob, sys
sys.stdin.readline()
for name in [sys.argv[1] + "/notice", *glob.glob(sys.argv[1] + "/small/*")]:
    with open(name, "r+") as file:
        file.write("new")
print(sys.stdin.read())' "$BACKING" >"$OUT"
    assert "$(<"$OUT")" -gt 0
    assert_has log ' hint fetch '
    assert_has log ' open cache .*notice'
}

@test "storage that allows few open files refuses none of the job's opens" {
    with_open_files 200 mount_storage rtt_us=0
    is_mounted || skip "FUSE does not mount here"
    reopening crowded 100
}

# Whether slowfs has `data` open, as it does for as long as a client has.
server_holds_data() {
    [[ $(find "/proc/$(pgrep -f -- "^$SLOWFS $BACKING $MNT ")/fd" -lname "$BACKING/data") ]]
}

@test "the helper lets go once the job has stopped reopening" {
    mount_storage rtt_us=200
    start_script "${KEEPING[@]}" 'exec "$PYTHON" "$LOOKAHEAD/reopening.py" rests'
    await_pause
    server_holds_data
    await eval '! server_holds_data'
    resume
    finish_job 0
}
