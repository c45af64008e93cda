"""plants.py NAME ARGUMENT...: a job with one thing wrong with it, or with nothing."""
import ctypes
import fcntl
import mmap
import os
import random
import sys
import time
from typing import Any, Callable

BLOCK = 4096
PR_SET_DUMPABLE = 4


def offsets(path: str, count: str) -> list[int]:
    blocks = random.Random(1).sample(range(os.path.getsize(path) // BLOCK), int(count))
    return [block * BLOCK for block in blocks]


def opens(directory: str, first: str = "0", count: str = "1000000") -> None:
    for name in sorted(os.listdir(directory))[int(first):][:int(count)]:
        with open(os.path.join(directory, name), "rb") as file:
            file.read()


def flat(directory: str) -> None:
    for number in range(100):
        with open(f"{directory}/{number}", "wb") as file:
            file.write(bytes(BLOCK))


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


def multiply(count: str = "3") -> None:
    import numpy

    matrix = numpy.ones((900, 900))
    for _ in range(int(count)):
        assert (matrix @ matrix)[0, 0] == 900


def relist(directory: str, count: str) -> None:
    for name in sorted(os.listdir(directory))[:int(count)]:
        with open(os.path.join(directory, name), "rb") as file:
            file.read()
        os.listdir(directory)


def unpack(path: str, count: str) -> None:
    """Takes one piece from a compressed file at a time, and unpacks all of it for that."""
    import gzip

    for number in range(int(count)):
        with gzip.open(path) as file:
            assert file.read()[number:]


def epochs(path: str, count: str, seconds: str) -> None:
    """Reads a file anew for each pass, but its work on that is real."""
    for _ in range(int(count)):
        with open(path, "rb") as file:
            file.read()
            compute(seconds)


def pieces(path: str, first_mode: str) -> None:
    """Adds one image at a time to a stack, and then brings its header up to date."""
    for number in range(40):
        with open(path, "ab" if os.path.exists(path) else first_mode) as file:
            file.write(bytes(16 * BLOCK))
        with open(path, "r+b") as file:
            file.read(1024)
            file.seek(0)
            file.write(number.to_bytes(4, "little"))


def chunks(directory: str) -> None:
    """Writes each file under another name first, as Zarr does."""
    names = [f"{directory}/{number // 10}/{number}" for number in range(40)]
    for name in names:
        os.makedirs(os.path.dirname(name), exist_ok=True)
        with open(f"{name}.partial", "wb") as file:
            file.write(bytes(BLOCK))
        os.replace(f"{name}.partial", name)
    assert all(os.path.getsize(name) == BLOCK for name in names)


def checkpoints(directory: str) -> None:
    for _ in range(4):
        with open(f"{directory}/new", "wb") as file:
            file.write(b"weights " * (1 << 20))
        os.rename(f"{directory}/new", f"{directory}/last")


def notified(directory: str) -> None:
    """Gets a message from the network before each open."""
    import socket

    names = sorted(os.listdir(directory))[:10]
    with socket.socket(type=socket.SOCK_DGRAM) as channel:
        channel.bind(("127.0.0.1", 0))
        for name in names * 20:
            channel.sendto(b"!", channel.getsockname())
            channel.recv(1)
            with open(os.path.join(directory, name), "rb") as file:
                file.read()


def train(directory: str, kind: str, step: str) -> None:
    """A loader in a thread or a process feeds a trainer, whose GPU is a sleep or a timeout."""
    import multiprocessing
    import queue
    import threading

    def load() -> None:
        for batch in range(20):
            opens(directory, str(batch * 3), "3")
            batches.put(batch)

    batches: Any = multiprocessing.Queue(2) if kind == "process" else queue.Queue(2)
    (multiprocessing.Process if kind == "process" else threading.Thread)(target=load).start()
    for _ in range(20):
        batches.get()
        if kind == "event":
            threading.Event().wait(float(step))
        else:
            time.sleep(float(step))


def poll(directory: str, kind: str) -> None:
    """Sleeps until a thread or a process has read its files."""
    import multiprocessing
    import threading

    worker = (multiprocessing.Process if kind == "process" else threading.Thread)(
        target=opens, args=(directory, "0", "60"))
    worker.start()
    while worker.is_alive():
        time.sleep(0.05)


def poll_pool(directory: str) -> None:
    """All of its threads but one soon have nothing to do."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(4) as pool:
        tasks = [pool.submit(opens, directory, str(first), count)
                 for first, count in ((0, "1"), (1, "1"), (2, "1"), (3, "57"))]
        while not all(task.done() for task in tasks):
            time.sleep(0.05)


def poll_children(directory: str) -> None:
    """With a timeout, Python polls for each child."""
    import subprocess

    names = sorted(os.listdir(directory))
    for first in range(0, 60, 4):
        subprocess.run(["cat", *names[first:first + 4]], cwd=directory, timeout=100, check=True)


def digest(seconds: str) -> None:
    while os.read(0, 2000):
        compute(seconds)


def hidden(name: str, *arguments: str) -> None:
    """As a set-uid program is, even from its own user."""
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    PLANTS[name](*arguments)


def forever(name: str, *arguments: str) -> None:
    while True:
        PLANTS[name](*arguments)


ALL: list[Callable[..., None]] = [
    opens, flat, misses, jumps, stream, faults, writes, syncs, lock, queries, compute, workers,
    allocate, multiply, relist, unpack, epochs, pieces, chunks, checkpoints, notified, train, poll,
    poll_pool, poll_children, digest, hidden, forever]
PLANTS = {plant.__name__: plant for plant in ALL}

PLANTS[sys.argv[1]](*sys.argv[2:])
