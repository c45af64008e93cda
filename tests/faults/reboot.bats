#!/usr/bin/env bats
# After a power loss a copy may have its name, size and times, but not its bytes.

load ../support/helpers
load faults

make_data() {
    noise $((2 * MIB)) {whole,partial}/data
    noise $((10 * KIB)) small/data
}

lose_power() {
    require private-mounts
    mount_storage
    fill {whole,small}/data
    cache_in_part partial/data
    local copy mode
    for copy in "$HITHER_CACHE"/hither-v1/copies-*/{*,*/*}; do
        [[ -f $copy ]] || continue
        mode=$(stat -c %a "$copy")
        touch -r "$copy" times
        chmod u+w "$copy"
        # Not the end of a partial one, which says what it holds.
        head -c "$(stat -c %s "$copy")" /dev/zero | head -c $((2 * MIB)) 1<>"$copy"
        touch -r times "$copy"
        chmod "$mode" "$copy"
    done
}

# with_boot_id TEXT SCRIPT
with_boot_id() {
    printf %s "$1" >boot_id
    privately 'mount --bind boot_id /proc/sys/kernel/random/boot_id'$'\n'"$2"
}

@test "the damage in these tests is of a kind that only the reboot gives away" {
    lose_power
    local name
    for name in whole partial; do
        job_exits 1 -- "$VERIFY" mmap "$name/data"
        assert_has "$ERR" 'WRONG BYTES'
    done
}

@test "no copy from before a reboot is served, and their room is given back" {
    lose_power
    local old=("$HITHER_CACHE"/hither-v1/copies-*)
    with_boot_id "$(</proc/sys/kernel/random/uuid)" \
        'job -- "$VERIFY" "$ALL_WAYS" {whole,partial,small}/data
         fill {whole,partial,small}/data'
    assert ! -e "${old[0]}"
}

@test "a node that cannot tell whether it has rebooted uses no old copy" {
    lose_power
    with_boot_id '' 'assert_recovers {whole,partial,small}/data'
}

@test "nor is one served after the first run since the reboot was killed, at any call" {
    require_sabotage
    lose_power
    mv "$HITHER_CACHE" damaged
    with_boot_id "$(</proc/sys/kernel/random/uuid)" '
        for ((n = 1; n == 1 || status == 137; n++)); do
            rm -rf "$HITHER_CACHE"
            cp -a damaged "$HITHER_CACHE"
            status=0
            "$SABOTAGE" hither $n kill "$HITHER" run -q -- true || status=$?
            job -- "$VERIFY" mmap {whole,partial}/data
        done
        assert $n -gt 10'
}
