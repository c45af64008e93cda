"""Forks that run no fork handlers, made while a stream is locked by another thread."""
import ctypes
import os
import platform
import signal
import threading
from pathlib import Path
from typing import Callable

from scenario import DATA, LIBC, await_served, is_served, run_scenario, wait_until

SYS_CLONE = {"x86_64": 56, "aarch64": 220}[platform.machine()]


def child_gets_the_original(fork: Callable[[], int]) -> None:
    fds = []

    def lock_a_stream() -> None:
        stream = ctypes.c_void_p(LIBC.fopen(bytes(DATA), b"r"))
        fds.append(LIBC.fileno(stream))
        LIBC.flockfile(stream)

    await_served()
    # The thread ends with the lock held. A living one might hold the interpreter's own locks too.
    threading.Thread(target=lock_a_stream).start()
    wait_until(lambda: len(os.listdir("/proc/self/task")) == 1)
    assert is_served(fds[0])
    child = fork()
    if child == 0:
        os._exit(Path(os.readlink(f"/proc/self/fd/{fds[0]}")) != DATA.resolve())
    assert os.waitpid(child, 0)[1] == 0
    os._exit(0)  # libc would wait for the stream's lock


def bare_fork() -> None:
    child_gets_the_original(LIBC._Fork)


def raw_clone() -> None:
    arguments = map(ctypes.c_long, (SYS_CLONE, signal.SIGCHLD, 0, 0, 0, 0))
    child_gets_the_original(lambda: int(LIBC.syscall(*arguments)))


if __name__ == "__main__":
    run_scenario(globals())
