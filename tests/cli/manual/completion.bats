#!/usr/bin/env bats
# The completions, in the real shells on a real terminal.

load ../../support/helpers

terminal() {
    tmux -S "$WORK/tmux" -f /dev/null "$@" 3>&- 4>&-
}

screen_has() {
    terminal capture-pane -p >screen && grep -Fq -- "$1" screen
}

# completes TYPED EXPECTED
completes() {
    terminal send-keys C-u C-l
    terminal send-keys -l "$1"
    terminal send-keys Tab
    await screen_has "$2" || fail "'$1' gave: $(cat screen)"
}

# assert_completion SHELL...: which must print "ready" once it has been set up.
assert_completion() {
    require tmux "$1"
    mkdir nvme-disk
    touch nvme-notes report.json
    terminal new-session -d -x 120 env PATH="$BUILD_DIR/bin:$PATH" "$@"
    # shellcheck disable=SC2034 # the teardown stops it
    JOB=$(terminal display -p '#{pid}')
    await screen_has ready
    completes 'hither reco' 'hither recover'
    completes 'hither run --cache-r' 'hither run --cache-reserve'
    completes 'hither run --cache nvme' 'hither run --cache nvme-disk/'
    completes 'hither run --cache=nvme' 'hither run --cache=nvme-disk/'
    completes 'hither cache --cache nvme-disk veri' 'nvme-disk verify'
    completes 'hither why repo' 'hither why report.json'
    completes 'hither nodes --against repo' '--against report.json'
    completes 'hither run -q -- sha256s' 'hither run -q -- sha256sum'
    completes 'hither why -- cat repo' 'hither why -- cat report.json'
}

@test "bash" {
    echo "source '$BUILD_DIR/share/bash-completion/completions/hither'; echo ready" >rc
    assert_completion bash --rcfile rc
}

@test "zsh" {
    echo "fpath+=('$BUILD_DIR/share/zsh/site-functions'); autoload compinit; compinit -u -D
        bindkey -e; echo ready" >"$HOME/.zshrc"
    assert_completion zsh -d
}

@test "fish" {
    assert_completion fish -N -C "set fish_autosuggestion_enabled 0
        source '$BUILD_DIR/share/fish/vendor_completions.d/hither.fish'; echo ready"
}
