#!/usr/bin/env bats
# The help, the manual pages and the docs agree.

load ../../support/helpers

SOURCE=$TESTS/..

commands() {
    "$HITHER" --help | sed -n 's/.*? *hither \([a-z]*\).*/\1/p'
}

options_of() {
    "$HITHER" "$1" --help | sed -En 's/^  (-., )?(--[a-z-]+).*/\2/p'
}

@test "hither alone says which command answers which question" {
    local status=0
    "$HITHER" >"$OUT" 2>"$ERR" || status=$?
    assert "$status" = 2
    assert_has "$ERR" '^  Why is this job slow\? +hither why -- COMMAND$'
    assert "$(commands | xargs)" = 'run status why probe nodes stage cache where submit pack recover env'
    "$HITHER" --version >"$OUT"
    assert_has "$OUT" '^hither [0-9]+\.[0-9]+\.[0-9]+$'
}

@test "each help starts with examples, fits 80 columns and gives the exit status" {
    local command
    "$HITHER" --help >"$OUT"
    assert_lacks "$OUT" '.{81}'
    for command in $(commands); do
        "$HITHER" help "$command" >"$OUT"
        assert "$(head -n 1 "$OUT")" = Examples:
        assert_lacks "$OUT" '.{81}'
        assert_has "$OUT" 'exit status'
    done
}

@test "each command has a sound manual page with all its options, as they are typed" {
    require mandoc
    local command option
    mandoc -T lint -W warning "$BUILD_DIR"/share/man/man1/*.1
    for command in $(commands); do
        assert_has "$BUILD_DIR/share/man/man1/hither.1" "hither..$command "
        mandoc -T utf8 "$BUILD_DIR/share/man/man1/hither-$command.1" | sed 's/.\x08//g' >page
        assert -n "$(options_of "$command")"
        for option in $(options_of "$command"); do assert_has page " $option( |\$)"; done
        "$HITHER" "$command" --help | sed -n '2,/^$/s/^  //p' >examples
        assert -s examples
        assert "$(grep -cFf examples page)" -ge "$(wc -l <examples)"
        assert -f "$SOURCE/$(grep -o 'docs/.*\.md' page)"
    done
}

@test "the list of what is stable has each option of each command" {
    local command option
    for command in $(commands); do
        grep -E "^\\| (\`$command\`|All) \\|" "$SOURCE/docs/stability.md" >row
        for option in $(options_of "$command"); do assert_has row "${option}[ \`]"; done
    done
}

@test "each link in the docs leads to a file, and to a heading that it has" {
    local page link target
    for page in "$SOURCE"/*.md "$SOURCE"/docs/{,*/}*.md "$TESTS"/*/*/README.md; do
        while read -r link; do
            target=$page
            [[ $link == \#* ]] || target=${page%/*}/${link%#*}
            assert -e "$target"
            [[ $link == *\#* ]] || continue
            sed -n 's/^#\+ //p' "$target" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9\n-' >headings
            assert_has headings "^${link#*#}\$"
        done < <(grep -o '\]([^):]*)' "$page" | tr -d ']()')
    done
}

@test "the check of the layers catches an include that points up" {
    cp -r "$SOURCE/src" .
    "$SOURCE/scripts/layers" src
    echo '#include "view/message.h"' >>src/cache/quota.c
    echo '#include "util/text.h"' >>src/preload/start.c
    "$SOURCE/scripts/layers" src >"$OUT" || touch failed
    assert -e failed
    assert_has "$OUT" '^cache/quota.c:.*view/message.h'
    assert_has "$OUT" '^src/preload may use only: preload client shm sys$'
}

@test "the check of the words catches an old one in a name, and lets comments and messages be" {
    mkdir src
    printf '%s\n' '/* a folder */ const char *keyboard = "a \"folder\"";' 'long ftell(void);' >src/fine.c
    "$SOURCE/scripts/words" src
    printf '%s\n' '/* two' 'lines */ int MAX_FOLDERS;' >src/crew.h
    "$SOURCE/scripts/words" src >"$OUT" || touch failed
    assert -e failed
    assert_has "$OUT" '^crew.h:2 MAX_FOLDERS: say "dir"$'
    assert_has "$OUT" '^crew.h crew.h: say "workers"$'
}
