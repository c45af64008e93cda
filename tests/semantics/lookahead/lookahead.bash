# shellcheck shell=bash
# What the tests of scouts and of kept descriptors share.

export LOOKAHEAD=$TESTS/semantics/lookahead DEEDS=$BUILD_DIR/tests/semantics/lookahead/deeds

# refuse CALL: from now on, hither starts where that call fails. See refusing.c.
refuse() {
    printf '#!/bin/bash\nexec %q %q %q "$@"\n' "${DEEDS%/*}/refusing" "$1" "$HITHER" >"$WORK/hither"
    chmod +x "$WORK/hither"
    HITHER=$WORK/hither
}

# log_lines REGEX: how many lines of the debug log match.
log_lines() {
    grep -Ec -- "$1" "$WORK/log" || true
}

# make_stacks DIR COUNT: sparse files of 1 MiB, each of which starts with its name.
make_stacks() {
    mkdir "$1"
    "$PYTHON" -c 'import sys
for n in range(int(sys.argv[2])):
    with open(f"{sys.argv[1]}/{n}.mrcs", "w") as file:
        file.write(f"{n}.mrcs")
        file.truncate(1 << 20)' "$@"
}

# Nothing is predicted, so each request is one that the job asked for.
KEEPING=(--lookahead off --cache-size 64K)

# reopening SCENARIO [ARGUMENT...]
reopening() {
    job "${KEEPING[@]}" -- "$PYTHON" "$LOOKAHEAD/reopening.py" "$@"
}

# with_open_files LIMIT COMMAND...: both the soft and the hard limit.
with_open_files() {
    (ulimit -n "$1" && "${@:2}")
}
