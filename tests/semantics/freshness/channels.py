"""The ways in which another node notifies a job that a file is ready.

Each class is used on both sides. The other node calls `set_up` before the job starts and `notify`
after it has rewritten the file. The job calls `prepare`, and later `wait`. Waits spin wherever
they can, so that nothing but the way itself can be the job's input from outside.
"""
import contextlib
import ctypes
import fcntl
import mmap
import os
import select
import signal
import socket
import sqlite3
import subprocess
import threading
import time
from pathlib import Path
from typing import Callable, NamedTuple

LIBC = ctypes.CDLL(None)
LIBC.fdopen.restype = LIBC.sem_open.restype = ctypes.c_void_p


class Places(NamedTuple):
    shared: Path  # the file's directory, as this side has it
    local: Path


class Way:
    job = input = 0  # for the other node: the job's id, and a descriptor on its standard input

    def __init__(self, places: Places) -> None:
        self.shared, self.local = places

    def set_up(self) -> None:
        pass

    def prepare(self) -> None:
        pass

    def notify(self) -> None:
        os.write(self.input, b"1\n")

    def wait(self) -> None:
        while not self.has_come():
            pass

    def has_come(self) -> object:
        raise NotImplementedError


WAYS: dict[str, type[Way]] = {}


def way(kind: type[Way]) -> type[Way]:
    WAYS[kind.__name__] = kind
    return kind


def succeeds(action: Callable[[], object]) -> bool:
    with contextlib.suppress(OSError):
        action()
        return True
    return False


def over_input(name: str, wait: Callable[[], object]) -> None:
    WAYS[name] = type(name, (Way,), {"wait": lambda _: wait()})


def epoll_input() -> None:
    with select.epoll() as watcher:
        watcher.register(0, select.EPOLLIN)
        watcher.poll()


def poll_input() -> None:
    watcher = select.poll()
    watcher.register(0, select.POLLIN)
    watcher.poll()


def input_stream() -> ctypes.c_void_p:
    return ctypes.c_void_p(LIBC.fdopen(0, b"r"))


over_input("read", lambda: os.read(0, 1))
over_input("readv", lambda: os.readv(0, [bytearray(1)]))
over_input("splice", lambda: LIBC.splice(0, None, os.pipe()[1], None, 1, 0))
over_input("select", lambda: select.select([0], [], []))
over_input("poll", poll_input)
over_input("epoll", epoll_input)
over_input("getchar", LIBC.getchar)
over_input("fgets", lambda: LIBC.fgets(ctypes.create_string_buffer(9), 9, input_stream()))
over_input("fread", lambda: LIBC.fread(ctypes.create_string_buffer(9), 1, 1, input_stream()))
over_input("scanf", lambda: getattr(LIBC, "__isoc99_scanf")(b"%*d"))


@way
class child_reads(Way):
    """Another process of the run is notified, and this one only sees that process end."""

    def prepare(self) -> None:
        self.child = subprocess.Popen(["head", "-c1"], stdout=subprocess.DEVNULL)

    def wait(self) -> None:
        self.child.wait()


@way
class static_child_reads(Way):
    """The child passes it on through a pipe of the run's own, and stays alive."""

    def prepare(self) -> None:
        program = Path(os.environ["BUILD_DIR"], "tests/semantics/freshness/echo_static")
        self.child = subprocess.Popen(program, stdout=subprocess.PIPE)

    def wait(self) -> None:
        assert self.child.stdout
        self.child.stdout.read(1)


@way
class marker(Way):
    def notify(self) -> None:
        (self.shared / "done").touch()

    def has_come(self) -> object:
        return (self.shared / "done").exists()


@way
class marker_by_access(marker):
    def has_come(self) -> object:
        return os.access(self.shared / "done", os.F_OK)


@way
class marker_by_open(marker):
    def has_come(self) -> object:
        return succeeds(lambda: os.close(os.open(self.shared / "done", os.O_RDONLY)))


@way
class marker_by_removing(marker):
    def has_come(self) -> object:
        return succeeds((self.shared / "done").unlink)


