"""The other node: notifier.py WAY COMMAND...

Starts COMMAND, which is to run `reader.py notified WAY`. Once that has its file cached, this
rewrites the file as another node would, and notifies the job in that way. It prints what the job
has read afterwards.
"""
import os
import subprocess
import sys
from pathlib import Path

from channels import WAYS, Places


def main(name: str, command: list[str]) -> int:
    there = Path(os.environ["BACKING"], name)
    way = WAYS[name](Places(there, Path(os.environ["WORK"])))
    way.set_up()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        assert job.stdin and job.stdout
        way.job = int(job.stdout.readline())
        way.input = job.stdin.fileno()
        with open(there / "data", "r+b") as file:
            file.write(b"new")
        way.notify()
        sys.stdout.buffer.write(job.stdout.read())
    return job.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
