"""reopening.py SCENARIO [ARGUMENT...]: jobs that reopen files which the cache has no room for."""

import ctypes
import errno
import fcntl
import mmap
import os
import random
import re
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Callable

Use = Callable[[int], Any]  # of a descriptor

MNT, BACKING = Path(os.environ["MNT"]), Path(os.environ["BACKING"])
DATA = MNT / "data"
FAR = 500_000  # an offset

LIBC = ctypes.CDLL(None, use_errno=True)
LIBC.fopen.restype = ctypes.c_void_p


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def open_requests(mount: Path = MNT) -> int:
    return int(re.findall(rb"\bopen=(\d+)", os.getxattr(mount, "user.slowfs.stats"))[0])


def by_open(path: Path, offset: int = FAR) -> bytes:
    fd = os.open(path, os.O_RDONLY)
    os.lseek(fd, offset, os.SEEK_CUR)
    data = os.read(fd, 100)
    os.close(fd)
    return data


def by_fopen(path: Path, offset: int = FAR) -> bytes:
    stream = ctypes.c_void_p(LIBC.fopen(bytes(path), b"r"))
    assert stream, os.strerror(ctypes.get_errno())
    data = ctypes.create_string_buffer(100)
    LIBC.fseek(stream, ctypes.c_long(offset), os.SEEK_CUR)
    size = LIBC.fread(data, ctypes.c_size_t(1), ctypes.c_size_t(100), stream)
    assert LIBC.fclose(stream) == 0
    return data.raw[:size]


def truth(path: Path, offset: int = FAR) -> bytes:
    return by_open(BACKING / path.relative_to(MNT), offset)


def open_kept(path: Path = DATA, flags: int = 0) -> int:
    """Returns a descriptor whose open cost no request. Python's own open would add O_CLOEXEC."""
    opened: list[int] = []

    def is_free() -> bool:
        by_open(path)
        before = open_requests()
        fd = LIBC.open(bytes(path), os.O_RDONLY | flags)
        assert fd >= 0
        if open_requests() == before:
            opened.append(fd)
        else:
            os.close(fd)
        return bool(opened)

    wait_until(is_free)
    return opened[0]


def keep(path: Path = DATA) -> None:
    os.close(open_kept(path))


def repeats(way: str) -> None:
    keep()
    before = open_requests()
    for offset in random.Random(1).sample(range(FAR), 200):
        assert globals()[way](DATA, offset) == truth(DATA, offset)
    print(open_requests() - before)


def many(way: str, *names: str) -> None:
    """Prints the open requests of the last of three passes. Each directory is in its own mount."""
    directories = [Path(name).absolute() for name in names]
    paths = sorted(path for directory in directories for path in directory.iterdir())

    def requests() -> int:
        return sum(open_requests(directory.parent) for directory in directories)

    for seed in range(3):
        before = requests()
        random.Random(seed).shuffle(paths)
        for path in paths:
            assert globals()[way](path, 0) == path.name.encode().ljust(100, b"\0")
    print(requests() - before)


def describe(fd: int) -> object:
    info = Path(f"/proc/self/fdinfo/{fd}").read_text()
    return (fd, os.lseek(fd, 0, os.SEEK_CUR), fcntl.fcntl(fd, fcntl.F_GETFL),
            fcntl.fcntl(fd, fcntl.F_GETFD), os.readlink(f"/proc/self/fd/{fd}"), info,
            sorted(os.listdir("/proc/self/fd")), os.fstat(fd).st_ino)


def looks() -> None:
    """Prints what a job can see of a descriptor, which is to be the same without hither."""
    is_plain = "LD_PRELOAD" not in os.environ
    spare = [os.open("/dev/null", os.O_RDONLY) for _ in range(4)]
    for hole, flags in (None, 0), (spare[2], os.O_CLOEXEC), (spare[0], 0), (0, os.O_CLOEXEC):
        if hole is not None:
            os.close(hole)
        fd = LIBC.open(bytes(DATA), flags) if is_plain else open_kept(flags=flags)
        print(describe(fd))
        os.read(fd, 10)
        os.close(fd)

    for flags in os.O_NONBLOCK, os.O_APPEND, os.O_NOATIME:
        fd = os.open(DATA, os.O_RDONLY) if is_plain else open_kept()
        fcntl.fcntl(fd, fcntl.F_SETFL, flags)
        os.close(fd)
        for asked in 0, flags:
            fd = os.open(DATA, asked)
            print(describe(fd))
            os.close(fd)