@way
class marker_in_listing(marker):
    def has_come(self) -> object:
        return "done" in os.listdir(self.shared)


@way
class marker_by_glob(marker):
    def has_come(self) -> object:
        return LIBC.glob(bytes(self.shared / "do*"), 0, None, ctypes.create_string_buffer(256)) == 0


@way
class local_marker(Way):
    def notify(self) -> None:
        (self.local / "done").touch()

    def has_come(self) -> object:
        return (self.local / "done").exists()


class FirstLook(Way):
    """The job looks only once, so it has no earlier look to compare with. It learns when to look
    in a way that hither does not notice: from the name of the other node's thread."""

    def prepare(self) -> None:
        self.name = os.open(f"/proc/{(self.local / 'notifier').read_text()}/comm", os.O_RDONLY)

    def set_up(self) -> None:
        (self.local / "notifier").write_text(str(os.getpid()))

    def notify(self) -> None:
        self.change()
        Path("/proc/self/comm").write_text("done")

    def wait(self) -> None:
        while os.pread(self.name, 4, 0) != b"done":
            pass
        assert self.has_come()

    def change(self) -> None:
        raise NotImplementedError


@way
class first_look_at_marker(FirstLook):
    def change(self) -> None:
        (self.shared / "done").touch()

    def has_come(self) -> object:
        return (self.shared / "done").exists()


@way
class first_look_at_lack(FirstLook):
    def change(self) -> None:
        (self.shared / "busy").unlink()

    def has_come(self) -> object:
        return not (self.shared / "busy").exists()


@way
class first_look_in_moved_directory(FirstLook):
    def change(self) -> None:
        (self.shared / "draft").rename(self.shared / "final")

    def has_come(self) -> object:
        return (self.shared / "final/old").exists()


@way
class first_look_from_moved_directory(first_look_in_moved_directory):
    def has_come(self) -> object:
        os.chdir(self.shared / "final")
        return os.path.exists("old")


@way
class first_look_at_own_log(FirstLook):
    def prepare(self) -> None:
        super().prepare()
        self.log = open(self.local / "log", "a")

    def change(self) -> None:
        with open(self.local / "log", "a") as log:
            log.write("done")

    def has_come(self) -> object:
        self.log.close()
        return (self.local / "log").read_text()


@way
class first_look_through_link(FirstLook):
    def change(self) -> None:
        (self.shared / "final").symlink_to("draft")

    def has_come(self) -> object:
        return (self.shared / "final/old").exists()


@way
class first_look_at_status(FirstLook):
    """The client still has the file's old attributes, and gives the new bytes."""

    def prepare(self) -> None:
        super().prepare()
        self.status = os.open(self.shared / "busy", os.O_RDONLY | os.O_DIRECT)

    def change(self) -> None:
        (self.shared / "busy").write_bytes(b"1")

    def has_come(self) -> object:
        page = mmap.mmap(-1, 4096)
        return os.preadv(self.status, [page], 0) and page[:1] == b"1"


@way
class lock_file_gone(Way):
    def notify(self) -> None:
        (self.shared / "busy").unlink()

    def has_come(self) -> object:
        return not (self.shared / "busy").exists()


@way
class lock_directory(Way):
    def set_up(self) -> None:
        (self.local / "lock").mkdir()

    def notify(self) -> None:
        (self.local / "lock").rmdir()

    def has_come(self) -> object:
        return succeeds((self.local / "lock").mkdir)


@way
class status_in_own_file(Way):
    """The job has made the file itself, and keeps it open."""

    def prepare(self) -> None:
        self.status = os.open(self.local / "status", os.O_RDWR | os.O_CREAT)

    def notify(self) -> None:
        (self.local / "status").write_bytes(b"1")

    def has_come(self) -> object:
        return os.pread(self.status, 1, 0)


@way
class shared_memory(Way):
    def set_up(self) -> None:
        (self.local / "memory").write_bytes(b"0")
        self.prepare()

    def prepare(self) -> None:
        with open(self.local / "memory", "r+b") as file:
            self.memory = mmap.mmap(file.fileno(), 0)

    def notify(self) -> None:
        self.memory[:] = b"1"

    def has_come(self) -> object:
        return self.memory[:] == b"1"


