"""proxy_scenarios.py SCENARIO: a database is queried without pause, so that the helper holds its
locks, and others need it meanwhile.

$DATABASE names it. It is in WAL mode, or else larger than the cache. With $RECONNECT each query has
a connection of its own. A writer outside the run works through the mount, since slowfs drops old
pages only at an open, and WAL mode needs all connections on one node.
"""
import ctypes
import fcntl
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Callable, List, Optional, Tuple

from database_scenarios import Writer, connect, find_helper
from scenario import SERVED, THERE, UNSEEN_LIBC, Partner, counter, run_scenario, wait_until

PATH = Path(os.environ.get("DATABASE", ""))
IS_WAL = "logged" in PATH.name
RECONNECTS = bool(os.environ.get("RECONNECT"))
ROWS = 400


class Reader:
    def __init__(self, timeout: float = 0) -> None:
        self.timeout = timeout
        self.kept: Optional[sqlite3.Connection] = None

    def connection(self) -> sqlite3.Connection:
        self.kept = self.kept or sqlite3.connect(PATH, timeout=self.timeout, isolation_level=None)
        return self.kept

    def version(self) -> int:
        """That of a few rows from all over the file, which must agree."""
        database = self.connection()
        database.execute("pragma shrink_memory")
        [(only,)] = database.execute("select distinct version from accounts "
                                     f"where rowid in (1, {ROWS // 2}, {ROWS})")
        if RECONNECTS and not database.in_transaction:
            self.close()
        return int(only)

    def close(self) -> None:
        if self.kept:
            self.kept.close()
        self.kept = None

    def borrow(self) -> None:
        """Under hither, queries until that costs the storage next to no lock requests."""
        def is_borrowing() -> bool:
            before = counter("lock")
            for _ in range(20):
                self.version()
            return not SERVED or counter("lock") - before < (30 if RECONNECTS and IS_WAL else 10)

        wait_until(is_borrowing)


def readers() -> str:
    """Says whether anybody is reading the database."""
    with closing(connect(PATH)) as database:
        try:
            if IS_WAL:
                database.execute("pragma user_version = 7")
                [(is_busy, _, _)] = database.execute("pragma wal_checkpoint(truncate)")
            else:
                is_busy = not database.execute("begin exclusive")
        except sqlite3.OperationalError as error:
            assert "locked" in str(error)
            is_busy = True
    return "busy" if is_busy else "free"


def try_locks() -> None:
    """A partner, which answers each line."""
    for _ in sys.stdin:
        print(readers(), flush=True)


def lock_tester(outside: bool = True) -> Partner:
    return Partner(sys.executable, __file__, "try_locks", outside=outside)


def told_writer() -> None:
    """It has no busy timeout, so a lock that outlasted the query would fail it."""
    outside, inside = lock_tester(), lock_tester(outside=False)

    def ask_child() -> str:
        return subprocess.check_output(["env", "-u", "LD_PRELOAD", sys.executable, __file__,
                                        "try_locks"], input="\n", text=True).strip()

    reader = Reader()
    ways: List[Callable[[], str]] = [lambda: outside.ask(""), ask_child]
    for ask in ways:
        reader.borrow()
        assert ask() == "free"
    outside.process.kill()
    outside.process.wait()
    reader.borrow()
    assert inside.ask("") == "free"


def try_when_told() -> None:
    """A partner. Each line names a way in which it will be told, other than through a pipe."""
    for way in sys.stdin:
        with open("sign") as sign:
            changed = os.fstat(sign.fileno()).st_mode
            print("waiting", flush=True)
            if way == "lock\n":
                fcntl.flock(sign, fcntl.LOCK_EX)
            while way == "mode\n" and os.stat("sign").st_mode == changed:
                time.sleep(0.001)
        Path("answer").write_text(readers())


def told_without_a_write() -> None:
    Path("sign").touch()
    writer = Partner(sys.executable, __file__, "try_when_told", outside=True)
    reader = Reader()
    ways: List[Tuple[str, Callable[[int], object]]] = [
        ("lock", lambda fd: fcntl.flock(fd, fcntl.LOCK_UN)), ("lock", os.close),
        ("mode", lambda _: os.chmod("sign", 0o700))]
    for way, tell in ways:
        fd = os.open("sign", os.O_RDONLY)
        fcntl.flock(fd, fcntl.LOCK_SH)
        assert writer.ask(way) == "waiting"
        reader.borrow()
        tell(fd)
        time.sleep(0.3)  # to look for the answer at once might end the proxy
        wait_until(lambda: Path("answer").exists() and bool(Path("answer").read_text()))
        assert Path("answer").read_text() == "free", way
        Path("answer").unlink()


def open_transaction() -> None:
    tester, reader = lock_tester(), Reader()
    reader.borrow()
    reader.connection().execute("begin")
    assert reader.version() == 0
    time.sleep(0.5)  # longer than an unused proxy lasts
    assert tester.ask("") == "busy"
    assert reader.version() == 0
    reader.connection().execute("commit")
    assert tester.ask("") == "free"


def add_in_bursts() -> None:
    """A partner that nobody tells when to write. The database comes to rest in between."""
    for _ in range(2):
        time.sleep(2.5)
        with closing(sqlite3.connect(PATH, timeout=60, isolation_level=None)) as database:
            for _ in range(5):
                database.execute("update accounts set version = version + 1")
                database.execute("pragma wal_checkpoint")


