#!/usr/bin/env bats
# The README's way to install.

load ../../support/helpers
load install

@test "make install into the home, which still works once it is moved, also as a module" {
    hand_over
    as_user make -C "$FILE_DIR/clone" install 'PREFIX=~/.local' >"$OUT" 2>"$ERR"
    assert_has "$OUT" "export PATH=$HOME/.local/bin"
    mv "$HOME/.local" 'moved here'
    rm -rf "$FILE_DIR/clone/build/lib"
    assert_works "$WORK/moved here/bin/hither"

    mv 'moved here' again
    as_user bash -ec 'eval "$(modulecmd bash use again/share/modulefiles)"
        eval "$(modulecmd bash load hither)"; command -v hither; man -w hither-run' >"$OUT"
    assert_has "$OUT" "^$WORK/again/bin/hither\$"
    assert_has "$OUT" "^$WORK/again/share/man/man1/hither-run.1\$"
}
