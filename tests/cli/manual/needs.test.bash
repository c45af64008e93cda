# shellcheck shell=bash
need mandoc mandoc have mandoc
need tmux tmux have tmux
need zsh zsh have zsh
need fish fish have fish
