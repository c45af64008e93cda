"""writer_scenarios.py SCENARIO: the job reads files that it writes, or could write."""
import ctypes
import mmap
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Callable, Dict

from scenario import (DATA, LIBC, SERVED, UNSEEN_LIBC, Shell, await_served, counter, open_served,
                      run_scenario, wait_until)

OLD, NEW = b"old" * 100_000, b"new"
Write = Callable[[], object]


def create(name: str) -> int:
    fd = os.open(name, os.O_RDWR | os.O_CREAT)
    os.pwrite(fd, OLD, 0)
    return fd


def finished_files() -> None:
    Path("closed").write_bytes(OLD)
    with open("mapped", "w+b") as file:
        file.truncate(len(OLD))
    script = "import mmap, os; mmap.mmap(os.open('mapped', os.O_RDWR), 0)[:3] = b'map'"
    subprocess.check_call([sys.executable, "-c", script])
    subprocess.check_call("cat closed >redirected; mkdir tree; cp closed tree/copied; "
                          "{ sh -c 'cat closed; kill -KILL $$' >killed; } 2>/dev/null; true",
                          shell=True)
    shell = Shell()
    assert shell.ask("{ cat closed; } >by-live-shell; echo done") == "done"
    spawner = os.open("beside-child", os.O_WRONLY | os.O_CREAT)
    os.write(os.dup2(spawner, 99, inheritable=False), OLD)
    subprocess.check_call("true")
    os.close(spawner)
    os.close(99)
    for name in ("closed", "mapped", "redirected", "tree/copied", "killed", "by-live-shell",
                 "beside-child"):
        await_served(Path(name))
    assert Path("mapped").read_bytes()[:4] == b"map\0"
    Path("closed").write_bytes(NEW)
    assert Path("closed").read_bytes() == NEW


def through_descriptor(fd: int) -> Write:
    return lambda: os.pwrite(fd, NEW, 0)


def through_duplicate(fd: int) -> Write:
    twin = os.dup(fd)
    os.close(fd)
    return through_descriptor(twin)


def through_second_open(fd: int) -> Write:
    os.close(os.open(f"/proc/self/fd/{fd}", os.O_WRONLY))
    return through_descriptor(fd)


def through_map(fd: int) -> Write:
    address = LIBC.mmap(None, ctypes.c_size_t(3), mmap.PROT_READ, mmap.MAP_SHARED, fd,
                        ctypes.c_long(0))
    os.close(fd)

    def write() -> None:
        LIBC.mprotect(ctypes.c_void_p(address), ctypes.c_size_t(3), mmap.PROT_WRITE)
        ctypes.memmove(address, NEW, 3)

    return write


def through_stream(fd: int) -> Write:
    LIBC.fdopen.restype = ctypes.c_void_p
    stream = ctypes.c_void_p(LIBC.fdopen(fd, b"r+"))
    LIBC.fputs(NEW, stream)
    return lambda: LIBC.fclose(stream)


def through_child(fd: int) -> Write:
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        theirs.recv(1)
        os._exit(os.pwrite(fd, NEW, 0) != 3)
    os.close(fd)
    return lambda: (ours.send(b"!"), os.waitpid(child, 0))


def through_program(fd: int, number: int = 15) -> Write:
    os.dup2(fd, number)
    os.close(fd)
    script = f"import os; input(); print(os.pwrite({number}, b'new', 0))"
    program = subprocess.Popen([sys.executable, "-c", script], pass_fds=[number],
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    os.close(number)
    return lambda: program.communicate(b"\n")


def through_message(fd: int) -> Write:
    ours, theirs = socket.socketpair()
    socket.send_fds(ours, [b"!"], [fd])
    os.close(fd)
    return lambda: os.pwrite(socket.recv_fds(theirs, 1, 1)[1][0], NEW, 0)


def unfinished_files() -> None:
    """Each file comes to rest while it can still be written, in one way each."""
    ways: Dict[str, Callable[[int], Write]] = {
        "child": through_child, "program": through_program,
        "high": lambda fd: through_program(fd, 99), "open": through_descriptor,
        "duplicate": through_duplicate, "second": through_second_open, "map": through_map,
        "stream": through_stream, "message": through_message}
    writes = {name: way(create(name)) for name, way in ways.items()}
    Path("finished").write_bytes(OLD)
    await_served(Path("finished"))
    for _ in range(30):
        assert all(Path(name).read_bytes() == OLD for name in ways)
        time.sleep(0.05)
    for name, write in writes.items():
        write()
        assert Path(name).read_bytes()[:6] == b"newold", name


def open_served_for_writing() -> int:
    """Under hither, waits until reads through that descriptor cost no request."""
    await_served()
    fd = os.open(DATA, os.O_RDWR)

    def is_served() -> bool:
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        before = counter("read")
        os.pread(fd, 10, 100_000)
        os.lseek(fd, 200_000, os.SEEK_SET)
        os.read(fd, 10)
        return not SERVED or counter("read") == before

    wait_until(is_served)
    return fd


def own_write() -> None:
    fd = open_served_for_writing()
    os.lseek(fd, 0, os.SEEK_SET)
    before = os.read(fd, 3)
    os.write(fd, NEW)
    assert os.pread(fd, 6, 0) == DATA.read_bytes()[:6] == before + NEW


def unseen_write() -> None:
    """No wrapper sees it, and each reader must see it at once all the same."""
    other = Shell()
    earlier = open_served()
    view = mmap.mmap(os.open(DATA, os.O_RDONLY), 0, prot=mmap.PROT_READ)
    fd = open_served_for_writing()
    later = os.open(DATA, os.O_RDONLY)
    UNSEEN_LIBC.pwrite(fd, NEW, ctypes.c_size_t(3), ctypes.c_long(0))
    assert other.ask(f"head -c 3 {DATA}; echo") == "new"
    assert view[:3] == os.pread(earlier, 3, 0) == os.pread(later, 3, 0) == os.pread(fd, 3, 0) == NEW


def unseen_write_and_close() -> None:
    fd = open_served_for_writing()
    UNSEEN_LIBC.pwrite(fd, NEW, ctypes.c_size_t(3), ctypes.c_long(0))
    os.close(fd)
    assert DATA.read_bytes()[:3] == NEW


def private_map() -> None:
    ours, theirs = socket.socketpair()
    threading.Thread(target=theirs.recv, args=[1]).start()
    view = mmap.mmap(open_served(), 0, access=mmap.ACCESS_COPY)
    assert not SERVED or "hither-v1" in Path("/proc/self/maps").read_text()
    before = DATA.read_bytes()
    view[:3] = NEW
    assert DATA.read_bytes() == before and view[:] == NEW + before[3:]
    os.pwrite(os.open(DATA, os.O_WRONLY), b"far", 200_000)
    seen = view[:3], view[200_000:200_003]
    ours.send(b"!")
    assert seen == (NEW, b"far")


if __name__ == "__main__":
    run_scenario(globals())
