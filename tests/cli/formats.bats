#!/usr/bin/env bats
# What a release has stored still opens, and nothing in it is lost. The files in fixtures/0.1.0 were
# written by that release itself: see scripts/record-formats.

load ../support/helpers
load ../support/output

STORED=$TESTS/fixtures/0.1.0

make_data() {
    noise "$MIB" local/{a.log,'with, comma',first}
}

@test "a run's record gives the report that it gave then" {
    hither why --json "$STORED/record.json"
    # Every value is compared but the sentences, which may be reworded, and the estimate, which is of
    # what this release's `run` would do.
    jq -c --slurpfile old "$STORED/report.json" '. as $new | $old[0] | [paths(scalars) as $path |
        select($path[-1] | IN("verdict", "advice", "evidence", "predicted_seconds") | not) |
        {$path, was: getpath($path), is: ($new | getpath($path))}]' report.json >values.json
    assert_json values.json 'length > 30'
    assert_json values.json '.[] | .was == .is or (.was - .is | fabs < 1e-9)'
    assert_report '.findings[0].evidence | test("103 opens.*103 reads")'
}

@test "saved results of nodes give each of their figures to --against" {
    # In place of ssh, this runs the command here.
    mkdir bin
    printf '%s\n' '#!/bin/bash' 'exec sh -c "${*: -1}"' >bin/ssh
    chmod +x bin/ssh
    require private-mounts
    PATH=$WORK/bin:${HITHER%/*}:$PATH with_private_mounts bash -ec 'mount -t tmpfs none /srv
        mkdir -p /srv/shared/tiles
        hither nodes --json --time 0.2s --hosts n2 --against "$0"' "$STORED/nodes.json" \
        >report.json 2>"$ERR" 3>&-
    assert_report '.paths == ["/srv/shared/tiles"]'
    jq --slurpfile old "$STORED/nodes.json" '($old[0].nodes[1] | .node + .paths[0] |
        .all_cores_gflops /= .cpus) as $saved |
        [.medians[] | select(.value) | [$saved[.figure], .earlier]]' report.json >pairs.json
    assert_json pairs.json 'length >= 5'
    assert_json pairs.json '.[] | .[1] / .[0] | . > 0.999999 and . < 1.000001'
}

@test "every key of a config file takes effect" {
    require local-disk
    unset HITHER_CACHE HITHER_STATE
    install -D "$STORED/config.ini" "$XDG_CONFIG_HOME/hither/config.ini"
    job_script 'export HITHER_CACHE=~/cache-from-config
                cd "$BACKING/local"
                cat a.log "with, comma" first >/dev/null
                await is_cached local/first
                assert_not_cached local/a.log
                assert_not_cached "local/with, comma"'
    assert ! -s "$ERR"
    assert ! -e ~/elsewhere
    assert -n "$(find ~/notes -type f)"
    hither why --json ~/records
    assert_report '.exit_status == 0'
    hither cache --json
    assert_report '.cache == env.HOME + "/cache-from-config" and .reserve_bytes == 1500000'
    assert_report '.limit_bytes / 1048576 | . > 2.9 and . <= 3'
}

# recover_stored STATUS: runs `hither recover` as on the node of the killed run, with its
# boot id and with the cache and the share in the same places.
recover_stored() {
    local status=0
    jq -r .boot "$STORED"/output-v1/*/order >boot_id
    with_private_mounts bash -ec 'mount --bind boot_id /proc/sys/kernel/random/boot_id
        mount -t tmpfs none /srv
        mkdir /srv/{cache,shared}
        mount --bind "$HITHER_CACHE" /srv/cache
        mount --bind "$MNT" /srv/shared
        HITHER_CACHE=/srv/cache "$HITHER" recover --json' >report.json 2>"$ERR" 3>&- ||
        status=$?
    assert "$status" -eq "$1"
}

restore_killed_run() {
    require private-mounts
    mount_storage
    ARRIVED=$BACKING/out
    rm -rf "$ARRIVED"
    cp -r "$STORED/arrived" "$ARRIVED"
    mkdir -m 700 "$HITHER_CACHE"
    (umask 077 && cp -r "$STORED/output-v1" "$HITHER_CACHE")
}

@test "the output of a killed run is delivered, by its order and its journal" {
    restore_killed_run
    recover_stored 0
    assert_report '.outputs[0] | .destination == "/srv/shared/out" and .state == "arrived"'
    assert_arrived DONE part part/early part/late step
    holds step 2
    holds part/late /srv/shared/out/part/early
    assert -z "$(spool)"
}

@test "without that journal, the file that the run had sent before counts as another's" {
    restore_killed_run
    rm "$(spool)/journal"
    recover_stored 1
    assert_report '.outputs[0].newer == ["step"]'
    holds step 1
}
