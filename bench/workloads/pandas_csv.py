"""pandas' `read_csv` loads a million rows from 20 files."""
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads.common import events


def make(root: Path) -> None:
    for part in range(20):
        events(part, 50_000).to_csv(root / f"events_{part:02}.csv", index=False)


def run(root: Path) -> Iterator[bytes]:
    pandas = import_module("pandas")
    table = pandas.concat(pandas.read_csv(path) for path in sorted(root.glob("*.csv")))
    yield table.groupby(["station", "kind"]).sum().to_csv().encode()
