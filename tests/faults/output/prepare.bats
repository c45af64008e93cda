#!/usr/bin/env bats
# A spool that cannot be stored stops the run before its job, and the message gives the true cause.

load ../../support/helpers
load ../../support/output

# refused_with FAULT CAUSE: FAULT is an injection of strace's into hither's own process.
refused_with() {
    local status=0
    require strace
    traced -o calls -e "trace=${1%%:*}" -e "inject=$1" \
        "$HITHER" run --output "$WORK/out" -- touch started 2>"$ERR" || status=$?
    assert "$status" = 125
    assert_has "$ERR" "cannot prepare the output: $2"
    assert ! -e started
    assert -z "$(spool)"
}

@test "a sync of the spool's config that fails is reported with its error" {
    refused_with fdatasync:error=EDQUOT 'Disk quota exceeded'
}

@test "so is a write that stores nothing, although it leaves an older value in errno" {
    refused_with pwrite64:retval=0 'Input/output error'
}