def assert_not_reused(fd: int, offset_of_twin: Callable[[], int]) -> None:
    """`fd` has a twin somewhere, which shares its offset."""
    os.lseek(fd, 1234, os.SEEK_SET)
    os.close(fd)
    for _ in range(5):
        assert by_open(DATA) == truth(DATA)
    keep()
    assert offset_of_twin() == 1234


def duplicated() -> None:
    ways: list[Use] = [LIBC.dup, os.dup, lambda fd: os.dup2(fd, 50),
                       lambda fd: os.dup2(fd, 51, inheritable=False),
                       lambda fd: fcntl.fcntl(fd, fcntl.F_DUPFD, 60)]
    for duplicate in ways:
        for closes_original in True, False:
            fd = open_kept()
            twin = duplicate(fd)
            if not closes_original:
                fd, twin = twin, fd
            assert_not_reused(fd, lambda: os.lseek(twin, 0, os.SEEK_CUR))
            os.close(twin)


def lent() -> None:
    """A duplicate that is closed in time, as numpy's is, leaves the descriptor fit for reuse."""
    keep()
    before = open_requests()
    for turn in range(100):
        fds = [os.open(DATA, os.O_RDONLY)]
        fds.insert(turn % 2, os.dup(fds[0]))
        assert os.read(fds[0], 100) == truth(DATA, 0)
        for fd in fds:
            os.close(fd)
    assert open_requests() - before <= 2

    def through_duplicate(use: Use) -> Use:
        def use_and_close(fd: int) -> None:
            twin = os.dup(fd)
            use(twin)
            os.close(twin)
        return use_and_close

    assert_fresh_after(through_duplicate(lambda fd: fcntl.flock(fd, fcntl.LOCK_SH)))
    assert_fresh_after(through_duplicate(os.dup))


def closes_streams() -> None:
    """Prints where fclose leaves an offset that is shared with a duplicate, and with a parent."""
    LIBC.fdopen.restype = ctypes.c_void_p

    def begun(stream: int) -> ctypes.c_void_p:
        LIBC.fgetc(ctypes.c_void_p(stream))
        return ctypes.c_void_p(stream)

    fd = open_kept() if "LD_PRELOAD" in os.environ else os.open(DATA, os.O_RDONLY)
    LIBC.fclose(begun(LIBC.fdopen(os.dup(fd), b"r")))
    print(os.lseek(fd, 0, os.SEEK_CUR))
    stream = begun(LIBC.fopen(bytes(DATA), b"r"))
    if not os.fork():
        os._exit(LIBC.fclose(stream))
    os.wait()
    print(os.lseek(LIBC.fileno(stream), 0, os.SEEK_CUR))


def rewritten() -> None:
    """The job's own writes behind the mount are no input to it, and so end no check."""
    path = MNT / "rewritten"
    for letter in b"A", b"B", b"C":
        fd = os.open(BACKING / path.name, os.O_WRONLY)
        os.write(fd, letter * 2 * FAR)
        os.close(fd)
        assert letter == b"A" or by_open(path, 0) == by_open(path) == letter * 100
        wait_until(lambda: by_open(path, 0) == letter * 100)
        keep(path)
        by_open(path, 0)


def notices() -> None:
    """Another node changes `notice`, and then each of the small files. Prints how many of those it
    found changed. Each of them tells it that the notice is new."""
    paths, found = sorted((MNT / "small").iterdir()), 0
    random.Random(1).shuffle(paths)
    for number, path in enumerate(paths):
        if number == len(paths) // 3:
            os.write(1, b"ready\n")
        is_new = path.read_bytes().startswith(b"new")
        found += is_new
        assert (MNT / "notice").read_bytes() == b"new" or not is_new, path
    print(found)


def sent() -> None:
    here, there = socket.socketpair()
    fd = open_kept()
    socket.send_fds(here, [b"x"], [fd])
    assert_not_reused(fd, lambda: os.lseek(socket.recv_fds(there, 1, 1)[1][0], 0, os.SEEK_CUR))


