"""DuckDB opens its own database for writing, and answers 41 queries on 4 million rows."""
import random
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads.common import DUCKDB_OFFLINE, events

PARTS, ROWS = 8, 500_000


def make(root: Path) -> None:
    duckdb = import_module("duckdb")
    with duckdb.connect(root / "events.duckdb", config=DUCKDB_OFFLINE) as database:
        database.from_df(events(0, ROWS)).create("events")
        for part in range(1, PARTS):
            database.from_df(events(part, ROWS)).insert_into("events")


def run(root: Path) -> Iterator[bytes]:
    duckdb = import_module("duckdb")
    queries = ["SELECT station, kind, sum(count), max(x) FROM events GROUP BY ALL ORDER BY ALL"]
    queries += [f"SELECT * FROM events WHERE time BETWEEN {start} AND {start + 500} ORDER BY time"
                for start in random.Random(1).sample(range(PARTS * ROWS), 40)]
    with duckdb.connect(root / "events.duckdb", config=DUCKDB_OFFLINE) as database:
        for query in queries:
            yield repr(database.execute(query).fetchall()).encode()
