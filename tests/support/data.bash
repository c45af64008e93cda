# shellcheck shell=bash
# Test data. Whatever is written in $BACKING is, to a job on $MNT, another node's doing.

# noise SIZE FILE...: random files, and the directories that they need.
noise() {
    local file
    for file in "${@:2}"; do
        [[ $file != */* || -d ${file%/*} ]] || mkdir -p "${file%/*}"
        head -c "$1" /dev/urandom >"$file"
    done
}

# overwrite NAME: new bytes of the same size in the same inode, which only its times give away.
overwrite() {
    head -c "$(stat -c %s "$BACKING/$1")" /dev/urandom 1<>"$BACKING/$1"
}

# hither caches a file once its mtime and ctime are 2 s old, or 3 s if they have no fraction.
wait_until_at_rest() {
    sleep "$(find "$BACKING" -printf '%T@\n%C@\n' | awk -v now="$(date +%s.%N)" '
        { left = $1 + ($1 ~ /\.0*$/ ? 3.1 : 2.1) - now; if (left > most) most = left }
        END { printf "%.2f\n", most }')"
}

# Waits until a file that is written now gets a later timestamp than all that were written before.
await_next_tick() {
    touch "$WORK/tick"
    await eval 'touch "$WORK/tock" && test "$WORK/tock" -nt "$WORK/tick"'
}

export -f await_next_tick
