#!/usr/bin/env bats
# A library that has changed, appeared or gone is loaded as it is now.

load ../../support/helpers
load loader

make_data() {
    host "$FILE_DIR/host"
    piece "$FILE_DIR/new.so" piece 2
    piece "$FILE_DIR/old.so" piece 1
    local dir
    for dir in overwritten replaced rebuilt removed reused touched mapped; do
        mkdir "$dir"
        cp "$FILE_DIR/old.so" "$dir/libpiece.so"
    done
    mkdir early late
    cp "$FILE_DIR/old.so" late/libpiece.so
    cp "$FILE_DIR/new.so" mapped/libpiece-new.so
}

prepare() {
    require_auditor
    mount_storage
}

# values_are VALUE...: what the calls have given, in this order.
values_are() {
    assert "$(awk '$2 == "gives" { print $3 }' "$OUT" | xargs)" = "$*"
}

@test "another node overwrites or replaces it, and tells the job" {
    prepare
    start_script --debug-log log '
        both() { for dir in overwritten replaced; do "$HOST" "open:$MNT/$dir/libpiece.so" call:piece; done; }
        both; pause; both'
    await_pause
    cat "$FILE_DIR/new.so" 1<>"$BACKING/overwritten/libpiece.so"
    cp "$FILE_DIR/new.so" "$BACKING/replaced/new"
    mv "$BACKING/replaced/"{new,libpiece.so}
    resume
    finish_job 0
    assert "$(grep -c ' load cache ' log)" -eq 2
    values_are 1 1 2 2
}

@test "the job builds it anew, or removes it" {
    prepare
    local library=$MNT/rebuilt/libpiece.so gone=$MNT/removed/libpiece.so
    job --recheck 1h --debug-log log -- "$HOST" "open:$library" call:piece close \
        "sh:piece $library piece 3" "open:$library" call:piece \
        "open:$gone" close "sh:rm $gone" "open:$gone"
    assert "$(grep -c ' load cache ' log)" -eq 2
    values_are 1 3
    assert_has "$OUT" "^not opened: $gone: .*No such file"
}

@test "the job puts one earlier in the search" {
    prepare
    LD_LIBRARY_PATH=$MNT/early:$MNT/late job_script '
        for _ in 1 2 3; do "$HOST" open:libpiece.so call:piece; done
        cp "$FILE_DIR/new.so" "$MNT/early/libpiece.so"
        "$HOST" open:libpiece.so call:piece'
    values_are 1 1 1 2
}

# A library that is mapped from the storage would keep its inode from being used again.
@test "another library that gets the inode of a loaded one is not taken for it" {
    prepare
    local dir=$MNT/reused
    job --debug-log log -- "$HOST" "open:$dir/libpiece.so" call:piece \
        "sh:mv $dir/libpiece.so $dir/libother.so && cat $FILE_DIR/new.so >$dir/libother.so" \
        "open:$dir/libother.so" call:piece
    assert_loaded_from cache libpiece.so
    values_are 1 2
}

@test "one that was only touched is still the same" {
    prepare
    local dir=$MNT/touched
    job --debug-log log -- "$HOST" "open:$dir/libpiece.so" "sh:touch $dir/libpiece.so" \
        "open:$dir/../touched/libpiece.so"
    assert_loaded_from cache libpiece.so
    assert "$(grep -c '^handle 0 ' "$OUT")" -eq 2
}

@test "a loaded library keeps its code when a map of the same file reverts" {
    prepare
    job --debug-log log -- "$PYTHON" -c '
import ctypes, mmap, os, sys
path, new = sys.argv[1:]
library = ctypes.CDLL(path)
with open(path, "rb") as file:
    data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
with open(path, "r+b") as file, open(new, "rb") as source:
    contents = source.read()
    file.write(contents)
print(library.piece(), data[:] == contents)' "$MNT/mapped/libpiece"{,-new}.so
    assert_has log ' remap revert '
    assert "$(<"$OUT")" = '1 True'
}
