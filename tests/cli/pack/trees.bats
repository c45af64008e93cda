#!/usr/bin/env bats
# `hither stage --tree ARCHIVE`.

load ../../support/helpers
load ../../support/output

make_data() {
    noise $((3 * MIB)) data/{a,in/b}
    noise 100 data/tool data/in/café
    chmod 755 data/tool
    ln data/a data/again
    ln -s in/b data/link
    mkdir data/empty
    truncate -s 9M data/sparse
    tar -C data -Scf data.tar .
    tar -C data -czf data.tgz .
    tar -C data --zstd --format=pax -cf DATA.TAR.ZST .
    "$PYTHON" -IS -m zipfile -c deflated.zip data/in
    cp deflated.zip arrays.npz
}

# tar_of NAME PYTHON: `add(name, type, linkname)` adds a member.
tar_of() {
    "$PYTHON" -ISc 'import sys, tarfile
with tarfile.open(sys.argv[1], "w") as tar:
    def add(name, type=tarfile.REGTYPE, linkname=""):
        member = tarfile.TarInfo(name)
        member.type, member.linkname = type, linkname
        tar.addfile(member)
    add("fine")
    exec(sys.argv[2])' "$@"
}

# assert_not_unpacked REGEX ARGUMENT...
assert_not_unpacked() {
    hither_exits 1 stage --tree "${@:2}"
    assert_has "$ERR" "^hither: cannot unpack .*$1"
    assert ! -s "$OUT"
    assert -z "$(find "$HITHER_CACHE" -path '*/trees/*' -o -path '*/copies-*/*' ! -name catalog ! -name count)"
}

@test "tars, plain or compressed, and zips become read-only directories" {
    mount_storage
    local name
    for name in data.tar data.tgz DATA.TAR.ZST; do
        hither stage --tree "$MNT/$name"
        tree same "$BACKING/data" "$(cat "$OUT")" --times=seconds --read-only
        assert -z "$(find "$(cat "$OUT")" ! -type l -perm /222)"
    done
    assert_counter peak_reads -ge 2
    hither stage --tree "$MNT/deflated.zip"
    diff -r "$BACKING/data/in" "$(cat "$OUT")/in"
    hither stage --tree "$MNT/arrays.npz"
    cmp "$BACKING/arrays.npz" "$(cat "$OUT")"
    hither cache clear --trees
}

@test "an archive is unpacked once, by one of several, counts in the quota, and is made anew if damaged" {
    mount_storage
    hither stage --tree --dry-run "$MNT/data.tar"
    assert_has "$OUT" 'would fetch'
    assert_counter read_bytes -eq 0
    local n jobs=()
    for n in 1 2 3; do
        "$HITHER" stage -q --tree "$MNT/data.tar" >"path$n" 3>&- &
        jobs+=($!)
    done
    for n in "${jobs[@]}"; do wait "$n"; done
    cmp path1 path2
    cmp path1 path3
    remount_storage
    hither stage --tree --json "$MNT/data.tar"
    assert_report ".tree == \"$(cat path1)\" and .fetched_bytes == 0 and .files == 7"
    assert_counter read_bytes -eq 0
    hither cache --json
    assert_report '.trees == 1 and .bytes > 6000000 and .bytes < 7000000'
    chmod u+w "$(cat path1)" && rm -f "$(cat path1)/tool"
    hither stage --tree "$MNT/data.tar"
    tree same "$BACKING/data" "$(cat "$OUT")" --times=seconds --read-only
    hither cache clear --trees
    assert "$(cache_bytes)" -lt "$MIB"
}

@test "a tree counts for as long as it is there, leaves others no room, and goes when its time is over" {
    mount_storage
    export HITHER_CACHE_SIZE=8M
    hither stage --tree "$MNT/data.tar"
    local tree
    tree=$(cat "$OUT")
    hither cache clear
    hither cache --json
    assert_report '.trees == 1 and .bytes > 6000000'
    hither stage --json "$MNT/data/a"
    assert_report '.no_room_bytes == 3145728'
    tree same "$BACKING/data" "$tree" --times=seconds --read-only
    find "$tree" -type f -exec touch -a -d yesterday {} +
    touch -d yesterday "${tree%/*}"
    hither stage --json "$MNT/data/a"
    assert_report '.no_room_bytes == 0'
    assert ! -e "$tree"
    assert "$(cache_bytes)" -le $((8 * MIB))
}

