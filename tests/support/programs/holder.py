"""Holds a file open while others change it: holder.py FILE ACTION...

Pauses once the file is open, then does each action on the descriptor and prints the result.
"""
import errno
import fcntl
import os
import sys
import time
from pathlib import Path


def pause() -> None:
    flag = Path(os.environ["WORK"], "paused")
    flag.touch()
    while flag.exists():
        time.sleep(0.01)


def act(fd: int, action: str) -> object:
    if action == "head":
        return os.pread(fd, 3, 0).hex()
    if action == "size":
        return os.fstat(fd).st_size
    fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return "locked"


def main() -> None:
    fd = os.open(sys.argv[1], os.O_RDONLY)
    pause()
    for action in sys.argv[2:]:
        try:
            print(act(fd, action))
        except OSError as error:
            print(errno.errorcode[error.errno])


main()
