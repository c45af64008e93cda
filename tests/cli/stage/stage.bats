#!/usr/bin/env bats
# `hither stage`.

load ../../support/helpers
load ../../support/command

make_data() {
    noise $((3 * MIB + 5)) set/{a,b}.mrcs other/{c,d}.mrcs
    noise 900 set/deep/{1,2}.txt 'set/deep/with space' $'set/new\nline' set/run.sh
    noise $((24 * MIB)) large
    chmod +x set/run.sh
    mkdir set/empty project
    touch set/nothing
    ln -s ../other/c.mrcs set/link
    ln -s .. set/deep/loop
    ln -s nowhere set/dangling
    ln -s ../set project/Extract
}

@test "a staged directory is read from the cache, and staging it again fetches nothing" {
    mount_storage
    hither stage "$MNT/set"
    assert_has "$ERR" '^hither: 9.4 MB in 8 files is in the cache'
    assert ! -s "$OUT"
    assert_counter write -eq 0
    remount_storage
    hither stage --json "$MNT/set"
    assert_report '.fetched_bytes == 0 and .held_bytes == .bytes'
    job -- cat "$MNT"/set/{a.mrcs,link,deep/1.txt}
    assert_same_bytes "$OUT" "$BACKING"/set/{a.mrcs,link,deep/1.txt}
    assert_served_from_cache
}

@test "a file that has changed, even just now, is fetched anew" {
    mount_storage
    noise "$MIB" "$BACKING/fresh"
    hither stage "$MNT/fresh"
    overwrite fresh
    remount_storage
    hither stage "$MNT/fresh"
    assert_cached fresh
}

@test "--dry-run reads nothing, and knows what is there" {
    mount_storage
    hither stage "$MNT/other/c.mrcs"
    remount_storage
    hither stage --dry-run "$MNT/other"
    assert "$(<"$OUT")" = 'would fetch 3.1 MB of 6.3 MB in 2 files.'
    assert_counter read_bytes -eq 0
}

@test "--include and --exclude" {
    mount_storage
    hither stage --include '*.mrcs' --include '*.txt' --exclude b.mrcs --exclude deep/2.txt "$MNT/set"
    assert_staged set/a.mrcs set/deep/1.txt
}

@test "stage keeps to --bwlimit, and goes on from where it was killed" {
    mount_storage
    "$HITHER" stage --bwlimit 4M "$MNT/large" 3>&- &
    JOB=$!
    await counter_is read_bytes -gt $((10 * MIB))
    kill -KILL "$JOB"
    finish_job 137
    remount_storage
    hither stage --json --bwlimit 16M "$MNT/large"
    assert_cached large
    assert_counter read_bytes -lt $((20 * MIB))
    assert_report '.seconds > (.fetched_bytes - 1048576) / 16777216'
}

@test "when the data does not fit, it says so first and stages what does" {
    mount_storage
    hither stage --cache-size 5M "$MNT/other"
    assert_has <(head -n 1 "$ERR") '6.3 MB does not fit'
    assert_staged other/c.mrcs
    hither_exits 1 stage --cache-size 5M --tree "$MNT/other"
    assert ! -s "$OUT"
}

@test "a pin keeps files from eviction, also after a job has read them, until it is lifted" {
    mount_storage
    export HITHER_CACHE_SIZE=8M
    hither stage --pin 1h "$MNT/set/a.mrcs"
    job -- cat "$MNT/set/a.mrcs"
    for name in set/b.mrcs other/c.mrcs other/d.mrcs; do hither stage "$MNT/$name"; done
    assert_staged set/a.mrcs other/d.mrcs
    hither cache --json
    assert_report '.folders[] | select(.path == env.MNT + "/set") | .pinned_until > now + 3000'
    hither stage --pin 0 "$MNT/set/a.mrcs"
    hither stage "$MNT/other"
    assert_staged other/c.mrcs other/d.mrcs
}

@test "lists as people make them" {
    mount_storage
    local list
    for list in '\xef\xbb\xbfset/deep/1.txt\r\n\r\n# note\r\n  "set/deep/with space" \r\n./set/deep/1.txt' \
        'set/deep/1.txt\0set/deep/with space\0'; do
        hither cache clear
        printf '%b' "$list" >list
        (cd "$MNT" && "$HITHER" stage -q --from - <"$WORK/list")
        assert_staged set/deep/1.txt 'set/deep/with space'
    done
    printf '\xff\xfes\0' >list
    hither_exits 1 stage --from list
    assert_has "$ERR" 'UTF-16'
}

