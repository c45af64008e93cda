"""One process writes 1/data, and then another writes 2/done: contact.py WAY [append]

With "append" the second has begun its file before, and adds to it. Each looks at its file after the
close, so that the uploader notices that before any contact.

WAY is how the second learns of the first. With "none" it only reads a shared byte, which hither
cannot see. Both start before any file is written, and end after all are.
"""
import ctypes
import fcntl
import mmap
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable

STARTED, WRITTEN, MARKED = range(3)
way = sys.argv[1]
libc = ctypes.CDLL(None)
flags = mmap.mmap(-1, 3)
reader, writer = os.pipe()
semaphore = multiprocessing.Semaphore(0)
private = tempfile.TemporaryFile(buffering=0)
event = libc.eventfd(0, 0)
reading, writing = (open(f"/proc/self/fd/{private.fileno()}") for _ in range(2))
fcntl.flock(reading, fcntl.LOCK_SH)
progress = open("progress" if way == "open_file" else os.devnull, "w+b", 0)
if way == "pending_dir":
    os.mkdir("1/own")
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])


def until(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(0.001)


def await_end() -> None:
    os.close(writer)
    os.read(reader, 1)


WAYS: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
    "none": (lambda: None, lambda: None),
    "pipe": (lambda: os.write(writer, b"x"), lambda: os.read(reader, 1)),
    "semaphore": (semaphore.release, semaphore.acquire),
    "signal": (lambda: os.kill(os.getppid(), signal.SIGUSR1),
               lambda: signal.sigwait([signal.SIGUSR1])),
    "exit": (lambda: os._exit(0), await_end),
    "kill": (lambda: signal.raise_signal(signal.SIGKILL), os.wait),
    "private_file": (lambda: private.write(b"x"),
                     lambda: until(lambda: os.fstat(private.fileno()).st_size)),
    "eventfd": (lambda: libc.eventfd_write(event, ctypes.c_uint64(1)), lambda: os.read(event, 8)),
    "lock": (lambda: fcntl.flock(reading, fcntl.LOCK_UN),
             lambda: fcntl.flock(writing, fcntl.LOCK_EX)),
    "open_file": (lambda: progress.write(b"x"),
                  lambda: until(lambda: os.pread(progress.fileno(), 1, 0))),
    "pending_dir": (lambda: os.mkdir("1/own/next"),
                    lambda: until(lambda: os.path.isdir("1/own/next"))),
    "pending_file": (lambda: None, lambda: until(Path("1/data").exists)),
}
send, receive = WAYS[way]

if os.fork() == 0:
    until(lambda: flags[STARTED])
    time.sleep(0.05)  # in which the other begins to wait
    Path("1/data").write_text("data")
    os.stat("1/data")
    flags[WRITTEN] = 1
    send()
    until(lambda: flags[MARKED])
    os._exit(0)
if sys.argv[2:]:
    Path("2/done").write_text("started ")
flags[STARTED] = 1
receive()
until(lambda: flags[WRITTEN])
with open("2/done", "a" if sys.argv[2:] else "w") as marker:
    marker.write("done")
os.stat("2/done")
flags[MARKED] = 1
