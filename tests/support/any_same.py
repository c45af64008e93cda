"""any_same.py FILE: succeeds if any of the files named on stdin has the same bytes as FILE.

Their access times are left as they are, so that looking into a cache does not count as using it.
"""
import os
import sys

PIECE = 1 << 16


def same(candidate: str, wanted: str) -> bool:
    try:
        fd = os.open(candidate, os.O_RDONLY | os.O_NOATIME)
    except FileNotFoundError:  # evicted since it was listed
        return False
    with open(fd, "rb") as one, open(wanted, "rb") as other:
        while True:
            piece = one.read(PIECE)
            if piece != other.read(PIECE):
                return False
            if not piece:
                return True


if __name__ == "__main__":
    sys.exit(not any(same(line, sys.argv[1]) for line in sys.stdin.read().splitlines()))
