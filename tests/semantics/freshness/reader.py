"""The jobs of this suite: reader.py SCENARIO NAME. NAME is the directory that holds `data`."""
import ctypes
import mmap
import multiprocessing
import os
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable

os.environ.update(SERVED="yes", THERE=os.environ["BACKING"])
sys.path.append(str(Path(__file__).parents[1] / "traps"))
from scenario import await_served, counter  # noqa: E402
from channels import WAYS, Places  # noqa: E402

SCENARIO, NAME = sys.argv[1:3]
DIRECTORY = Path(os.environ["MNT"], NAME)
DATA = DIRECTORY / "data"
LOCAL = Path(os.environ["WORK"])
BUILT = Path(os.environ["BUILD_DIR"], "tests/semantics/freshness")


def read(path: Path = DATA) -> str:
    fd = os.open(path, os.O_RDONLY)
    start = os.read(fd, 3).decode()
    os.close(fd)
    return start


def notified() -> None:
    """See notifier.py."""
    way = WAYS[NAME](Places(DIRECTORY, LOCAL))
    await_served(DATA)
    way.prepare()
    assert read() == "old"
    print(os.getpid(), flush=True)
    way.wait()
    print(read())


def requests_of(between: Callable[[], object]) -> None:
    """Prints the requests that 300 opens take, with `between` before each."""
    await_served(DATA)
    before = counter("lookup") + counter("open")
    for _ in range(300):
        between()
        assert read() == "old"
    print(counter("lookup") + counter("open") - before)


def pass_batch() -> None:
    """As a PyTorch worker and its parent do."""
    name, libc = b"/batch_%d" % os.getpid(), ctypes.CDLL(None)
    fd = libc.shm_open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.ftruncate(fd, 4096)
    with mmap.mmap(fd, 0) as batch:
        libc.shm_unlink(name)
        batch[0] = 1
    with mmap.mmap(fd, 0) as batch:
        assert batch[0] == 1
    os.close(fd)


def own_doings() -> None:
    pipe = os.pipe()
    pair = socket.socketpair()
    watcher = select.epoll()
    watcher.register(pair[1], select.EPOLLIN)
    (LOCAL / "out").mkdir()

    pauses = iter([0, 0, 0.02])

    def act() -> None:
        time.sleep(next(pauses, 0))  # one input from outside must not cost more than one check
        os.write(pipe[1], b"x")
        os.read(pipe[0], 1)
        pair[0].send(b"x")
        assert watcher.poll()
        pair[1].recv(1)
        (LOCAL / "out/part").write_bytes(b"x")
        (LOCAL / "out/part").rename(LOCAL / "out/whole")
        (LOCAL / "out/whole").read_bytes()
        (LOCAL / "out/whole").unlink()
        pass_batch()
        Path("/proc/self/stat").read_bytes()
        Path("/usr/lib/missing").exists()
        os.listdir("/usr")
        time.sleep(0.0001)

    requests_of(act)


def own_workers() -> None:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        requests_of(lambda: pool.apply(read))


def own_shells() -> None:
    requests_of(lambda: os.system(":"))


def always_notified() -> None:
    requests_of(lambda: os.read(0, 1))


def always_notified_with_no_room() -> None:
    """Prints the requests that 300 opens take."""
    before = counter("lookup") + counter("open")
    for _ in range(300):
        os.read(0, 1)
        assert read() == "old"
    print(counter("lookup") + counter("open") - before)


def polling() -> None:
    """The file changes on the server, and the job does nothing but read it."""
    await_served(DATA)
    with open(Path(os.environ["BACKING"], NAME, "data"), "r+b") as file:
        file.write(b"new")
    deadline = time.monotonic() + 3
    while time.monotonic() < deadline and read() == "old":
        pass
    print(read())


def unseen(write: Callable[[], object]) -> None:
    await_served(DATA)
    held = os.open(DATA, os.O_RDONLY)
    write()
    print(read(), os.pread(held, 3, 0).decode())


def static_child() -> None:
    def write() -> None:
        assert child.stdin and child.stdout
        child.stdin.write(b"\n")
        child.stdout.read(1)

    child = subprocess.Popen([BUILT / "echo_static", DATA], bufsize=0, stdin=-1, stdout=-1)
    unseen(write)


def deepbind() -> None:
    unseen(lambda: ctypes.CDLL(str(BUILT / "libwriter.so"), os.RTLD_DEEPBIND).put(bytes(DATA)))


def openat2() -> None:
    def write() -> None:
        how = (ctypes.c_uint64 * 3)(os.O_WRONLY)
        fd = ctypes.CDLL(None).syscall(437, -100, bytes(DATA), how, ctypes.sizeof(how))
        ctypes.CDLL("libc.so.6").write(fd, b"new", 3)
        os.close(fd)

    unseen(write)


def preloaded() -> None:
    """Under libwriter.so, whose open and write make their own system calls."""
    while "hither-v1" not in subprocess.getoutput(f"find {os.environ['HITHER_CACHE']} -perm 0400"):
        DATA.read_bytes()
    read()
    ctypes.CDLL(None).put(bytes(DATA))
    print(read())


def second_mount() -> None:
    unseen(lambda: (LOCAL / "second" / NAME / "data").write_text("new"))


def handlers() -> None:
    """The program gets back what it installed."""
    libc = ctypes.CDLL(None)
    libc.signal.restype = ctypes.c_void_p
    handler = ctypes.cast(libc.getpid, ctypes.c_void_p)
    assert libc.signal(signal.SIGUSR2, handler) is None
    action = (ctypes.c_void_p * 20)()
    assert libc.sigaction(signal.SIGUSR2, None, action) == 0 and action[0] == handler.value
    signal.raise_signal(signal.SIGUSR2)
    assert libc.signal(signal.SIGUSR2, None) == handler.value


if __name__ == "__main__":
    globals()[SCENARIO]()
