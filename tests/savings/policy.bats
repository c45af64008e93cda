#!/usr/bin/env bats
# What the helper fetches ahead of the job, and what it leaves alone.

load ../support/helpers

make_data() {
    noise $((48 * MIB)) movie
    noise $((16 * MIB)) table
    noise $((32 * KIB)) tiles/{100..179}.png
    noise $((256 * KIB)) scattered/{a,b,c,d}/input
    noise $((4 * KIB)) stacks/{10..49}.mrcs
    truncate -s $((8 * MIB)) stacks/*
    cp /bin/sleep nap && head -c "$MIB" /dev/zero >>nap
}

@test "a stream is read ahead, further than the kernel would" {
    mount_storage
    dd if="$MNT/movie" of=expected bs=16K count=512 status=none
    assert_counter read_bytes -lt $((9 * MIB))

    remount_storage
    # dd stays at 8 MiB with the file open, since closing it would rightly end the read-ahead.
    job_script 'exec 5< <(dd if="$MNT/movie" bs=16K status=none)
                head -c 8M <&5
                await counter_is read_bytes -gt $((10 * MIB))'
    assert_same_bytes "$OUT" expected
}

@test "a stream is fetched in parallel, and about once" {
    mount_storage rtt_us=10000
    job -- dd if="$MNT/movie" bs=16K status=none
    assert_same_bytes "$OUT" "$BACKING/movie"
    assert_counter peak_reads -ge 6
    assert_counter read_bytes -lt $((48 * MIB * 3 / 2))
}

@test "a file that is hit at random is fetched whole, and then costs no requests" {
    mount_storage
    job_script '"$PYTHON" "$SCRIPTS/hit.py" "$MNT/table" 100 1
                await is_cached table
                before=$(($(counter open) + $(counter read)))
                "$PYTHON" "$SCRIPTS/hit.py" "$MNT/table" 2000 2
                assert $(($(counter open) + $(counter read) - before)) -lt 50'
    assert_same_bytes "$OUT" <("$PYTHON" "$SCRIPTS/hit.py" "$BACKING/table" 100 1) \
        <("$PYTHON" "$SCRIPTS/hit.py" "$BACKING/table" 2000 2)
}

@test "the job does not wait for a whole file before it reads a piece" {
    mount_storage link_mbs=5
    job_script 'head -c 4096 "$MNT/movie"; assert_counter read_bytes -lt $((24 * MIB))'
    assert_same_bytes "$OUT" <(head -c 4096 "$BACKING/movie")
}

@test "siblings are fetched before the job asks for them" {
    mount_storage
    job_script 'cat "$MNT"/tiles/{100..119}.png
                await is_cached tiles/120.png
                await is_cached tiles/121.png
                cat "$MNT"/tiles/{120..179}.png'
    assert_same_bytes "$OUT" "$BACKING"/tiles/*
}

@test "siblings are fetched in the order seen, backwards too" {
    mount_storage
    job_script 'cat "$MNT"/tiles/{179..160}.png; await is_cached tiles/159.png'
    assert_same_bytes "$OUT" "$BACKING"/tiles/{179..160}.png
}

@test "a sibling's attributes come with it" {
    mount_storage
    # The sleep outlasts the kernel's own memory of the attributes.
    job_script --recheck never \
        'cat "$MNT"/tiles/{100..119}.png >/dev/null
         await is_cached tiles/120.png
         sleep 1.2
         fail_requests lookup EIO /tiles/120.png
         "$PYTHON" -c "import os; print(os.stat(\"$MNT/tiles/120.png\").st_size)"'
    assert "$(<"$OUT")" -eq $((32 * KIB))
    assert_counter faults -eq 0
}

@test "a job that reads only headers does not have whole files fetched" {
    mount_storage
    job_script 'head -q -c 1024 "$MNT"/stacks/*; sleep 0.5'
    assert_same_bytes "$OUT" <(head -q -c 1024 "$BACKING"/stacks/*)
    assert_counter read_bytes -lt $((40 * 8 * MIB / 4))
}

@test "a job that only lists and examines files has none fetched" {
    mount_storage
    job_script 'ls -l "$MNT/tiles" "$MNT/stacks"; sleep 0.5'
    assert "$(grep -c '\.png$' "$OUT")" -eq 80
    assert_counter read_bytes -eq 0
}

@test "what the same job read last time is fetched before it asks" {
    local script='[[ ! -e second-run ]] || await has_copies 4
                  cat "$MNT"/scattered/{c,a,d,b}/input
                  await has_copies 4'
    mount_storage
    job_script "$script"

    rm -r "$HITHER_CACHE"
    touch second-run
    remount_storage
    job_script "$script"
    assert_same_bytes "$OUT" "$BACKING"/scattered/{c,a,d,b}/input
}

@test "another job's history is not fetched" {
    mount_storage
    warm table
    rm -r "$HITHER_CACHE"
    remount_storage
    job -- sleep 0.5
    assert_counter read_bytes -eq 0
}

@test "headers cost no more bytes than they do plainly" {
    mount_storage
    head -qc 1024 "$MNT"/stacks/* >expected
    local plain
    plain=$(counter read_bytes)
    remount_storage
    job -- head -qc 1024 "$MNT"/stacks/*
    assert_same_bytes "$OUT" expected
    assert_counter read_bytes -le $((2 * plain))
}

@test "the code that a job loaded last time is read ahead of the loader" {
    mount_storage
    local script='if [[ -e again ]]; then await counter_is read_bytes -ge "$MIB"; exit; fi
                  "$MNT/nap" 600 & cat "$MNT/tiles/100.png" >/dev/null
                  for _ in {1..40}; do [[ -f $MNT/table ]]; sleep 0.05; done; kill $!'
    job_script "$script"
    touch again
    remount_storage
    job_script "$script"
}

@test "a name that was missing last time is not asked for early, which the client would remember" {
    local script='cat "$MNT/tiles/100.png" >/dev/null
                  if [[ -e again ]]; then sleep 0.5; else ! ls "$MNT"/absent{1..20} 2>/dev/null; fi'
    mount_storage
    job_script "$script"
    touch again
    remount_storage
    fail_requests lookup EIO '*absent*'
    job_script "$script"
    assert_counter faults -eq 0
}
