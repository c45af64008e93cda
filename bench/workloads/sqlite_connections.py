"""Two forked workers read 150 rows each in WAL mode, with a new connection for each row."""
import contextlib
import multiprocessing
import random
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads import sqlite_lookups

WORKERS, ROWS_EACH = 2, 150


def make(root: Path) -> None:
    sqlite_lookups.make(root)


def look_up(path: Path, row: int) -> bytes:
    with contextlib.closing(import_module("sqlite3").connect(path, timeout=60)) as database:
        found = database.execute("SELECT * FROM texts WHERE id = ?", (row,))
        return repr(found.fetchall()).encode()


def run(root: Path) -> Iterator[bytes]:
    rows = random.Random(1).sample(range(sqlite_lookups.ROWS), WORKERS * ROWS_EACH)
    with multiprocessing.get_context("fork").Pool(WORKERS) as pool:
        yield from pool.starmap(look_up, [(root / "texts.db", row) for row in rows])
