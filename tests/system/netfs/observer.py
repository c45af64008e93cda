"""Looks at files on request. For each line "WAY PATH" on stdin, prints what it saw, or the error.

The ways `pread` and `fstat` use a descriptor that stays open from the first request on.
"""
import errno
import functools
import hashlib
import mmap
import os
import sys
from typing import Callable, Dict

ALL = 1 << 24


@functools.lru_cache(maxsize=None)
def held(path: str) -> int:
    return os.open(path, os.O_RDONLY)


def digest(data: bytes) -> str:
    return f"{len(data)} bytes {hashlib.sha256(data).hexdigest()[:12]}"


def describe(seen: os.stat_result) -> str:
    return f"{seen.st_size} bytes mode {seen.st_mode:o} mtime {seen.st_mtime_ns}"


def by_reading(path: str) -> str:
    with open(path, "rb") as file:
        return digest(file.read())


def by_mapping(path: str) -> str:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
        return digest(pages[:])


WAYS: Dict[str, Callable[[str], str]] = {
    "read": by_reading,
    "map": by_mapping,
    "stat": lambda path: describe(os.stat(path)),
    "pread": lambda path: digest(os.pread(held(path), ALL, 0)),
    "fstat": lambda path: describe(os.fstat(held(path))),
}


def main() -> None:
    for line in sys.stdin:
        way, path = line.split()
        try:
            print(WAYS[way](path), flush=True)
        except OSError as error:
            print(errno.errorcode[error.errno], flush=True)


if __name__ == "__main__":
    main()
