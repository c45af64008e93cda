#!/usr/bin/env bats
# What the helper fetches ahead of the job, and what it leaves alone.

load ../support/helpers
load reads

make_data() {
    noise $((48 * MIB)) movie
    noise $((16 * MIB)) table
    mkdir tiles
    head -c $((900 * 8 * KIB)) /dev/urandom |
        split -b 8K -a 3 --numeric-suffixes=100 --additional-suffix=.png - tiles/
    noise 100 marker{1..3}/data
    noise $((256 * KIB)) scattered/{a,b,c,d}/input
    noise $((4 * KIB)) stacks/{10..49}.mrcs
    truncate -s $((8 * MIB)) stacks/*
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

# The job reads 20 of 900 files. If it seemed to follow no order, the helper would guess at about
# 130 others, without regard to which way the job goes.
@test "the siblings that come next by name are fetched before the job asks, and no others" {
    mount_logging_storage
    job_script 'cat "$MNT"/tiles/{500..519}.png
                await has_read /tiles/52 5
                await is_cached tiles/520.png
                await_helper'
    assert_same_bytes "$OUT" "$BACKING"/tiles/{500..519}.png
    assert "$(files_read '/tiles/([1-4]|5[4-9]|[6-9])')" -lt 10
}

@test "a job that goes backwards has the siblings before its files fetched, and no others" {
    mount_logging_storage
    job_script 'cat "$MNT"/tiles/{519..500}.png
                await has_read /tiles/49 5
                await is_cached tiles/499.png
                await_helper'
    assert_same_bytes "$OUT" "$BACKING"/tiles/{519..500}.png
    assert "$(files_read '/tiles/([1-3]|4[0-7]|5[2-9]|[6-9])')" -lt 20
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
    assert "$(<"$OUT")" -eq $((8 * KIB))
    assert_counter faults -eq 0
}

@test "a job that reads only headers does not have whole files fetched" {
    mount_storage
    job_script 'head -q -c 1024 "$MNT"/stacks/*; await_helper'
    assert_same_bytes "$OUT" <(head -q -c 1024 "$BACKING"/stacks/*)
    assert_counter read_bytes -lt $((8 * MIB)) # the size of one
}

@test "a job that only lists and examines files has none fetched" {
    mount_logging_storage
    job_script 'ls -l "$MNT/tiles" "$MNT/stacks"; await_helper'
    assert "$(grep -c '\.png$' "$OUT")" -eq 900
    assert "$(files_read .)" -eq "$(files_read marker)"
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
    unmount_storage
    mount_logging_storage
    job_script await_helper
    assert "$(files_read .)" -eq "$(files_read marker)"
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

@test "a name that was missing last time is not asked for early, which the client would remember" {
    # A file that the job read after it had looked for the names shows how far the helper has come.
    local script='if [[ -e again ]]; then await has_copies 2; await_helper; exit; fi
                  cat "$MNT/scattered/a/input" >/dev/null
                  for name in "$MNT"/absent{1..20}; do [[ ! -e $name ]]; done
                  cat "$MNT/scattered/b/input" >/dev/null
                  await has_copies 2'
    mount_storage
    job_script "$script"
    rm -r "$HITHER_CACHE"
    touch again
    remount_storage
    fail_requests lookup EIO '*absent*'
    job_script "$script"
    assert_counter faults -eq 0
}
