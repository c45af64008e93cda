# shellcheck shell=bash
# Another node changes cached files, and each change must show when promise 2 says. Every way of
# looking has a file of its own, so that none is helped by another. KIND is as for `use_storage`.

CHANGES=(overwrite backdate append truncate replace delete revoke withdraw)
WAYS=(read map stat pread fstat)
SIZE=$((300 * KIB))

# change CHANGE/WAY
change() {
    local file=$BACKING/$1 mtime
    case ${1%/*} in
    overwrite) overwrite "$1" && await_times_of_writes ;;
    backdate) mtime=$(stat -c %y "$file") && overwrite "$1" && touch -d "$mtime" "$file" ;;
    append) echo more >>"$file" && await_times_of_writes ;;
    truncate) truncate -s 1000 "$file" ;;
    replace) noise "$SIZE" "$file.new" && touch -r "$file" "$file.new" && mv "$file.new" "$file" ;;
    delete) rm "$file" ;;
    revoke) chmod 600 "$file" ;;
    withdraw) chmod 600 "$file" && truncate -s 1000 "$file" ;;
    esac
}

# look CHANGE/WAY: what the job sees.
look() {
    ask "${1#*/}" "$MNT/$1"
}

# truth CHANGE/WAY [OTHER_WAY]: what the same user sees on the node that made the change.
truth() {
    echo "${2:-${1#*/}} $BACKING/$1" | "${AS_USER[@]}" "$PYTHON" -IS observer.py
}

start_observer() {
    start_job "$@" -- "$PYTHON" -IS observer.py
}

read_and_cached() {
    local name
    for name; do ask read "$MNT/$name" >/dev/null; done
    has_copies $#
}

# observe_cached KIND [OPTIONS]: starts a job that has all of $CASES cached, and holds them open.
observe_cached() {
    use_storage "$1"
    CASES=()
    local name
    for name in "${CHANGES[@]}"; do CASES+=("${WAYS[@]/#/$name/}"); done
    noise "$SIZE" "${CASES[@]/#/$BACKING/}"
    wait_until_at_rest

    start_observer "${@:2}"
    await read_and_cached "${CASES[@]}"
    declare -gA BEFORE
    for name in "${CASES[@]}"; do BEFORE[$name]=$(look "$name"); done
    assert "$(count_descriptors_on_copies)" -eq $((2 * ${#CHANGES[@]}))
}

count_descriptors_on_copies() {
    find "/proc/$(pgrep -P "$JOB" python)/fd" -lname "$HITHER_CACHE/*/copies-*/*" | wc -l
}

# expect CHANGE/WAY SEEN EXPECTED: collects what is wrong, for assert_all_as_expected.
expect() {
    [[ $2 == "$3" ]] || echo "$1: saw $2, not $3" >>wrong
}

assert_all_as_expected() {
    [[ ! -e wrong ]] || fail "$(<wrong)"
}

# A descriptor keeps its file, and its right to read it, whatever becomes of the name. But one on
# a copy cannot revert to an original that it may no longer open, so it fails once that changes.
expect_change() {
    case $1 in
    replace/pread | replace/fstat | delete/pread | delete/fstat | revoke/pread)
        expect "$1" "$2" "${BEFORE[$1]}"
        ;;
    revoke/fstat | withdraw/fstat) expect "$1" "$2" "$(truth "$1" stat)" ;;
    withdraw/pread) expect "$1" "$2" ESTALE ;;
    *) expect "$1" "$2" "$(truth "$1")" ;;
    esac
}

# check_recheck KIND SECONDS: each change comes just after a look, which is the worst moment.
check_recheck() {
    observe_cached "$1" --recheck "$2"
    local name
    for name in "${CASES[@]}"; do
        look "$name" >/dev/null
        change "$name"
        case $2/$name in
        0/*/pread | 0/*/fstat) sleep 0.1 ;;
        0/*) ;;
        *) sleep "$2" ;;
        esac
        expect_change "$name" "$(look "$name")"
    done
    end_job
    assert_all_as_expected
}

# The question itself notifies the job, so an open must see the change at once. The other ways of
# looking have 3 s.
check_default() {
    observe_cached "$1"
    local name later=()
    for name in "${CASES[@]}"; do
        look "$name" >/dev/null
        change "$name"
        case $name in
        */read | */map) expect_change "$name" "$(look "$name")" ;;
        *) later+=("$name") ;;
        esac
    done
    sleep 3
    for name in "${later[@]}"; do expect_change "$name" "$(look "$name")"; done
    end_job
    assert_all_as_expected
}

# The first run lives on, and with it all that the shared index knows of the files.
check_new_run() {
    observe_cached "$1" --recheck never
    local name seen
    for name in "${CASES[@]}"; do
        look "$name" >/dev/null
        change "$name"
        seen=$(echo "${name#*/} $MNT/$name" |
            "${AS_USER[@]}" "$HITHER" run -q --recheck never -- "$PYTHON" -IS observer.py)
        expect "$name" "$seen" "$(truth "$name")"
    done
    end_job
    assert_all_as_expected
}

# On MooseFS, two versions of one size from the same second have the same attributes. The job
# reads the first, which leaves it in the client's cache. Only the second may ever be copied.
check_same_second() {
    use_storage "$1"
    start_observer --recheck 0
    await write_twice_in_one_second
    expect twice/read "$(look twice/read)" "$(truth twice/read)"
    await read_and_cached twice/read
    assert_cached twice/read
    expect twice/read "$(look twice/read)" "$(truth twice/read)"
    end_job
    assert_all_as_expected
}

write_twice_in_one_second() {
    noise "$SIZE" "$BACKING/twice/read"
    local first
    first=$(stat -c '%Y %Z' "$BACKING/twice/read")
    look twice/read >/dev/null
    overwrite twice/read
    [[ $(stat -c '%Y %Z' "$BACKING/twice/read") == "$first" ]]
}
