"""database_scenarios.py SCENARIO: a database is read while another process writes it.

Every row of `accounts` holds the number of the last commit, so a mix of versions shows. A writer
that a reader must follow works through the mount, since slowfs drops old pages only at an open.
"""
import os
import signal
import sqlite3
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

from scenario import SERVED, THERE, Partner, await_served, counter, run_scenario, wait_until

JOURNALED, LOGGED, LMDB = Path("journaled.db"), Path("logged.db"), Path("lmdb")


class Writer(Partner):
    def __init__(self, path: Path, outside: bool = True) -> None:
        super().__init__("sqlite3", "-bail", str(path), outside=outside)

    def run(self, statements: str) -> None:
        self.ask(f".output /dev/null\n{statements};\n.output\nselect 'done';")


def connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=0, isolation_level=None)


def version(reader: sqlite3.Connection) -> int:
    reader.execute("pragma shrink_memory")  # so that every page is read again
    [(only,)] = reader.execute("select distinct version from accounts")
    return int(only)


def await_local_queries(reader: sqlite3.Connection) -> None:
    """Under hither, queries until that takes no lock on the storage, and borrows none."""
    def is_local() -> bool:
        os.listdir()  # which ends any proxy
        before = counter("lock")
        version(reader)
        return not SERVED or counter("lock") == before

    wait_until(is_local)


def write_ahead_log() -> None:
    writer = Writer(LOGGED)
    await_served(LOGGED)
    reader = connect(LOGGED)
    assert version(reader) == 0
    for number in 1, 2, 3:
        writer.run(f"update accounts set version = {number}")
        assert version(reader) == number
        writer.run("pragma wal_checkpoint(truncate)")
        assert version(reader) == number
        writer.run(f"update accounts set version = {number}, note = 'x' where rowid = {number}")
        assert version(reader) == version(connect(LOGGED)) == number


def spill() -> Writer:
    """Leaves uncommitted rows in the file, and in its copy."""
    writer = Writer(THERE / JOURNALED)
    before = (THERE / JOURNALED).read_bytes()
    writer.run("pragma cache_size = 5; begin; update accounts set version = 1")
    assert (THERE / JOURNALED).read_bytes() != before
    await_served(JOURNALED)
    return writer


def paused_writer() -> None:
    writer = spill()
    reader = connect(JOURNALED)
    for _ in range(10):
        try:
            print(version(reader))
        except sqlite3.OperationalError as error:
            print(error)
    writer.process.kill()
    writer.process.wait()
    assert version(reader) == 0  # by way of the journal that it left


def is_free_there() -> bool:
    """Asks from outside. A write lock of the job's own, under any mount, would end the caching."""
    tried = subprocess.run(["env", "-u", "LD_PRELOAD", "sqlite3", str(THERE / JOURNALED),
                            "begin exclusive"], capture_output=True, text=True)
    assert tried.returncode == 0 or "database is locked" in tried.stderr, tried.stderr
    return tried.returncode == 0


def is_cached(path: Path) -> bool:
    copies = Path(os.environ["HITHER_CACHE"]).glob("hither-v1/copies-*/**/*")
    whole = [copy.read_bytes() for copy in copies
             if copy.is_file() and not copy.stat().st_mode & 0o200]
    return (THERE / path).read_bytes() in whole


def find_helper() -> int:
    """Its process id, or 0 in a plain run."""
    command = f"pgrep -P {os.getppid()} -x hither-helper"
    return int(subprocess.check_output(["bash", "-c", command])) if SERVED else 0


def signal_helper(number: signal.Signals) -> None:
    if SERVED:
        os.kill(find_helper(), number)


def lock_from_before_the_copy() -> None:
    signal_helper(signal.SIGSTOP)
    try:
        reader = connect(JOURNALED)
        reader.execute("begin")
        assert version(reader) == 0 and not is_free_there()
    finally:
        signal_helper(signal.SIGCONT)
    wait_until(lambda: version(reader) == 0 and (not SERVED or is_cached(JOURNALED)))
    assert not is_free_there()
    reader.execute("commit")
    assert is_free_there()
    await_local_queries(reader)
    assert is_free_there()


def transaction_on_the_copy() -> None:
    """Under hither alone, where the reader keeps no writer out."""
    writer = Writer(JOURNALED)
    reader = connect(JOURNALED)
    await_local_queries(reader)
    reader.execute("begin")
    assert version(reader) == 0
    writer.run("update accounts set version = 1")
    time.sleep(0.2)  # so that a check is due
    assert version(reader) == 0
    reader.execute("commit")
    assert version(reader) == 1


def reader_turns_writer() -> None:
    reader = connect(JOURNALED)
    await_local_queries(reader)
    reader.execute("begin")
    reader.execute(f"update accounts set version = {version(reader) + 1}")
    assert not is_free_there()
    reader.execute("commit")  # which fails if the path's inode is not the descriptor's
    assert is_free_there() and version(connect(THERE / JOURNALED)) == 1


def writer_in_the_run() -> None:
    writer = Writer(JOURNALED, outside=False)
    reader = connect(JOURNALED)
    await_local_queries(reader)
    for number in 1, 2:
        writer.run(f"update accounts set version = {number}")
        assert version(reader) == number


def idle_journals() -> None:
    for mode in "truncate", "persist":
        path = Path(f"{mode}.db")
        writer = Writer(path)
        reader = connect(path)
        await_local_queries(reader)
        reader.execute("begin")
        assert version(reader) == 0 and Path(f"{path}-journal").exists()
        reader.execute("commit")
        writer.run(f"pragma journal_mode = {mode}; pragma cache_size = 5; begin; "
                   "update accounts set version = 1")
        wait_until(lambda: path.read_bytes() and (not SERVED or is_cached(path)))
        writer.process.kill()
        writer.process.wait()
        assert version(connect(path)) == 0  # by way of the journal, which is hot now


def mapped_database() -> None:
    writer = Writer(JOURNALED, outside=False)
    reader = connect(JOURNALED)
    reader.execute("pragma mmap_size = 100000000")
    await_local_queries(reader)
    for number in 1, 2:
        writer.run(f"update accounts set version = {number}, note = randomblob({number * 5000})")
        assert version(reader) == number


def open_lmdb(readonly: bool) -> Any:
    return import_module("lmdb").open(str(LMDB), readonly=readonly)


def lmdb_writer() -> None:
    """The partner of the next scenario."""
    database = open_lmdb(readonly=False)
    for line in sys.stdin:
        if line.strip():
            with database.begin(write=True) as transaction:
                transaction.put(b"version", line.strip().encode())
        print(flush=True)


def live_lmdb() -> None:
    await_served(LMDB / "data.mdb")
    writer = Partner(sys.executable, __file__, "lmdb_writer", outside=True)
    writer.ask("")
    database = open_lmdb(readonly=True)
    for number in range(1, 7):
        writer.ask(str(number))
        with database.begin() as transaction:
            assert int(transaction.get(b"version")) == number


def own_lmdb_commit() -> None:
    """For a frozen folder, where the database is mapped from its copy."""
    await_served(LMDB / "data.mdb")
    database = open_lmdb(readonly=False)
    assert not SERVED or "data.mdb" not in Path("/proc/self/maps").read_text()
    for number in b"1", b"2":
        with database.begin(write=True) as transaction:
            transaction.put(b"version", number)
        with database.begin() as transaction:
            assert transaction.get(b"version") == number


if __name__ == "__main__":
    run_scenario(globals())
