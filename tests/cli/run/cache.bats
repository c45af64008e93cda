#!/usr/bin/env bats
# The cache: where it is, who shares it, how large it gets and what leaves it first.

load ../../support/helpers

make_data() {
    noise $((16 * MIB)) {a,b,c,d,e}/data
    noise 100 many{0..2}/{1..130}
}

# Reads one of the files in a run of its own, with room for two and no history to go by.
use_with_room_for_two() {
    rm -rf "$HITHER_STATE"
    HITHER_CACHE_SIZE=44MiB warm "$1/data"
}

@test "the cache outlives the run, in a private directory that carries its format version" {
    mount_storage
    warm a/data
    assert "$(stat -c %a "$HITHER_CACHE/hither-v1")" = 700
    assert -z "$(find "$HITHER_CACHE/hither-v1" -type f -perm /077)"

    remount_storage
    job -- cat "$MNT/a/data"
    assert_same_bytes "$OUT" "$BACKING/a/data"
    assert_served_from_cache
}

@test "other formats and other files in the directory are left alone" {
    mount_storage
    noise "$MIB" "$HITHER_CACHE"/{notes,hither-v999/0123456789abcdef0123456789abcdef}
    cp -r "$HITHER_CACHE" before
    use_with_room_for_two a
    use_with_room_for_two b
    use_with_room_for_two c
    diff -r -x hither-v1 before "$HITHER_CACHE"
}

@test "nothing is written to the storage" {
    mount_storage
    warm a/data
    assert_counter change -eq 0
    assert_counter write -eq 0
}

@test "runs at the same time share one fetch and one copy" {
    mount_storage
    local run runs=()
    for run in 1 2 3 4; do
        OUT=out.$run ERR=err.$run job_script 'cat "$MNT/a/data"; await is_cached a/data' &
        runs+=($!)
    done
    for run in "${runs[@]}"; do wait "$run"; done

    assert_same_bytes <(cat out.{1..4}) "$BACKING"/{a,a,a,a}/data
    assert "$(count_copies)" -eq 1
    assert_counter read_bytes -lt $((16 * MIB * 5 / 2))
}

@test "a run goes on being served after the one that started first has ended" {
    mount_storage
    start_script 'cat "$MNT/a/data"; await is_cached a/data; pause'
    await_pause
    OUT=second.out ERR=second.err job_script \
        'cat "$MNT/a/data"
         rm "$WORK/paused"
         await grep -q ^hither: "$WORK/stderr"
         cat "$MNT/b/data"
         await is_cached b/data'
    finish_job 0
    assert_same_bytes second.out "$BACKING"/{a,b}/data
}

@test "--cache-size is a hard limit, during the run and after it" {
    mount_storage
    start_script --cache-size 40MiB 'cat "$MNT"/{a,b,c,d,e}/data "$MNT"/{c,a,e}/data'
    until has_ended "$JOB"; do
        [[ ! -d $HITHER_CACHE ]] || assert "$(cache_bytes)" -le $((40 * MIB))
        sleep 0.02
    done
    finish_job 0
    assert_same_bytes "$OUT" "$BACKING"/{a,b,c,d,e,c,a,e}/data
    assert "$(cache_bytes)" -le $((40 * MIB))
    assert "$(count_copies)" -ge 1
}

@test "the limit also holds for the notes on copies that have long been evicted" {
    mount_storage rtt_us=0
    for round in {1..12}; do
        job --cache-size 1MiB -- cat "$MNT/many$((round % 3))"/*
        assert "$(cache_bytes)" -le "$MIB"
    done
    assert "$(count_copies)" -ge 50
}

@test "a file larger than the whole cache is still read right" {
    mount_storage
    job --cache-size 8MiB -- cat "$MNT/a/data"
    assert_same_bytes "$OUT" "$BACKING/a/data"
    assert "$(cache_bytes)" -le $((8 * MIB))
}

@test "the oldest data goes first" {
    mount_storage
    use_with_room_for_two a
    use_with_room_for_two b
    use_with_room_for_two c
    assert_not_cached a/data
    assert_cached b/data
}

@test "using data makes it young again" {
    mount_storage
    use_with_room_for_two a
    use_with_room_for_two b
    use_with_room_for_two a
    use_with_room_for_two c
    assert_cached a/data
    assert_not_cached b/data
}

@test "a run does not evict its own data to admit more" {
    mount_storage
    job_script --cache-size 44MiB \
        'for name in a b; do cat "$MNT/$name/data"; await is_cached $name/data; done
         cat "$MNT"/{c,d}/data'
    assert_same_bytes "$OUT" "$BACKING"/{a,b,c,d}/data
    assert_cached a/data
    assert_cached b/data
}

@test "--cache-reserve is free space that the cache never takes" {
    require private-mounts
    mount_storage
    mkdir "$HITHER_CACHE"
    with_private_mounts bash -ec '
        mount -t tmpfs -o size=256M,mode=700 none "$HITHER_CACHE"
        "$HITHER" run --cache-size 1GiB --cache-reserve 200MiB -- \
            bash -ec "cat \"\$MNT\"/{a,b,c,d,e}/data; await has_copies 1" >"$OUT" 2>"$ERR"
        assert "$(df -B1 --output=avail "$HITHER_CACHE" | tail -n 1)" -ge $((200 * MIB))'
    assert_same_bytes "$OUT" "$BACKING"/{a,b,c,d,e}/data
}

@test "with less free space than the reserve, the job runs uncached" {
    mount_storage
    job_script --cache-reserve 900TB --debug-log log 'cat "$MNT/a/data"; await_refusal a/data'
    assert_same_bytes "$OUT" "$BACKING/a/data"
    assert "$(count_copies)" -eq 0
}

@test "with no setting, the cache goes to TMPDIR" {
    require local-disk
    mount_storage
    unset HITHER_CACHE
    job_script 'cat "$MNT/a/data"; HITHER_CACHE=$TMPDIR await is_cached a/data'
    assert_has "$ERR" "$TMPDIR"
}

@test "the scheduler's scratch comes before TMPDIR" {
    require local-disk
    mount_storage
    unset HITHER_CACHE
    mkdir scratch
    SLURM_TMPDIR=$WORK/scratch job_script \
        'cat "$MNT/a/data"; HITHER_CACHE=$SLURM_TMPDIR await is_cached a/data'
    HITHER_CACHE=$TMPDIR assert_not_cached a/data
}

@test "scratch that is itself remote is passed over" {
    require local-disk
    mount_storage
    unset HITHER_CACHE
    SLURM_TMPDIR=$MNT job_script 'cat "$MNT/a/data"; HITHER_CACHE=$TMPDIR await is_cached a/data'
    assert_counter change -eq 0
}
