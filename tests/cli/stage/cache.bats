#!/usr/bin/env bats
# `hither cache`, `hither where` on one node, and `hither env`.

load ../../support/helpers
load ../../support/command

make_data() {
    noise "$MIB" one/{a,b,c} one-more/a $'\e[31m/a' edited/a shell/{a,b}
    noise 100 many/{001..600}
    mkdir links
    ln -s ../one/a links/a
}

@test "the cache lists what runs and stages brought, by directory" {
    mount_storage
    warm one/{a,b,c}
    hither stage "$MNT/"$'\e[31m'
    hither cache --json
    assert_report '.folders[0] | .path == env.MNT + "/one" and .files == 3 and .bytes == 3145728'
    assert_report '.cache == env.HITHER_CACHE and .limit_bytes > .bytes'
    hither cache
    assert_has "$OUT" "3.1 MB +3 .*$MNT/one\$"
    assert_lacks "$OUT" $'\e'
}

@test "verify finds and removes a damaged copy, and an outdated one" {
    mount_storage
    hither stage "$MNT/one/a"
    local copy
    copy=$(copies)
    hither stage "$MNT/one/b" "$MNT/edited"
    hither cache verify --json
    assert_report '.sound == 3'
    chmod u+w "$copy"
    printf XXXX | dd of="$copy" bs=1 seek=999999 conv=notrunc status=none
    chmod u-w "$copy"
    overwrite edited/a
    hither_exits 1 cache verify --json
    assert_report '[.sound, .damaged, .outdated] == [1, 1, 1]'
    assert_staged one/b
}

@test "clear takes one directory or all, and a running job reads on" {
    mount_storage
    hither stage "$MNT/one" "$MNT/one-more"
    hither_exits 2 cache clear ''
    hither_exits 1 cache verify "$MNT/slip"
    hither cache clear "$MNT/one"
    assert_staged one-more/a
    OUT=job.out ERR=job.err start_script \
        'exec 5<"$MNT/one-more/a"; head -c 100 <&5; pause; cat - "$MNT/one-more/a" <&5'
    await_pause
    hither cache clear
    assert "$(count_copies)" -eq 0
    resume
    finish_job 0
    assert_same_bytes job.out "$BACKING"/one-more/a{,}
}

@test "where goes by the manifests, follows links, and forgets what was cleared" {
    mount_storage
    hither_exits 1 where --best "$MNT/one"
    SLURMD_NODENAME=n7 warm one/a
    SLURMD_NODENAME=n8 HITHER_CACHE=$WORK/cache8 hither stage "$MNT/one" "$MNT/many"
    echo '{"node": "n9", "held": [[' >"$HITHER_STATE/nodes-v1/n9"
    hither where --json "$MNT/one"
    assert_report '[.nodes[] | .name, (.fraction * 3 | round)] == ["n8", 3, "n7", 1]'
    hither where --json "$MNT/links" "$MNT/one-more"
    assert_report '[.nodes[] | .name, .fraction] == ["n7", 0.5, "n8", 0.5]'
    SLURMD_NODENAME=n8 HITHER_CACHE=$WORK/cache8 hither cache clear
    hither where --best "$MNT/one"
    assert "$(<"$OUT")" = n7
}

@test "data on a local disk is this node's own" {
    SLURMD_NODENAME=n7 hither where --json "$BACKING/one"
    assert_report '.nodes == [{name: "n7", fraction: 1, cached_bytes: 0, own_bytes: 3145728, noted: null}]'
}

has_no_supervisor() {
    ! pgrep -f "^$HITHER env --state $WORK" >/dev/null
}

@test "env serves the rest of a script, holds no output open, and ends with the shell" {
    mount_storage
    hither stage "$MNT/one"
    local shell
    for shell in bash sh; do
        remount_storage
        "$shell" -c 'eval "$("$HITHER" env --state "$WORK"; :)"
            for pid in $(pgrep -f "^$HITHER env --state $WORK"); do
                find "/proc/$pid/fd" -lname "/proc/$$/stat"
            done >watching
            cat "$MNT/one/a"' 2>&1 3>&- | cat >"$OUT"
        assert_same_bytes "$OUT" "$BACKING/one/a"
        assert_served_from_cache
        assert -s watching # the shell itself, and not the subshell that has ended
        await has_no_supervisor
    done
}

@test "what that shell itself writes is seen at once" {
    mount_storage
    hither stage "$MNT/shell"
    bash -c 'eval "$("$HITHER" env --state "$WORK" --recheck 1h --debug-log log)"
        is_served() { cat "$MNT/shell/a" >/dev/null; grep -q " cache .*/shell/a" log; }
        await is_served || exit
        echo new >"$MNT/shell/a"; cat "$MNT/shell/a"' >"$OUT" 3>&-
    assert "$(<"$OUT")" = new
    await has_no_supervisor
}
