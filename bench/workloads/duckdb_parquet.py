"""DuckDB answers three queries on 24 Parquet files."""
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads.common import DUCKDB_OFFLINE, write_parquet_events

QUERIES = ("SELECT station, kind, sum(count) FROM {} GROUP BY ALL ORDER BY ALL",
           "SELECT month, min(x), max(y) FROM {} WHERE year = 2021 GROUP BY ALL ORDER BY ALL",
           "SELECT * FROM {} WHERE kind = 'hail' ORDER BY count DESC, time LIMIT 100")


def make(root: Path) -> None:
    write_parquet_events(root)


def run(root: Path) -> Iterator[bytes]:
    files = f"{root}/*/*/*.parquet".replace("'", "''")
    with import_module("duckdb").connect(config=DUCKDB_OFFLINE) as database:
        for query in QUERIES:
            yield repr(database.execute(query.format(f"'{files}'")).fetchall()).encode()
