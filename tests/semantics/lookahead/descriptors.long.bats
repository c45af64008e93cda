#!/usr/bin/env bats
# As descriptors.bats, with the stacks of a real data set.

load ../../support/helpers
load lookahead

# slowfs needs a descriptor for each of the helper's and has a limit too, so there are several.
PARTS=(1 2 3 4 5 6 7 8)

make_data() {
    local part
    for part in "${PARTS[@]}"; do make_stacks "stacks$part" 2500; done
}

# many_stacks WAY
many_stacks() {
    local part dirs=() status=0
    for part in "${PARTS[@]}"; do
        MNT=$WORK/mnt$part mount_storage rtt_us=0
        dirs+=("mnt$part/stacks$part")
    done
    with_open_files 1024 reopening many "$1" "${dirs[@]}" || status=$?
    for part in "${PARTS[@]}"; do MNT=$WORK/mnt$part unmount_storage; done
    assert "$status" -eq 0
    assert "$(<"$OUT")" -le 1000
}

@test "20,000 stacks under a limit of 1024 open files, through open" {
    many_stacks by_open
}

@test "the same through fopen" {
    many_stacks by_fopen
}
