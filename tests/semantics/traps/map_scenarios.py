"""Scenarios about maps of copies, their locks, and descriptors that are hard to send back."""
import ctypes
import fcntl
import mmap
import multiprocessing
import os
import resource
import signal
import subprocess
import threading
import time
from pathlib import Path
from typing import Callable, Iterator

from scenario import (DATA, LIBC, SERVED, Partner, Shell, await_served, counter, map_file,
                      open_served, run_scenario, wait_until)


def mapped_copy() -> mmap.mmap:
    fd = open_served()
    view = mmap.mmap(fd, 0, prot=mmap.PROT_READ)
    os.close(fd)
    assert not SERVED or "hither-v1" in Path("/proc/self/maps").read_text()
    return view


def write(text: bytes = b"NEW") -> None:
    with DATA.open("r+b") as file:
        file.write(text)


def own_write() -> None:
    view = mapped_copy()
    write()
    assert view[:3] == b"NEW"


def notified_through_a_pipe() -> None:
    shell = Shell()
    view = mapped_copy()
    shell.run("printf NEW 1<>data")
    assert view[:3] == b"NEW"


def written_by_a_program_without_the_library() -> None:
    shell = Shell(outside=True)
    view = mapped_copy()
    shell.run("printf NEW 1<>data")
    assert view[:3] == b"NEW"


def with_forked_writer(wait: Callable[[mmap.mmap], object], notify: Callable[[], object]) -> None:
    """Neither side makes a call that hither wraps once the file has been written."""
    view = mapped_copy()
    writer = os.fork()
    if writer == 0:
        write()
        notify()
        signal.pause()
    signal.alarm(30)
    wait(view)
    assert view[:3] == b"NEW"
    assert signal.getsignal(signal.SIGURG) == signal.SIG_DFL
    os.kill(writer, signal.SIGKILL)


def notified_by_a_semaphore() -> None:
    done = multiprocessing.get_context("fork").Semaphore(0)
    with_forked_writer(lambda _: done.acquire(), done.release)


def with_that_signal_blocked() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
    notified_by_a_semaphore()


def timed_wait_is_not_cut_short() -> None:
    shared = mmap.mmap(-1, 64)
    semaphore = ctypes.byref(ctypes.c_char.from_buffer(shared))
    LIBC.sem_init(semaphore, 1, 0)
    waiter = Path(f"/proc/{os.getpid()}/wchan")
    view = mapped_copy()
    if os.fork() == 0:
        wait_until(lambda: "futex" in waiter.read_text())
        write()
        LIBC.sem_post(semaphore)
        os._exit(0)
    assert LIBC.sem_timedwait(semaphore, (ctypes.c_long * 2)(int(time.time()) + 60)) == 0
    assert view[:3] == b"NEW"


def watching_the_map_itself() -> None:
    def watch(view: mmap.mmap) -> None:
        while view[:3] != b"NEW":
            pass

    with_forked_writer(watch, lambda: None)


def advice_outlasts_a_write() -> None:
    view = mapped_copy()
    view.madvise(mmap.MADV_DONTFORK)
    view.madvise(mmap.MADV_RANDOM)
    write()
    ours = Path("/proc/self/smaps").read_text().split(f"{DATA.resolve()}\n")[1]
    assert {"dc", "rr"} <= set(ours.split("VmFlags:")[1].splitlines()[0].split())


def is_locked(shell: Partner) -> bool:
    return shell.ask("flock -n data echo free || echo locked") == "locked"


def map_keeps_its_flock() -> None:
    shell = Shell()
    fd, other = open_served(), open_served()
    address = map_file(fd, 4096)
    map_file(other, 4096)
    fcntl.flock(fd, fcntl.LOCK_EX)
    os.close(fd)
    assert is_locked(shell)
    LIBC.munmap(ctypes.c_void_p(address), ctypes.c_size_t(4096))
    wait_until(lambda: not is_locked(shell))  # the other map has no part in the lock


def later_map_keeps_the_flock() -> None:
    shell = Shell()
    fd = open_served()
    fcntl.flock(fd, fcntl.LOCK_EX)
    map_file(fd, os.fstat(fd).st_size)
    os.close(fd)
    assert is_locked(shell)


def use_up_descriptors() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    while LIBC.dup(1) >= 0:
        pass


def no_descriptor_to_spare() -> None:
    shell = Shell()
    fd = open_served()
    stream = ctypes.c_void_p(LIBC.fopen(b"data", b"r"))
    os.read(fd, 1)
    use_up_descriptors()
    shell.run("printf NEW 1<>data")
    assert os.read(fd, 2) == b"EW"
    assert LIBC.fgetc(stream) == ord("N")


def no_descriptor_to_spare_with_threads() -> None:
    shell = Shell()
    fd = open_served()
    size = os.fstat(fd).st_size
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    use_up_descriptors()
    shell.run("printf NEW 1<>data; printf end >>data")
    assert os.read(fd, 1) + os.read(fd, 2) == b"NEW"
    assert os.pread(fd, 9, size) == b"end"
    assert os.fstat(fd).st_size == size + 3


def map_with_no_descriptor_to_spare() -> None:
    shell = Shell()
    view = mapped_copy()
    use_up_descriptors()
    shell.run("printf NEW 1<>data")
    os.closerange(32, 64)
    shell.run(":")
    assert view[:3] == b"NEW"


def many_held(count: int) -> Iterator[int]:
    await_served()
    return (os.open(DATA, os.O_RDONLY) for _ in range(count))


def fork_with_many_held() -> None:
    held = list(many_held(300))
    before = counter("open")
    subprocess.run("true", preexec_fn=lambda: None, check=True)
    assert counter("open") - before < 40
    for fd in held[0], held[-1]:
        subprocess.run(["head", "-c5"], stdin=fd, stdout=subprocess.DEVNULL, check=True)
        assert os.lseek(fd, 0, os.SEEK_CUR) == 5


def child_finds_the_transaction_s_lock() -> None:
    import sqlite3

    database = sqlite3.connect("db", isolation_level=None)

    def is_local() -> bool:
        before = counter("lock")
        database.execute("select * from t").fetchall()
        return not SERVED or counter("lock") == before

    wait_until(is_local)
    database.execute("begin")
    database.execute("select * from t").fetchall()
    assert subprocess.run(["sqlite3", "db", "insert into t values (2)"], check=False,
                          stderr=subprocess.DEVNULL).returncode != 0


def hang(*requests: str) -> None:
    """As hang_requests in storage.bash, but it lets all other kinds go on."""
    draft = Path(os.environ["WORK"], "next-faults")
    draft.write_text("".join(f"{request} hang *\n" for request in requests))
    draft.replace(draft.with_name("faults"))


def read_ahead_during_a_write() -> None:
    """A map of a locked file stays on the original, and so has the helper open that to fill the
    page cache. After the first write, an open drops the file's pages."""
    writer = Shell(outside=True)
    writer.run(f"exec 5<>{DATA}; cat {DATA} >/dev/null")
    fd = os.open(DATA, os.O_RDONLY)
    fcntl.flock(fd, fcntl.LOCK_SH)
    hang("open")
    view = mmap.mmap(fd, 0, mmap.MAP_PRIVATE)
    wait_until(lambda: counter("faults") >= 1)
    writer.run("printf now >&5")
    hang("open", "write")
    before = counter("faults")
    writer.run("printf new >&5 & true")
    wait_until(lambda: counter("faults") > before)
    hang("write")
    time.sleep(0.5)  # for the reads that must not come yet
    hang()
    writer.run("wait")
    assert view[:6] == b"nownew"


if __name__ == "__main__":
    run_scenario(globals())