@way
class semaphore(Way):
    def open(self, flags: int) -> None:
        self.name = f"/hither-test-{self.local.name}".encode()
        self.semaphore = ctypes.c_void_p(LIBC.sem_open(self.name, flags, 0o600, 0))

    def set_up(self) -> None:
        self.open(os.O_CREAT)

    def prepare(self) -> None:
        self.open(0)
        LIBC.sem_unlink(self.name)

    def notify(self) -> None:
        LIBC.sem_post(self.semaphore)

    def has_come(self) -> object:
        return LIBC.sem_trywait(self.semaphore) == 0


@way
class flock(Way):
    def lock(self, kind: int) -> None:
        fcntl.flock(self.file, kind)

    def prepare(self) -> None:
        self.file = os.open(self.local / "lock", os.O_RDWR | os.O_CREAT)

    def set_up(self) -> None:
        self.prepare()
        self.lock(fcntl.LOCK_EX)

    def notify(self) -> None:
        self.lock(fcntl.LOCK_UN)

    def wait(self) -> None:
        self.lock(fcntl.LOCK_EX)


@way
class posix_lock(flock):
    def lock(self, kind: int) -> None:
        fcntl.lockf(self.file, kind)


@way
class database_row(Way):
    def prepare(self) -> None:
        self.database = sqlite3.connect(self.local / "db", isolation_level=None, timeout=60)

    def set_up(self) -> None:
        self.prepare()
        self.database.execute("create table done (at)")

    def notify(self) -> None:
        self.database.execute("insert into done values (1)")

    def has_come(self) -> object:
        return self.database.execute("select * from done").fetchall()


@way
class message(Way):
    def set_up(self) -> None:
        self.server = socket.create_server(("127.0.0.1", 0))
        (self.local / "port").write_text(str(self.server.getsockname()[1]))

    def prepare(self) -> None:
        self.peer = socket.create_connection(("127.0.0.1", int((self.local / "port").read_text())))

    def notify(self) -> None:
        self.server.accept()[0].close()

    def wait(self) -> None:
        self.peer.recv(1)


@way
class connection(Way):
    def prepare(self) -> None:
        self.server = socket.socket(socket.AF_UNIX)
        self.server.bind(str(self.local / "socket"))
        self.server.listen()

    def notify(self) -> None:
        self.peer = socket.socket(socket.AF_UNIX)
        self.peer.connect(str(self.local / "socket"))

    def wait(self) -> None:
        self.server.accept()


@way
class handled_signal(Way):
    got = False

    def prepare(self) -> None:
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "got", True))

    def notify(self) -> None:
        os.kill(self.job, signal.SIGUSR1)

    def has_come(self) -> object:
        return self.got


@way
class awaited_signal(handled_signal):
    def prepare(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    def wait(self) -> None:
        signal.sigwait([signal.SIGUSR1])


@way
class sleep(FirstLook):
    def change(self) -> None:
        pass

    def has_come(self) -> object:
        time.sleep(0.02)
        return True


@way
class timed_wait(sleep):
    def has_come(self) -> object:
        return not threading.Event().wait(0.02)


@way
class short_sleeps(sleep):
    def has_come(self) -> object:
        for _ in range(50):
            time.sleep(0.005)
        return True


@way
class idle_thread(sleep):
    """This sleep passes no wrapper, like the timed wait of a condition variable."""

    def has_come(self) -> object:
        return ctypes.CDLL("libc.so.6").usleep(400_000) == 0


@way
class process_gone(Way):
    def set_up(self) -> None:
        self.other = subprocess.Popen(["sleep", "600"])
        (self.local / "other").write_text(str(self.other.pid))

    def prepare(self) -> None:
        self.id = (self.local / "other").read_text()

    def notify(self) -> None:
        self.other.kill()
        self.other.wait()

    def has_come(self) -> object:
        return self.id not in os.listdir("/proc")
