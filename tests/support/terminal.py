"""Plays a user at an interactive shell on a terminal of its own.

    terminal.py STEP...

A step is `line:TEXT` to type a line, `ctrl:C` to press Ctrl-C, or `expect:REGEX` to wait until
that appears after the last thing expected. Fails, showing the screen, if it never does.
"""
import os
import pty
import re
import select
import signal
import sys
import time
from typing import List

TIMEOUT_S = 20


class Terminal:
    def __init__(self) -> None:
        self.screen = ""
        self.seen = 0
        self.shell, self.fd = pty.fork()
        if self.shell == 0:
            # A test runner in the background ignores some of these, and that is inherited.
            for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGPIPE):
                signal.signal(number, signal.SIG_DFL)
            environment = dict(os.environ, PS1="prompt> ", TERM="dumb")
            os.execvpe("bash", ["bash", "--norc", "--noprofile", "--noediting", "-i"], environment)

    def line(self, text: str) -> None:
        os.write(self.fd, text.encode() + b"\n")

    def ctrl(self, letter: str) -> None:
        os.write(self.fd, bytes([ord(letter) - ord("@")]))

    def expect(self, pattern: str) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while True:
            match = re.compile(pattern).search(self.screen, self.seen)
            if match:
                self.seen = match.end()
                return
            if not select.select([self.fd], [], [], max(0, deadline - time.monotonic()))[0]:
                sys.exit(f"never saw {pattern!r} on this screen:\n{self.screen}")
            self.screen += os.read(self.fd, 4096).decode(errors="replace")

    def hang_up(self) -> None:
        os.close(self.fd)
        os.waitpid(self.shell, 0)


def main(steps: List[str]) -> None:
    terminal = Terminal()
    actions = {"line": terminal.line, "ctrl": terminal.ctrl, "expect": terminal.expect}
    try:
        terminal.expect("prompt> ")
        for step in steps:
            action, _, argument = step.partition(":")
            actions[action](argument)
    finally:
        terminal.hang_up()


if __name__ == "__main__":
    main(sys.argv[1:])
