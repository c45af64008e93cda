# shellcheck shell=bash
# What the tests of faults share. Load it after ../support/helpers.

FAULTS=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
export FAULTS VERIFY=$BUILD_DIR/tests/faults/verify SABOTAGE=$BUILD_DIR/tests/faults/sabotage
instrument_all_jobs

# The ways of `verify` in which the library sees each read, and all of them.
export SEEN_WAYS=read,pread,fread,sendfile,fork,flock,getc,getline
export ALL_WAYS=$SEEN_WAYS,mmap

errno() {
    "$PYTHON" -Sc "import errno; print(errno.$1)"
}

require_sabotage() {
    "$SABOTAGE" job 0 0 true &>/dev/null || require 'seccomp notifications'
}

# By the summary of the last run.
assert_cache_was_used() {
    assert_has "$ERR" ' [1-9][0-9]*% of it from the cache'
}

# fill NAME...: a run that checks these files and leaves them whole in the cache, or fails.
fill() {
    job -- bash -ec 'cached() { "$VERIFY" mmap "$@" || exit; are_cached "$@"; }
                     await cached "$@"' fill "$@"
}

are_cached() {
    local name sums
    sums=$(copies | xargs -r cksum 2>/dev/null | cut -d' ' -f1,2)
    for name; do [[ $sums == *"$(cksum <"$BACKING/$name")"* ]] || return; done
}

export -f are_cached

# cache_in_part NAME: leaves the only partial copy in the cache.
cache_in_part() {
    job_script 'dd if="$MNT/'"$1"'" of=/dev/null bs=512K skip=1 count=1 status=none
                has_partial() { [[ $(find "$HITHER_CACHE"/*/copies-* -perm 600 -size +1) ]]; }
                await has_partial'
}

# assert_recovers NAME...: the next run gets the right bytes, and the cache serves it again.
assert_recovers() {
    job -- "$VERIFY" read,mmap,pread "$@" && assert_cache_was_used
}

# start_halfway WAYS NAME...: a job with one process for each way and name, all of which have read
# half of their file by the time that this returns.
start_halfway() {
    local ways
    IFS=, read -ra ways <<<"$1"
    rm -f "$WORK/enough"
    : >"$WORK/waiting"
    start_script "for way in ${ways[*]}; do for name in ${*:2}; do"'
                      "$VERIFY" -p "$way" "$name" & readers+=($!)
                  done; done
                  for reader in "${readers[@]}"; do wait "$reader" || status=$?; done
                  exit "${status-0}"'
    await are_waiting $((${#ways[@]} * ($# - 1)))
}

are_waiting() {
    [[ -e $WORK/waiting && $(stat -c %s "$WORK/waiting") == "$1" ]]
}

# finish_reading STATUS
finish_reading() {
    touch "$WORK/enough"
    finish_job "$1"
}

# privately SCRIPT: part of a test, which may mount things that nobody else sees.
privately() {
    with_private_mounts bash -ec 'source "$SUPPORT/helpers.bash"
                                  source "$FAULTS/faults.bash"
                                  trap "touch \"\$WORK/enough\"; stop_job" EXIT'$'\n'"$1" 3>&-
}

# A run that only keeps the shared index alive, and with it whatever other runs have left there.
hold_shm() {
    "$HITHER" run -q -- sh -c 'touch "$WORK/holding"
                               while [ -e "$WORK/holding" ]; do sleep 0.2; done' \
        &>"$WORK/holder.log" 3>&- 4>&- &
    await test -e "$WORK/holding"
}