@test "several compressed streams, padding, and a file that tar was given twice" {
    local whole=$BACKING/data.tar name
    { head -c 5000 "$whole" | gzip && tail -c +5001 "$whole" | gzip && head -c 99 /dev/zero; } >two.tgz
    { head -c 5000 "$whole" | zstd && tail -c +5001 "$whole" | zstd; } >two.tzst
    tar -C "$BACKING/data" -cf twice.tar . ./a ./tool
    for name in two.tgz two.tzst twice.tar; do
        hither stage --tree "$name"
        tree same "$BACKING/data" "$(cat "$OUT")" --times=seconds --read-only
    done
    hither cache clear --trees
}

@test "a compressed tar's checksum counts, however far behind the last member it is" {
    local name
    tar -C "$BACKING/data" -b 8192 -cf padded.tar in
    gzip <padded.tar >padded.tgz
    zstd <padded.tar >padded.tzst
    for name in padded.tgz padded.tzst; do
        head -c -2 "$name" >"cut-$name"
        assert_not_unpacked 'damaged' "cut-$name"
        printf XXXXXXXX | dd of="$name" bs=1 seek=100000 conv=notrunc
        assert_not_unpacked 'damaged' "$name"
    done
}

@test "a member that would land outside is refused" {
    mkdir outside && echo mine >outside/file
    local member
    for member in 'add("../up")' 'add("a/../../up")' "add('$WORK/outside/new')" \
        "add('l', tarfile.SYMTYPE, '$WORK/outside'); add('l/new')" \
        "add('h', tarfile.LNKTYPE, '$WORK/outside/file')" \
        "add('l', tarfile.SYMTYPE, '$WORK/outside'); add('h', tarfile.LNKTYPE, 'l/file')"; do
        tar_of bad.tar "$member"
        assert_not_unpacked 'of bad.tar: it would land outside' bad.tar
    done
    tar_of replaced.tar "add('l', tarfile.SYMTYPE, '$WORK/outside/file'); add('l')"
    hither stage --tree replaced.tar
    assert "$(ls outside) $(cat outside/file) $(stat -c %h outside/file)" = 'file mine 1'
    hither cache clear --trees
}

@test "an archive that expands past the cache's limit is refused" {
    head -c 50M /dev/zero >zeros && tar -czf zeros.tgz zeros
    assert_not_unpacked 'expands past the room' --cache-size 10M zeros.tgz
    assert_not_unpacked 'expands past the room' --cache-size 1M "$BACKING/data.tar"
    tar_of dirs.tar '[add(str(n), tarfile.DIRTYPE) for n in range(1000)]'
    assert_not_unpacked 'expands past the room' --cache-size 2M dirs.tar
}

@test "an archive that is cut off, damaged or unreadable is refused" {
    local name
    for name in data.tar data.tgz DATA.TAR.ZST deflated.zip; do
        head -c 2000000 "$BACKING/$name" >"$name"
        assert_not_unpacked 'damaged' "$name"
    done
    tar_of whole.tar 'add("second")' && head -c 512 whole.tar >between.tar
    assert_not_unpacked 'damaged' between.tar
    hither pack "$BACKING/data/in" flipped.zip
    printf 'XXXX' | dd of=flipped.zip bs=1 seek=100000 conv=notrunc
    assert_not_unpacked 'b of flipped.zip: it is damaged' flipped.zip
    echo text >text.tar && touch empty.zip
    assert_not_unpacked 'not a zip or a tar' text.tar
    assert_not_unpacked 'not a zip or a tar' empty.zip
    mount_storage
    fail_requests read EIO '*'
    assert_not_unpacked 'Input/output error' "$MNT/data.tgz"
    hither_exits 2 stage --tree --include '*.h5' "$MNT/data.tar"
}
