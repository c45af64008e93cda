#!/usr/bin/env bats
# A descriptor on a copy, whose original is renamed, removed or changed by another process.

load ../../support/helpers

STDIO_WAYS=(fgets getline getc getc_unlocked fseek fscanf)

make_data() {
    noise $((2 * MIB)) {rotated,moved,replaced,rewritten,locked,inherited}/data stranded followed
    head -c $((48 * MIB)) /dev/zero >scribbled
    local way
    for way in "${STDIO_WAYS[@]}"; do yes | head -c "$MIB" >"$way" || true; done
}

# hold NAME OPTIONS SCRIPT ACTION...: the job holds NAME/data while its other process runs SCRIPT.
hold() {
    export NAME=$1 OTHER=$3 ACTIONS=${*:4}
    mount_storage
    warm "$1/data"
    start_script "$2" '"$PYTHON" "$SCRIPTS/holder.py" "$MNT/$NAME/data" $ACTIONS &
                       await test -e "$WORK/paused"
                       cd "$MNT/$NAME"
                       eval "$OTHER"
                       touch "$WORK/changed"
                       wait $!'
    await test -e "$WORK/changed"
}

expect() {
    resume
    finish_job 0
    assert "$(xargs <"$OUT")" = "$*"
}

@test "a descriptor follows a log that another node rotates" {
    hold rotated --recheck=1s true size
    mv "$BACKING/rotated/data" "$BACKING/rotated/data.1"
    printf more >>"$BACKING/rotated/data.1"
    sleep 1.2 # --recheck promises nothing sooner
    expect $((2 * MIB + 4))
}

@test "a descriptor follows the run's own renames to another directory" {
    hold moved -q 'mkdir away; mv data away/old; mv away far; printf NEW 1<>far/old' head locked
    expect 4e4557 locked
}

@test "a descriptor keeps the old bytes of a file that is replaced" {
    local old
    old=$(od -An -tx1 -N3 "$BACKING/replaced/data" | tr -d ' ')
    hold replaced -q 'echo new >draft; mv draft data' head size
    expect "$old" $((2 * MIB))
}

@test "a descriptor fails rather than give old bytes of a file that was written and then removed" {
    hold rewritten -q 'printf NEW 1<>data; rm data' head size
    expect ESTALE ESTALE
}

@test "no lock is granted on the copy of a file that is gone" {
    hold locked -q 'rm data' locked
    expect ESTALE
}

@test "inherited descriptors are served, through stdio too" {
    mount_storage
    warm inherited/data
    remount_storage
    job_script 'md5sum <"$MNT/inherited/data"
                exec 7<"$MNT/inherited/data"
                "$PYTHON" -c "import hashlib; print(hashlib.md5(open(7, \"rb\").read()).hexdigest(), \" -\")"'
    assert "$(uniq "$OUT")" = "$(md5sum <"$BACKING/inherited/data")"
    assert_served_from_cache
}

@test "a stream on a copy sees what another process appends, however stdio reads it" {
    mount_storage
    warm "${STDIO_WAYS[@]}"
    local way
    for way in "${STDIO_WAYS[@]}"; do
        remount_storage
        WAY=$way job_script --recheck never '"$PROGRAMS/follow" "$WAY" "$MNT/$WAY" &
                                             await test -e paused
                                             assert_counter read_bytes -eq 0
                                             echo more >>"$MNT/$WAY"
                                             rm paused
                                             wait $!'
        assert "$way $(xargs <"$OUT")" = "$way $MIB 5"
    done
}

@test "no store to a private map is lost when its file is written meanwhile" {
    mount_storage
    warm scribbled
    job -- "$PYTHON" "$SCRIPTS/scribbler.py" "$MNT/scribbled"
    assert "$(<"$OUT")" = 0
    assert_has "$ERR" '100% of it from the cache'
}

@test "a writable private map shows what another thread writes to the file" {
    mount_storage
    warm followed
    job -- "$PYTHON" -c 'if True:
        import mmap, os, sys, threading
        view = mmap.mmap(os.open(sys.argv[1], os.O_RDONLY), 0, access=mmap.ACCESS_COPY)
        writer = threading.Thread(target=lambda: os.write(os.open(sys.argv[1], os.O_WRONLY), b"new"))
        writer.start()
        writer.join()
        print(view[:3])' "$MNT/followed"
    assert "$(<"$OUT")" = "b'new'"
}

@test "a stream whose original another run wrote and removed fails, and goes on failing" {
    mount_storage
    warm stranded
    start_script '"$PYTHON" -c "if True:
        import ctypes, os, pathlib, sys, time
        libc = ctypes.CDLL(None)
        libc.fopen.restype = libc.fgets.restype = ctypes.c_void_p
        stream = ctypes.c_void_p(libc.fopen(os.fsencode(sys.argv[1]), b\"re\"))
        pathlib.Path(\"paused\").touch()
        while os.path.exists(\"paused\"):
            time.sleep(0.01)
        line = ctypes.create_string_buffer(99)
        print(*(libc.fgets(line, 99, stream) for _ in range(3)), libc.fseek(stream, 0, 2))
        " "$MNT/stranded"'
    await_pause
    OUT=other.out ERR=other.err job_script 'echo new >"$MNT/stranded"; rm "$MNT/stranded"'
    expect None None None -1
}
