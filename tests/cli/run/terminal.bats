#!/usr/bin/env bats
# At a terminal, the job has the keyboard, and job control works.

load ../../support/helpers

# What is expected never appears in what is typed, since the terminal echoes that.
at_terminal() {
    "$PYTHON" "$SUPPORT/terminal.py" "$@" 3>&-
}

@test "the job has the terminal, and reads from it" {
    echo 'test -t 0 -a -t 1 -a -t 2 && echo asking && read -r word </dev/tty && echo "<$word>"' >ask
    at_terminal 'line:"$HITHER" run -- sh ask' expect:asking line:hello 'expect:<hello>' \
        'expect:hither: '
}

@test "Ctrl-C ends the job, and the shell's loop around it" {
    echo 'echo "round $1"; exec sleep 60' >round
    at_terminal 'line:for i in 1 2; do "$HITHER" run -- sh round $i; done' 'expect:round 1' \
        ctrl:C 'expect:prompt> ' 'line:echo status=$?' expect:status=130
}

@test "Ctrl-C reaches a job that catches it exactly once" {
    at_terminal 'line:"$HITHER" run -- "$PYTHON" "$SCRIPTS/interrupts.py"' expect:listening \
        ctrl:C expect:interrupted line:enough 'expect:interrupts=1\s' \
        'expect:prompt> ' 'line:echo status=$?' expect:status=0
}

@test "Ctrl-Z stops the job, and fg continues it" {
    echo 'echo $$ >pid; echo asking; read -r word; echo "<$word>"; exit 5' >ask
    echo 'until [ "$(ps -o state= -p "$(cat pid)")" = T ]; do sleep 0.05; done; echo still' >check
    at_terminal 'line:"$HITHER" run -- sh ask' expect:asking \
        ctrl:Z expect:Stopped 'line:sh check' expect:still \
        line:fg 'expect:sh ask' line:hello 'expect:<hello>' \
        'expect:prompt> ' 'line:echo status=$?' expect:status=5
}