def inherited() -> None:
    def forked(_: int) -> int:
        return os.fork() or os.execvp("sleep", ["sleep", "60"])

    def spawned(_: int) -> int:
        return os.posix_spawnp("sleep", ["sleep", "60"], os.environ)

    def vforked(fd: int) -> int:
        return subprocess.Popen(["sleep", "60"], pass_fds=[fd]).pid

    def by_system(_: int) -> int:
        os.system('sleep 60 & echo $! >"$WORK/pid"')
        return int(Path(os.environ["WORK"], "pid").read_text())

    for start in forked, spawned, vforked, by_system:
        fd = open_kept()
        child = start(fd)
        try:
            assert_not_reused(
                fd, lambda: int(Path(f"/proc/{child}/fdinfo/{fd}").read_text().split()[1]))
        finally:
            os.kill(child, 9)


def closed_by_child() -> None:
    fd = open_kept()
    os.lseek(fd, 1234, os.SEEK_SET)
    if not os.fork():
        os.close(fd)
        by_open(DATA)
        os._exit(0)
    assert os.wait()[1] == 0
    keep()
    assert os.lseek(fd, 0, os.SEEK_CUR) == 1234


def locked() -> None:
    def record(command: int, kind: int) -> Use:
        return lambda fd: fcntl.fcntl(fd, command, struct.pack("hhqqi4x", kind, 0, 0, 0, 0))

    def whole(kind: int) -> Use:
        return lambda fd: fcntl.flock(fd, kind | fcntl.LOCK_NB)

    def succeeds(lock: Use) -> bool:
        try:
            lock(rival)
        except BlockingIOError:
            return False
        return True

    for lock, contest in ((whole(fcntl.LOCK_SH), whole(fcntl.LOCK_EX)),
                          (record(fcntl.F_SETLK, fcntl.F_RDLCK),
                           record(fcntl.F_OFD_SETLK, fcntl.F_WRLCK))):
        rival = os.open(BACKING / "data", os.O_RDWR)
        fd = open_kept()
        lock(fd)
        assert not succeeds(contest)
        os.close(fd)
        # FUSE tells the server of a close a moment later. Reopening keeps the store from idling.
        wait_until(lambda: by_open(DATA) and succeeds(contest))
        os.close(rival)
        assert_fresh_after(lock)
    # slowfs is not told when a close ends a lock of this kind.
    assert_fresh_after(record(fcntl.F_OFD_SETLK, fcntl.F_RDLCK))


def assert_fresh_after(use: Use) -> Any:
    """Takes all kept descriptors, and sees that this one does not join them."""
    fd, others = open_kept(), []
    before = open_requests()
    while open_requests() == before:
        others.append(os.open(DATA, os.O_RDONLY))
    result = use(fd)
    os.close(fd)
    before = open_requests()
    others.append(os.open(DATA, os.O_RDONLY))
    assert open_requests() > before
    for other in others:
        os.close(other)
    return result


def mapped() -> None:
    LIBC.mmap.restype = ctypes.c_void_p
    address = assert_fresh_after(lambda fd: LIBC.mmap(
        None, ctypes.c_size_t(4096), mmap.PROT_READ, mmap.MAP_SHARED, fd, ctypes.c_long(0)))
    assert ctypes.string_at(address, 100) == truth(DATA, 0)


def changed(name: str) -> None:
    """Says what the next open finds, after a message on stdin."""
    path = MNT / name
    keep(path)
    print("ready", flush=True)
    sys.stdin.readline()
    try:
        print(by_open(path).hex())
    except OSError as error:
        print(errno.errorcode[error.errno])


def crowded(count: str) -> None:
    """Fills the store, and then holds this many files open itself."""
    paths = sorted((MNT / "stacks").iterdir())[:600]
    keep()
    for way in by_open, by_fopen:
        for path in paths:
            assert way(path, 0).startswith(path.name.encode())
    held = [os.open(path, os.O_RDONLY) for path in paths[:int(count)]]
    assert all(os.read(fd, 100).startswith(path.name.encode()) for fd, path in zip(held, paths))


def rests() -> None:
    keep()
    Path("paused").touch()
    wait_until(lambda: not Path("paused").exists())


globals()[sys.argv[1]](*sys.argv[2:])
