#!/usr/bin/env bats
# Waits for storage count only as far as they hold the job up.

load ../../support/helpers
load ../../support/samples
load why

make_data() {
    noise 2000 small/{000..099}
}

# watch_loader SAMPLE PLANT ARGUMENT...
watch_loader() {
    remount_storage
    watch "${PLANT[@]}" "$2" "$MNT/small" "${@:3}"
    assert_timed open 60
    assert_record '.thread_seconds.open > 0'
    show_sample "$1"
}

@test "a loader that keeps ahead of its trainer is no fault" {
    mount_storage rtt_us=4000
    local kind
    for kind in process thread event; do
        watch_loader "ahead-$kind" train "$kind" 0.08
        assert_healthy
        assert_report '.notes[0] | test("not counted")'
    done
}

@test "a loader that falls behind is blamed only for the time that its trainer waits" {
    mount_storage rtt_us=8000
    local kind
    for kind in process thread; do
        watch_loader "behind-$kind" train "$kind" 0.04
        assert_cause slow-opens /shared/small
        # The trainer's own steps take 0.8 s.
        assert_report '.elapsed_seconds - .findings[0].seconds | . > 0.7 and . < 1.1'
        assert_report '.predicted_seconds == null or .predicted_seconds > 0.8'
    done
}

@test "a parent that only polls for its worker does not excuse the worker's waits" {
    mount_storage rtt_us=4000
    local kind
    for kind in process thread; do
        watch_loader "polling-$kind" poll "$kind"
        assert_cause slow-opens /shared/small
        assert_report '.findings[0].seconds > .elapsed_seconds * 0.7'
    done
}

@test "nor do its idle workers, or its sleep after each child has ended" {
    mount_storage rtt_us=4000
    local kind
    for kind in poll_pool poll_children; do
        watch_loader "${kind/_/-}" "$kind"
        assert_cause slow-opens /shared/small
        assert_report '.notes == [] and (.predicted_seconds // 0) < .elapsed_seconds / 2'
    done
}

@test "the first stage of a pipeline is no fault while the next has enough to do" {
    mount_storage rtt_us=4000
    watch sh -c 'cat "$0"/small/* | "$@"' "$MNT" "${PLANT[@]}" digest 0.02
    assert_timed open 100
    show_sample pipeline
    assert_healthy
}
