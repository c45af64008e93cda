# shellcheck shell=bash
# Building small libraries, and comparing what a program learns of them with a plain run.

export LOADER=$BATS_TEST_DIRNAME HOST=${FILE_DIR-}/host # make_data builds it

# piece FILE NAME VALUE [CC_ARGUMENT...]: see piece.c.
piece() {
    mkdir -p "$(dirname "$1")"
    cc -shared -fPIC -o "$1" "-DNAME=$2" "-DVALUE=$3" "$LOADER/piece.c" "${@:4}"
}

export -f piece

# host FILE [CC_ARGUMENT...]: see host.c.
host() {
    cc -D_GNU_SOURCE -o "$1" "$LOADER/host.c" -Wl,--no-as-needed "${@:2}" -ldl
}

# as_plain [OPTIONS] -- COMMAND...: it prints the same plainly, from an empty cache and from a full
# one. The log of the last run is left in $WORK/log, and the plain output in $WORK/plain.
as_plain() {
    local command=("$@") run
    while [[ ${command[0]} != -- ]]; do command=("${command[@]:1}"); done
    "${command[@]:1}" >"$WORK/plain" 3>&-
    for run in first second; do
        rm -f "$WORK/log"
        job --debug-log "$WORK/log" "$@"
        diff "$WORK/plain" "$OUT" || fail "the $run run differs"
        assert_lacks "$ERR" 'ld\.so'
    done
}

# assert_loaded_from cache|storage NAME...: by the log, that is where each came from, and only there.
assert_loaded_from() {
    local name other=cache
    [[ $1 == storage ]] || other='storage loaded-code'
    for name in "${@:2}"; do
        assert_has "$WORK/log" " load $1 .*/$name\$"
        assert_lacks "$WORK/log" " load $other .*/$name\$"
    done
}

# Libraries are loaded from the cache only where an auditor costs nothing.
require_auditor() {
    [[ $("$HITHER" run -q -- printenv LD_AUDIT) ]] ||
        { [[ ${CI-} != true ]] && skip "needs a newer glibc"; }
}
