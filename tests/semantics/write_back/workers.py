"""One process writes 1/data, and then another writes 2/done: workers.py WAY

WAY is how the second learns of the first. With "none" it only reads a shared byte, which hither
cannot see. Both start before any file is written, and end after all are.
"""
import mmap
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

WRITTEN, MARKED = 0, 1
way = sys.argv[1]
flags = mmap.mmap(-1, 2)
reader, writer = os.pipe()
semaphore = multiprocessing.Semaphore(0)
private = tempfile.TemporaryFile(buffering=0)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])


def until(condition):
    while not condition():
        time.sleep(0.001)


tell, hear = {
    "none": (lambda: None, lambda: None),
    "pipe": (lambda: os.write(writer, b"x"), lambda: os.read(reader, 1)),
    "semaphore": (semaphore.release, semaphore.acquire),
    "signal": (lambda: os.kill(os.getppid(), signal.SIGUSR1),
               lambda: signal.sigwait([signal.SIGUSR1])),
    "exit": (lambda: os._exit(0), lambda: (os.close(writer), os.read(reader, 1))),
    "kill": (lambda: signal.raise_signal(signal.SIGKILL), os.wait),
    "private_file": (lambda: private.write(b"x"),
                     lambda: until(lambda: os.fstat(private.fileno()).st_size)),
    "pending_file": (lambda: None, lambda: os.stat("1/data")),
}[way]

if os.fork() == 0:
    Path("1/data").write_text("data")
    flags[WRITTEN] = 1
    tell()
    until(lambda: flags[MARKED])
    os._exit(0)
until(lambda: flags[WRITTEN])
hear()
Path("2/done").write_text("done")
os.stat("2/done")  # at which the uploader notices the close, before the exits are a contact
flags[MARKED] = 1
