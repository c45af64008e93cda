"""Python's `sqlite3` makes 1,000 look-ups and a scan in a database in WAL mode."""
import contextlib
import random
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads.common import documents

ROWS = 30_000


def make(root: Path) -> None:
    corpus = documents(1, ROWS)
    with contextlib.closing(import_module("sqlite3").connect(root / "texts.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("CREATE TABLE texts (id INTEGER PRIMARY KEY, label INTEGER, text TEXT)")
        database.executemany("INSERT INTO texts VALUES (?, ?, ?)",
                             zip(range(ROWS), corpus["label"], corpus["text"]))
        database.commit()


def run(root: Path) -> Iterator[bytes]:
    with contextlib.closing(import_module("sqlite3").connect(root / "texts.db")) as database:
        for row in random.Random(1).sample(range(ROWS), 1000):
            found = database.execute("SELECT * FROM texts WHERE id = ?", (row,))
            yield repr(found.fetchall()).encode()
        found = database.execute("SELECT label, count(*) FROM texts WHERE text LIKE '%abc%' "
                                 "GROUP BY label ORDER BY label")
        yield repr(found.fetchall()).encode()