@test "a STAR file's images, relative to the project above it" {
    mkdir -p "$BACKING/project/Select"
    cat >"$BACKING/project/Select/particles.star" <<'END'
# version 30001
data_optics
loop_
_rlnOpticsGroupName #1
opticsGroup1

data_particles
loop_
_rlnCoordinateX #1
_rlnMicrographName #2
_rlnImageName #3
 1.5 Movies/gone.mrc 000001@Extract/a.mrcs
 2.5 Movies/gone.mrc 000002@Extract/a.mrcs
 3.5 'Movies/also gone.mrc' 000001@Extract/b.mrcs
END
    mount_storage
    hither stage --from "$MNT/project/Select/particles.star"
    assert_staged set/a.mrcs set/b.mrcs
}

@test "the particles of .cs files as NumPy writes them, read from a pipe too" {
    mkdir -p "$BACKING/project/J7"
    "$PYTHON" - "$BACKING/project/J7" <<'END'
import sys
import numpy

for version, text in (1, "S20"), (2, "<U20"), (3, ">U20"):
    rows = numpy.zeros(3000, [("uid", "<u8"), ("pose", "<f4", (3,)), ("blob/path", text),
                              ("location/micrograph_path", "S9")])
    rows["location/micrograph_path"] = "gone.mrc"
    rows["blob/path"] = "Extract/a.mrcs"
    rows["blob/path"][-1] = ">Extract/b.mrcs"
    with open(f"{sys.argv[1]}/{version}.cs", "wb") as file:
        numpy.lib.format.write_array(file, rows, (version, 0))
END
    mount_storage
    local version
    for version in 1 2 3; do
        hither stage --from "$MNT/project/J7/$version.cs"
        assert_staged set/a.mrcs set/b.mrcs
        hither cache clear
    done
    (cd "$MNT/project" && "$HITHER" stage -q --from - < <(cat J7/1.cs))
    assert_staged set/a.mrcs set/b.mrcs
}

@test "a list that names no file is a failure" {
    : >list
    hither_exits 1 stage --from list
    assert_has "$ERR" 'cannot stage from list: the list names no file'
}

@test "what cannot be staged is named, and the rest is staged" {
    mount_storage
    fail_requests read EIO '*d.mrcs'
    hither_exits 1 stage "$MNT/missing" "$MNT/other"
    assert_has "$ERR" 'missing: No such file'
    assert_has "$ERR" 'd.mrcs: it cannot be read'
    assert_staged other/c.mrcs
    hither stage "$BACKING/other"
    assert_has "$ERR" 'nothing to stage: it is local'
}

@test "--tree gives a plain read-only copy, the same one again, and a new one after a change" {
    mount_storage
    hither stage --tree "$MNT/set"
    local tree
    tree=$(<"$OUT")
    diff -r -x loop -x dangling "$BACKING/set" "$tree"
    assert -z "$(find "$tree" -perm /222 -o -type l)"
    assert -x "$tree/run.sh"
    hither stage --tree "$MNT/set"
    assert "$(<"$OUT")" = "$tree"
    chmod u+w "$tree/deep/1.txt"
    echo spoilt >"$tree/deep/1.txt"
    hither stage --tree "$MNT/set"
    cmp "$BACKING/set/deep/1.txt" "$tree/deep/1.txt"
    hither_exits 1 stage --tree --exclude '*' "$MNT/set"
    hither stage --tree --exclude a.mrcs "$MNT/set"
    assert ! -e "$(<"$OUT")/a.mrcs"
    hither cache clear
    cmp "$BACKING/set/a.mrcs" "$tree/a.mrcs"
    hither cache clear --trees
    assert ! -e "$tree"
}

@test "cryoSPARC's group file is refused by name" {
    printf 'created: 2024-01-01\ngroup:\n  name: particles\n' >particles.csg
    hither_exits 1 stage --from particles.csg
    assert_has "$ERR" 'only names .cs files'
}
