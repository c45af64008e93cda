#!/usr/bin/env bats
# The option --write-back, and what hither says about it.

load ../../support/helpers
load ../../support/write_back

# assert_runs_without DIR REASON: one line before the job, even with --quiet.
assert_runs_without() {
    job -q --write-back "$1" -- sh -c 'echo started >&2'
    assert "$(<"$ERR")" = "hither: running without --write-back for $1: $2."$'\n'started
}

@test "a folder that is missing, local or not writable gets a line before the job starts" {
    use_share
    mkdir local "$ARRIVED"
    touch "$ARRIVED/file"
    assert_runs_without "$TO/missing" 'there is no such folder; make it first'
    assert_runs_without "$TO/file" 'it is not a folder'
    assert_runs_without "$WORK/local" 'it is on a local disk already; if that is wrong, add --path'
    fail_requests change EROFS '*'
    assert_runs_without "$TO" 'it is not writable'
    assert ! -e "$HITHER_CACHE/output-v1"
}

@test "the flag can be repeated, and there are a variable and a config key" {
    use_share
    mkdir -p "$ARRIVED"/{a,b} "$XDG_CONFIG_HOME/hither"
    local script='echo >a/file; echo >b/file'
    write_back --write-back "$TO/a" --write-back "$TO/b" --write-back "$TO/a/" "$script"
    assert_has "$ERR" "^hither: wrote back 2 files \(2 B\) to $TO/a and one other folder, the last .* after the job ended\.\$"
    HITHER_WRITE_BACK=$TO/a:$TO/b write_back "$script"
    assert_written_back 2
    printf 'write-back = %s\n' "$TO/a" "$TO/b" >"$XDG_CONFIG_HOME/hither/config.ini"
    write_back "$script"
    assert_written_back 2
    assert -z "$(spool)"
}

@test "the job's own failure is the exit status, and its files arrive" {
    use_dir
    job_exits 3 -- sh -c 'echo data >"$TO/file"; exit 3'
    assert_arrived file
}

@test "a job that waited for its uploads is told why" {
    use_dir rtt_us=50000
    write_back 'for n in 1 2 3 4; do echo >$n; ls >/dev/null; done'
    assert_has "$ERR" '^hither: the job waited .* as it listed a folder that it was writing to \([1-4] times?\)\.$'
}

@test "it goes with --output" {
    use_dir
    write_back --output "$TO/zipped.zip" 'echo >file; echo >"$HITHER_OUTPUT/member"'
    assert_arrived file zipped.zip
}