def follow(last: int) -> None:
    reader, seen = Reader(timeout=60), 0
    deadline = time.monotonic() + 100
    while seen < last:
        seen, before = reader.version(), seen
        assert before <= seen and time.monotonic() < deadline
    reader.close()


def untold_writers() -> None:
    """Forked readers follow a writer outside. One inside adds to the same rows at the end."""
    writer = Partner(sys.executable, __file__, "add_in_bursts", outside=True)
    workers = []
    for _ in range(2):
        workers.append(os.fork())
        if not workers[-1]:
            follow(11)
            os._exit(0)
    follow(6)
    with closing(sqlite3.connect(PATH, timeout=60, isolation_level=None)) as database:
        database.execute("update accounts set version = version + 1")
    assert writer.process.wait() == 0
    assert [os.waitpid(worker, 0)[1] for worker in workers] == [0, 0]
    with closing(connect(PATH)) as database:
        assert database.execute("select distinct version from accounts").fetchall() == [(11,)]
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]


def reader_turns_writer() -> None:
    reader = Reader()
    reader.borrow()
    database = reader.connection()
    database.execute("begin")
    database.execute(f"update accounts set version = {reader.version() + 1}")
    database.execute("commit")
    assert reader.version() == 1
    reader.close()
    assert not list(Path().glob(f"{PATH}-*"))
    with closing(connect(THERE / PATH)) as other:
        assert other.execute("select distinct version from accounts").fetchall() == [(1,)]


def leaves_wal_mode() -> None:
    reader = Reader()
    reader.borrow()
    database = reader.connection()
    database.execute("select count(*) from accounts").fetchall()
    os.stat(PATH.absolute())  # as SQLite does before it closes
    assert database.execute("pragma journal_mode = delete").fetchall() == [("delete",)]


def side_files_are_gone() -> None:
    reader = Reader()
    looks: List[Callable[[], object]] = [
        lambda: [name for name in os.listdir() if name.startswith(f"{PATH}-")],
        lambda: os.path.exists(f"{PATH}-wal")]
    for look in looks:
        reader.borrow()
        assert not look()
    reader.borrow()
    PATH.unlink()
    with closing(connect(PATH)) as anew:
        anew.executescript("pragma journal_mode = wal; create table t as select 5")
        time.sleep(0.5)
        assert Path(f"{PATH}-wal").stat().st_size
    with closing(connect(PATH)) as again:
        assert again.execute("select * from t").fetchall() == [(5,)]


def side_files_are_kept(flags: int, persists: int) -> None:
    library = ctypes.CDLL("libsqlite3.so.0")
    persist_wal, handle = 10, ctypes.c_void_p()

    def is_borrowing() -> bool:
        before = counter("lock")
        for _ in range(20):
            assert library.sqlite3_open_v2(bytes(PATH), ctypes.byref(handle), flags, None) == 0
            library.sqlite3_file_control(handle, None, persist_wal,
                                         ctypes.byref(ctypes.c_int(persists)))
            assert library.sqlite3_exec(handle, b"select 1 from accounts limit 1", 0, 0, 0) == 0
            assert library.sqlite3_close(handle) == 0
        return not SERVED or counter("lock") - before < 30

    wait_until(is_borrowing)
    assert len(list(Path().glob(f"{PATH}-*"))) == 2


def read_only_connections() -> None:
    side_files_are_kept(flags=1, persists=0)


def persistent_wal() -> None:
    side_files_are_kept(flags=2, persists=1)


def last_close_checkpoints() -> None:
    reader = Reader()
    reader.borrow()
    reader.connection().execute("update accounts set version = 1 where rowid = 1")
    reader.close()
    with closing(sqlite3.connect(f"file:{PATH}?immutable=1", uri=True)) as alone:
        assert alone.execute("select max(version) from accounts").fetchall() == [(1,)]


def other_node_in_turns() -> None:
    writer, reader = Writer(Path(":memory:")), Reader()
    for number in 1, 2:
        reader.borrow()
        writer.run(f"attach '{THERE / PATH}' as db; update db.accounts set version = {number}; "
                   "detach db")
        assert reader.version() == number


def helper_is_lost() -> None:
    helper, tester, reader = find_helper(), lock_tester(), Reader()
    reader.borrow()
    reader.connection().execute("begin")
    assert reader.version() == 0
    if helper:
        os.kill(helper, signal.SIGKILL)
        wait_until(lambda: len(os.listdir(f"/proc/{helper}/task")) == 1
                   and ") Z " in Path(f"/proc/{helper}/stat").read_text())
    assert reader.version() == 0
    assert tester.ask("") == "busy"
    reader.connection().execute("commit")
    assert tester.ask("") == "free"


def helper_is_stopped() -> None:
    """The signal is sent past the library, which would end the proxy first."""
    helper, reader = find_helper(), Reader()
    reader.borrow()
    if helper:
        UNSEEN_LIBC.kill(helper, signal.SIGSTOP)
    reader.connection().execute("update accounts set version = 1")
    assert reader.version() == 1


def borrower_is_killed() -> None:
    tester = lock_tester()
    if not (worker := os.fork()):
        reader = Reader()
        reader.borrow()
        reader.connection().execute("begin")
        reader.version()
        os.kill(os.getpid(), signal.SIGKILL)
    assert os.waitpid(worker, 0)[1] == signal.SIGKILL
    assert tester.ask("") == "free"


if __name__ == "__main__":
    run_scenario(globals())
