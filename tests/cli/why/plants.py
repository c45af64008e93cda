"""plants.py NAME ARGUMENT...: a job with one thing wrong with it, or with nothing."""
import ctypes
import fcntl
import mmap
import os
import random
import sys
import time
from typing import Callable

BLOCK = 4096
PR_SET_DUMPABLE = 4


def offsets(path: str, count: str) -> list[int]:
    blocks = random.Random(1).sample(range(os.path.getsize(path) // BLOCK), int(count))
    return [block * BLOCK for block in blocks]


def opens(directory: str, first: str = "0", count: str = "1000000") -> None:
    for name in sorted(os.listdir(directory))[int(first):][:int(count)]:
        with open(os.path.join(directory, name), "rb") as file:
            file.read()


def misses(directory: str) -> None:
    for number in range(150):
        assert not os.path.exists(f"{directory}/missing{number}")


def jumps(path: str, count: str) -> None:
    with open(path, "rb", buffering=0) as file:
        for offset in offsets(path, count):
            file.seek(offset)
            file.read(BLOCK)


def stream(path: str, passes: str = "1") -> None:
    with open(path, "rb", buffering=0) as file:
        for _ in range(int(passes)):
            file.seek(0)
            while file.read(4 * BLOCK):
                pass


def faults(path: str, count: str) -> None:
    view = mmap.mmap(os.open(path, os.O_RDONLY), 0, prot=mmap.PROT_READ)
    view.madvise(mmap.MADV_RANDOM)
    print(sum(view[offset] for offset in offsets(path, count)))


def writes(directory: str) -> None:
    for number in range(40):
        os.makedirs(f"{directory}/{number // 4}", exist_ok=True)
        with open(f"{directory}/{number // 4}/{number}", "wb") as file:
            file.write(bytes(BLOCK))


def syncs(path: str) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT)
    for _ in range(100):
        os.fsync(fd)


def lock(path: str) -> None:
    fcntl.flock(os.open(path, os.O_RDONLY), fcntl.LOCK_EX)


def queries(path: str) -> None:
    import sqlite3

    database = sqlite3.connect(path)
    for key in range(1, 40):
        assert database.execute("select * from t where rowid = ?", (key,)).fetchone()


def compute(seconds: str) -> None:
    end = time.process_time() + float(seconds)
    while time.process_time() < end:
        sum(range(10000))


def workers(count: str, seconds: str) -> None:
    for _ in range(int(count)):
        if os.fork() == 0:
            compute(seconds)
            os._exit(0)
    for _ in range(int(count)):
        os.wait()


def allocate() -> None:
    for _ in range(10):
        assert [[number] for number in range(50000)]


def multiply() -> None:
    import numpy

    matrix = numpy.ones((900, 900))
    for _ in range(3):
        assert (matrix @ matrix)[0, 0] == 900


def hidden(name: str, *arguments: str) -> None:
    """As a set-uid program is, even from its own user."""
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    PLANTS[name](*arguments)


def forever(name: str, *arguments: str) -> None:
    while True:
        PLANTS[name](*arguments)


PLANTS: dict[str, Callable[..., None]] = {
    "opens": opens, "misses": misses, "jumps": jumps, "stream": stream, "faults": faults,
    "writes": writes, "syncs": syncs, "lock": lock, "queries": queries, "compute": compute,
    "workers": workers, "allocate": allocate, "multiply": multiply, "hidden": hidden,
    "forever": forever,
}

PLANTS[sys.argv[1]](*sys.argv[2:])
