#!/usr/bin/env bats
# Sequences in which a cache that simply hands out copies gives wrong results.

load ../../support/helpers
load traps

make_data() {
    ln -s data shortcut
    make_twin_dirs
}

@test "tail -f shows what another node appends" {
    HITHER_RECHECK='' check_script 'tail -c +1 -s 0.05 -f data --pid=$$ >"$WORK/followed" &
                                   await cmp -s "$WORK/followed" "$THERE/data"
                                   echo more >>"$THERE/data"
                                   await cmp -s "$WORK/followed" "$THERE/data"
                                   kill $!
                                   rm "$WORK/followed"'
}

@test "a reader at the end of a copy gets what another node appends" {
    HITHER_RECHECK='' check_python change_scenarios follow_another_node
}

@test "a reader at the end of a copy gets at once what its own run appends" {
    check_python change_scenarios follow_own_run
}

@test "a reader of lines gets what its own run appends" {
    check "$TRAPS/call_scenarios" following_lines
}

@test "descriptors and maps show a write through a second descriptor" {
    check_python change_scenarios second_descriptor
}

@test "descriptors and maps show a write under a second name" {
    check_python change_scenarios second_name
}

@test "a descriptor never reads another file that has got its inode number" {
    local dir=$BATS_TEST_NUMBER/served
    mount_once # on NFS that has $BACKING skipped, which is where this scenario plays
    HITHER_SKIP='' HITHER_PATH=$BACKING/$dir HITHER_RECHECK='' check_alone "$dir" \
        change_scenarios number_is_used_again
}

@test "a long map reaches as far as fstat says that the file has grown" {
    check_python change_scenarios map_of_growing_file
}

@test "a stream never gives old bytes of a file that was written and then removed" {
    check_python change_scenarios stream_of_lost_file
}

@test "a static program's write shows once it has ended" {
    require "$TRAPS/stamp_static"
    check_script '"$TRAPS/stamp_static" data NEW; assert "$(head -c 3 data)" = NEW'
}

@test "a lock that flock takes on the shell's descriptor outlives flock" {
    check_script 'exec 9<data
                 flock -s 9
                 flock -n data echo "got in from this node" || echo kept out
                 flock -n "$THERE/data" echo "got in from another" || echo kept out
                 exec 9<&-
                 flock -w 20 "$THERE/data" echo free'
    assert "$(xargs <"$OUT")" = "kept out kept out free"
}

@test "whoever takes a lock sees what its last holder wrote" {
    check_python change_scenarios lock_checks_the_file
}
