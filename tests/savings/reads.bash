# shellcheck shell=bash
# Finding out what the helper has fetched. A suite that uses this has the files marker{1..3}/data.

# Mounts storage that logs each read, for files_read.
mount_logging_storage() {
    rm -f "$WORK/reads"
    mount_storage "log=$WORK/reads"
}

# files_read REGEX: how many files have been read from, of those whose paths in the mount match.
files_read() {
    cut -d' ' -f4 "$WORK/reads" | sort -u | grep -Ec -- "$1" || true
}

# has_read REGEX N: at least that many.
has_read() {
    (($(files_read "$1") >= $2))
}

# For the end of a job that is to show that something is not fetched. The helper handles the job's
# calls in order, and a wrong guess would take it three steps: to list, to check and to fetch. So
# the job has three more files fetched, one after the other.
await_helper() {
    local marker
    for marker in marker{1..3}/data; do
        cat "$MNT/$marker" >/dev/null
        await is_cached "$marker"
    done
}

export -f files_read has_read await_helper
