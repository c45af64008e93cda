"""scattered.py HOW FILE: reads pages from all over the first 8 MiB, and prints their checksum.

HOW is `pread`, `read`, `writable` (by a descriptor that could write), `map`, `private` or `shared`
(a writable map). With `again`, it reads until the storage serves no more of that, and then prints
the file's last four bytes, and whether it is longer than that.
"""
import mmap
import os
import random
import sys
import zlib
from typing import Callable, Dict

HOW, PATH = sys.argv[1:]
PAGE, PAGES = 4096, 2048
fd = os.open(PATH, os.O_RDWR if HOW in ("writable", "shared") else os.O_RDONLY)


def read(offset: int) -> bytes:
    os.lseek(fd, offset, os.SEEK_SET)
    return os.read(fd, PAGE)


def reader() -> Callable[[int], bytes]:
    maps: Dict[str, int] = {"map": mmap.ACCESS_READ, "private": mmap.ACCESS_COPY,
                            "shared": mmap.ACCESS_WRITE}
    if HOW in maps:
        view = mmap.mmap(fd, 0, access=maps[HOW])
        view.madvise(mmap.MADV_RANDOM)
        return lambda offset: view[offset:offset + PAGE]
    return read if HOW in ("read", "writable") else lambda offset: os.pread(fd, PAGE, offset)


def one_pass(count: int) -> int:
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_RANDOM)
    take, checksum = reader(), 0
    for page in random.Random(1).sample(range(PAGES), count):
        checksum = zlib.crc32(take(page * PAGE), checksum)
    return checksum


def bytes_served() -> int:
    counters = os.getxattr(os.environ["MNT"], "user.slowfs.stats").decode()
    return int(dict(pair.split("=") for pair in counters.split())["read_bytes"])


if HOW == "again":
    before = -1
    while before != (before := bytes_served()):
        checksum = one_pass(1000)
    print(checksum)
    os.lseek(fd, -4, os.SEEK_END)
    print(os.read(fd, 4), os.fstat(fd).st_size > PAGE * PAGES)
else:
    print(one_pass(1000))
